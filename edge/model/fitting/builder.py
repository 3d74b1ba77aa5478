"""Builds a gallery: a scorer for each encoder of the profile, then the score normalizer and the fault classifier.

docs/architecture.md describes the method.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from ...core.recipe import Exemplar, Recipe
from ...core.types import Image, Size
from ...preprocessing.image_quality import ImageQuality
from ...preprocessing.preprocessor import Preprocessor
from ...preprocessing.tiler import TILE_SIDE, Tiler
from ..bundle import TRANSFORMER_STRIDE, EncoderKind
from ..gallery import GALLERY_FORMAT_VERSION, Gallery
from ..held_out import ExemplarScores
from ..interface import Backend
from ..memory_bank import IndexArray
from ..pixel_scorer import PixelScorer, fit_pixel_scorer
from ..scoring import ScoreNormalizer
from .build_cache import BuildCache
from .classifier import fit_classifier
from .folds import assign_folds, assign_group_ids, assign_part_indices
from .outliers import find_outlier_ids
from .samples import encode_exemplars
from .scorer import fit_scorer

MIN_UNBIASED_GOOD_COUNT = 3
TRANSFORMER_TILE_SIDE = 392  # in pixels, where the primary encoder's tile has TILE_SIDE


def build_gallery(
    recipe: Recipe, backend: Backend, read_image: Callable[[Exemplar], Image], cache_directory: Path | None = None
) -> Gallery:
    """Fit the gallery of `recipe`, which needs at least one exemplar. The result does not depend on the cache."""
    exemplars, bundle = recipe.exemplars, backend.bundle
    cache = BuildCache(cache_directory and cache_directory / "steps")
    cache = cache.with_key([GALLERY_FORMAT_VERSION, backend.fingerprint])
    transformer_id = None
    with threadpool_limits(1, "blas"):  # `map_in_order` already runs one thread on each core
        preprocessor = Preprocessor.from_recipe(recipe, read_image, bundle.manifest.input_size, cache)
        encoded = encode_exemplars(recipe, preprocessor, backend, EncoderKind.PRIMARY, read_image, cache)
        if encoded.grid != (1, 1) and (outlier_ids := find_outlier_ids(recipe, encoded.mean_embeddings)):
            gallery = build_gallery(_remove_exemplars(recipe, outlier_ids), backend, read_image, cache_directory)
            return replace(gallery, outlier_ids=(*outlier_ids, *gallery.outlier_ids))
        # All scorers share the groups and folds, so that their held-out outputs can be fused.
        part_indices = assign_part_indices(exemplars, encoded.thumbnails)
        group_ids = assign_group_ids(exemplars, part_indices)
        folds = assign_folds(exemplars, group_ids)
        fits = [fit_scorer(exemplars, encoded, bundle.manifest, group_ids, folds, cache)]
        # A whole-image encoder classifies images, which the transformer's patches do not help with.
        if recipe.settings.effective_profile == "accurate" and encoded.grid != (1, 1):
            transformer = bundle.get_encoder(EncoderKind.TRANSFORMER)
            transformer_id, transformer_cache = transformer.id, cache.with_key(transformer.id)
            transformer_preprocessor = replace(preprocessor, tiler=create_transformer_tiler(preprocessor.tiler))
            tokens = encode_exemplars(
                recipe, transformer_preprocessor, backend, EncoderKind.TRANSFORMER, read_image, transformer_cache
            )
            fits.append(fit_scorer(exemplars, tokens, transformer.manifest, group_ids, folds, transformer_cache))
    cache.prune()

    # A dark or blurred fault exemplar must not relax the limits.
    quality_by_exemplar = dict(zip(exemplars, encoded.qualities))
    baseline_qualities = [quality_by_exemplar[exemplar] for exemplar in recipe.baseline_exemplars]
    is_good = np.array([exemplar.is_good for exemplar in exemplars])
    is_biased = _find_encoder_training_exemplars(exemplars, is_good, group_ids, set(bundle.manifest.trained_on))
    held_out_means = np.hstack([fit.held_out_top_k_means for fit in fits])
    training_means = np.hstack([fit.training_top_k_means for fit in fits])
    normalizer = ScoreNormalizer.fit(held_out_means[is_good & ~is_biased] if is_good.any() else held_out_means)
    held_out_scores, training_scores = (
        list(map(normalizer.compute_score, means)) for means in (held_out_means, training_means)
    )
    pixel_scorer = PixelScorer()
    if encoded.pixel_features:
        pixel_scorer, held_out_pixel_scores, training_pixel_scores = fit_pixel_scorer(
            encoded.pixel_features, is_good, folds
        )
        held_out_scores = list(map(max, held_out_scores, held_out_pixel_scores))
        training_scores = list(map(max, training_scores, training_pixel_scores))
    classifier_fit = fit_classifier(exemplars, folds, [fit.fault_descriptors for fit in fits])
    exemplar_scores = tuple(
        ExemplarScores(
            exemplar.id,
            exemplar.label,
            held_out_score=held_out_scores[index] if is_good.any() else None,
            predicted_label=classifier_fit.held_out_labels.get(index),
            training_score=training_scores[index],
            part_index=int(part_indices[index]),
        )
        for index, exemplar in enumerate(exemplars)
    )
    return Gallery(
        backend.fingerprint,
        preprocessor,
        ImageQuality.compute_limits(baseline_qualities),
        tuple(fit.scorer for fit in fits),
        normalizer,
        classifier_fit.classifier,
        exemplar_scores,
        pixel_scorer,
        encoder_training_ids=tuple(exemplars[index].id for index in np.flatnonzero(is_biased)),
        transformer_id=transformer_id,
    )


def create_transformer_tiler(tiler: Tiler) -> Tiler:
    """Return the layout of `tiler` with larger tiles, whose sides are multiples of the transformer's stride."""
    patches_per_pixel = TRANSFORMER_TILE_SIDE / TILE_SIDE / TRANSFORMER_STRIDE
    tile_size = Size(*(round(side * patches_per_pixel) * TRANSFORMER_STRIDE for side in tiler.tile_size))
    return replace(tiler, tile_size=tile_size)


def _remove_exemplars(recipe: Recipe, exemplar_ids: Collection[str]) -> Recipe:
    settings = recipe.settings
    if settings.reference in exemplar_ids:
        settings = settings.model_copy(update={"reference": None})
    exemplars = tuple(exemplar for exemplar in recipe.exemplars if exemplar.id not in exemplar_ids)
    return replace(recipe, settings=settings, exemplars=exemplars)


def _find_encoder_training_exemplars(
    exemplars: Sequence[Exemplar], is_good: NDArray[np.bool_], group_ids: IndexArray, trained_on: Collection[str]
) -> NDArray[np.bool_]:
    """Return a mask of the exemplars whose group contains an id in `trained_on`.

    They are excluded from score normalization and threshold selection. If fewer than `MIN_UNBIASED_GOOD_COUNT` good
    exemplars would remain, only fault exemplars are masked, which biases the threshold towards rejects.
    """
    is_trained_on = np.array([exemplar.id in trained_on for exemplar in exemplars])
    is_biased = np.isin(group_ids, group_ids[is_trained_on])
    return is_biased if (is_good & ~is_biased).sum() >= MIN_UNBIASED_GOOD_COUNT else is_biased & ~is_good
