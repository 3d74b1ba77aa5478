"""Fits one scorer's fault descriptors, and cross-validates the distances between them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...core.recipe import Exemplar
from ...core.types import Float32Array
from ..bundle import Metric
from ..memory_bank import IndexArray
from ..reference import compute_fault_distances
from .cross_validation import CrossValidationResult
from .descriptor_projection import DescriptorProjection, FaultFeatures


@dataclass(frozen=True)
class FaultDescriptors:
    projection: DescriptorProjection
    descriptors: Float32Array
    """Shape (fault exemplars, descriptor size), or one dummy row if there is no fault exemplar."""
    held_out_distances: dict[int, Float32Array]
    """By exemplar index, shape (1, fault exemplars of the other folds): under a projection fitted to those alone.

    Empty if all fault exemplars are in one fold.
    """
    training_distances: dict[int, Float32Array]
    """By exemplar index, shape (1, fault exemplars): under the final projection."""


def fit_fault_descriptors(
    exemplars: Sequence[Exemplar],
    outputs: CrossValidationResult,
    folds: IndexArray,
    metric: Metric,
    is_whole_image: bool,
) -> FaultDescriptors:
    """Fit to the features in `outputs`. The embedding of a whole-image encoder is its descriptor, without a fit."""
    feature_size = len(outputs.training[0].features)
    fault_indices = [index for index, exemplar in enumerate(exemplars) if not exemplar.is_good]
    if not fault_indices:
        identity = DescriptorProjection.create_identity(feature_size)
        return FaultDescriptors(identity, identity.bias[None], {}, {})
    rows = [*((index, outputs.training[index]) for index in fault_indices), *outputs.augmented_faults]
    faults = FaultFeatures(
        np.array([row_outputs.features for _, row_outputs in rows]),
        np.array([exemplars[index].label for index, _ in rows]),
        np.array([index for index, _ in rows]),
    )

    def fit_descriptors(subset: FaultFeatures) -> tuple[DescriptorProjection, Float32Array]:
        if is_whole_image:
            projection = DescriptorProjection.create_passthrough(feature_size)
        else:
            projection = DescriptorProjection.fit(subset)
        return projection, projection.compute_fault_descriptors(subset)

    held_out_distances = {}
    for fold in np.unique(folds[fault_indices]):
        if (training_mask := folds[faults.exemplar_indices] != fold).any():
            projection, descriptors = fit_descriptors(faults[training_mask])
            for index in np.unique(faults.exemplar_indices[~training_mask]).tolist():
                descriptor = projection.project(outputs.training[index].features[None])
                held_out_distances[index] = compute_fault_distances(descriptor, descriptors, metric)

    projection, descriptors = fit_descriptors(faults)
    training_distances = {
        index: compute_fault_distances(descriptor[None], descriptors, metric)
        for index, descriptor in zip(fault_indices, projection.project(faults.features[: len(fault_indices)]))
    }
    return FaultDescriptors(projection, descriptors, held_out_distances, training_distances)
