"""Fits and cross-validates one scorer, independently of the others."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...core.recipe import Exemplar
from ...core.types import Float32Array
from ..bundle import Manifest
from ..gallery import Scorer
from ..interface import MatcherSpec
from ..memory_bank import IndexArray
from .build_cache import NULL_CACHE, BuildCache
from .cross_validation import cross_validate
from .detector import NO_FOLD, Detector
from .fault_descriptors import FaultDescriptors, fit_fault_descriptors
from .graphs import COMPARISON_GRAPH, PROJECTION_GRAPH, compile_graph
from .samples import EncodedExemplars

MAX_CACHED_TILE_COUNT = 16  # a fit takes about 1 MB for each tile position, and must not evict the encoded exemplars


@dataclass(frozen=True)
class ScorerFitResult:
    """A scorer and its outputs for the exemplars, to which the score normalizer and the classifier are fitted."""

    scorer: Scorer
    held_out_top_k_means: Float32Array
    """Shape (exemplars, 3)."""
    training_top_k_means: Float32Array
    """Shape (exemplars, 3)."""
    fault_descriptors: FaultDescriptors


def fit_scorer(
    exemplars: Sequence[Exemplar],
    encoded: EncodedExemplars,
    manifest: Manifest,
    group_ids: IndexArray,
    folds: IndexArray,
    cache: BuildCache,
) -> ScorerFitResult:
    """Fit the scorer of the encoder that `manifest` describes. `group_ids` and `folds` have shape (exemplars,)."""
    digests = [(sample.exemplar_index, sample.has_nominal_pose, sample.digest) for sample in encoded.samples]
    key_parts = exemplars, digests, encoded.tiler, encoded.inspection_masks, manifest.metric, group_ids, folds
    fit_cache = cache if len(encoded.inspection_masks) <= MAX_CACHED_TILE_COUNT else NULL_CACHE
    return fit_cache.get_or_compute(
        ScorerFitResult, key_parts, lambda: _compute_fit(exemplars, encoded, manifest, group_ids, folds, cache)
    )


def _compute_fit(
    exemplars: Sequence[Exemplar],
    encoded: EncodedExemplars,
    manifest: Manifest,
    group_ids: IndexArray,
    folds: IndexArray,
    cache: BuildCache,
) -> ScorerFitResult:
    detector = Detector.fit(encoded, group_ids, folds, cache)
    dimensions = encoded.grid, manifest.channels, len(encoded.inspection_masks)
    comparison_graph = compile_graph(COMPARISON_GRAPH, *dimensions)
    outputs = cross_validate(detector, comparison_graph)
    is_whole_image = encoded.grid == (1, 1)
    metric = manifest.metric if is_whole_image else "cosine"
    faults = fit_fault_descriptors(exemplars, outputs, folds, metric, is_whole_image)
    matcher_spec = MatcherSpec(
        encoder_kind=encoded.encoder_kind,
        tile_size=encoded.tiler.tile_size,
        projection_graph=compile_graph(PROJECTION_GRAPH, *dimensions),
        comparison_graph=comparison_graph,
        search_graph=detector.search_index.search_graph,
        weights=detector.compute_weights(NO_FOLD) | faults.projection.weights,
        memory_bank=detector.memory_bank.embeddings,
        fault_descriptors=faults.descriptors,
        metric=metric,
    )
    return ScorerFitResult(
        Scorer(encoded.tiler, encoded.grid, matcher_spec),
        np.array([output.top_k_means for output in outputs.held_out]),
        np.array([output.top_k_means for output in outputs.training]),
        faults,
    )
