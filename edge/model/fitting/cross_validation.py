"""Runs one scorer's comparison graph on the exemplars: with each one held out, and with the final weights."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ...core.types import Float32Array
from ...utils.parallel import map_in_order
from ..onnx_session import OnnxSession
from ..scoring import compute_top_k_means
from .augmentation import Augmentation
from .descriptor_projection import DescriptorProjection
from .detector import NO_FOLD, Detector
from .graphs import FEATURE_BLOCK_COUNT
from .pair_mining import NearestNeighborResult


class ImageKey(NamedTuple):
    exemplar_index: int
    augmentation: Augmentation


@dataclass(frozen=True)
class ExemplarOutputs:
    """One scorer's outputs for an exemplar, or for one augmentation of it."""

    top_k_means: Float32Array
    """Shape (3,)."""
    features: Float32Array
    """Shape (3 * channels,): the classification features of the most anomalous tile."""


@dataclass(frozen=True)
class CrossValidationResult:
    held_out: list[ExemplarOutputs]
    """For each exemplar: without its group in the memory bank, and without its fold in the other models."""
    training: list[ExemplarOutputs]
    """For each exemplar: with the final weights."""
    augmented_faults: list[tuple[int, ExemplarOutputs]]
    """For each augmentation of a fault exemplar: the exemplar's index, and the outputs with the final weights."""


def cross_validate(detector: Detector, comparison_graph: bytes) -> CrossValidationResult:
    """Score every exemplar from the search results in `detector`. Nothing is encoded again."""
    session = OnnxSession(comparison_graph)
    # With the identity projection, the graph's descriptor is the features followed by a zero.
    identity = DescriptorProjection.create_identity(FEATURE_BLOCK_COUNT * detector.memory_bank.channel_count)
    tiles_by_image: dict[ImageKey, list[NearestNeighborResult]] = defaultdict(list)
    for result in detector.search_results:
        sample = result.sample
        if sample.augmentation == Augmentation.NONE or not sample.exemplar.is_good:
            tiles_by_image[ImageKey(sample.exemplar_index, sample.augmentation)].append(result)

    def score_image(key: ImageKey, weights: dict[str, Float32Array], is_held_out: bool) -> ExemplarOutputs:
        outputs = []
        for result in tiles_by_image[key]:
            patches = result.sample.patches
            queries = detector.memory_bank.compute_queries(patches)
            nearest_indices, squared_distances = result.nearest_indices, result.squared_distances
            if result.group_in_memory_bank and not is_held_out:
                nearest_indices, squared_distances = detector.search_index.find_nearest(queries)
            inputs = {
                "patches": patches[None],
                "queries": queries,
                "nearest_index": nearest_indices,
                "squared_distance": squared_distances,
                "tile_index": np.array([result.sample.tile_index], np.int32),
            }
            outputs.append(session.run(weights | inputs))
        peak_output = max(outputs, key=lambda output: (weights["region_gains"] @ output["patch_distances"]).max())
        top_k_means = compute_top_k_means([output["patch_distances"] for output in outputs])
        return ExemplarOutputs(top_k_means, peak_output["descriptor"][0, :-1])

    def score_images(keys: Sequence[ImageKey], held_out_fold: int) -> dict[ImageKey, ExemplarOutputs]:
        weights = detector.compute_weights(held_out_fold) | identity.weights
        score_with_weights = partial(score_image, weights=weights, is_held_out=held_out_fold != NO_FOLD)
        return dict(zip(keys, map_in_order(score_with_weights, keys)))

    original_keys = [key for key in tiles_by_image if key.augmentation == Augmentation.NONE]
    augmented_keys = [key for key in tiles_by_image if key.augmentation != Augmentation.NONE]
    held_out: dict[ImageKey, ExemplarOutputs] = {}
    for fold in np.unique(detector.folds):
        held_out |= score_images([key for key in original_keys if detector.folds[key.exemplar_index] == fold], fold)
    training = score_images(list(tiles_by_image), NO_FOLD)
    return CrossValidationResult(
        held_out=[held_out[key] for key in original_keys],
        training=[training[key] for key in original_keys],
        augmented_faults=[(key.exemplar_index, training[key]) for key in augmented_keys],
    )
