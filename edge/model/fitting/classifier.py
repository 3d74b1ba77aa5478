"""Fits the fault classifier to the fault distances of all scorers, and cross-validates it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...core.recipe import Exemplar
from ...core.types import UNKNOWN
from ..classifier import FaultClassifier, fuse_fault_distances
from ..memory_bank import IndexArray
from .fault_descriptors import FaultDescriptors

MIN_OPEN_SET_SAMPLES = 3  # held-out distances; with fewer, the classifier has no open-set threshold
OPEN_SET_TRAINING_MARGIN = 1.05  # keeps the threshold above the distance of every fault exemplar itself


@dataclass(frozen=True)
class ClassifierFitResult:
    classifier: FaultClassifier
    held_out_labels: dict[int, str]
    """By the index of each fault exemplar: the label predicted without its fold."""


def fit_classifier(
    exemplars: Sequence[Exemplar], folds: IndexArray, descriptors_by_scorer: Sequence[FaultDescriptors]
) -> ClassifierFitResult:
    """Set the open-set threshold from the held-out distances of exemplars whose fault is also in another fold."""
    fault_indices = [index for index, exemplar in enumerate(exemplars) if not exemplar.is_good]

    def create_classifier(indices: Sequence[int]) -> FaultClassifier:
        faults = [exemplars[index] for index in indices]
        return FaultClassifier(tuple(fault.label for fault in faults), tuple(fault.id for fault in faults))

    classifier_by_fold = {
        fold: create_classifier([index for index in fault_indices if folds[index] != fold]) for fold in set(folds)
    }
    held_out_labels, nearest_distances = dict.fromkeys(fault_indices, UNKNOWN), []
    for index in descriptors_by_scorer[0].held_out_distances:
        classifier = classifier_by_fold[folds[index]]
        distances = [descriptors.held_out_distances[index] for descriptors in descriptors_by_scorer]
        matches, held_out_labels[index] = classifier.classify(distances)
        if exemplars[index].label in classifier.labels:
            nearest_distances.append(matches[0].distance)

    classifier = create_classifier(fault_indices)
    if len(nearest_distances) >= MIN_OPEN_SET_SAMPLES:
        max_training_distance = max(
            fuse_fault_distances([descriptors.training_distances[index] for descriptors in descriptors_by_scorer]).min()
            for index in fault_indices
        )
        held_out_limit = np.mean(nearest_distances) + (1 + 2 / len(nearest_distances)) * np.std(nearest_distances)
        threshold = float(max(held_out_limit, OPEN_SET_TRAINING_MARGIN * max_training_distance))
        classifier = replace(classifier, open_set_threshold=threshold)
    return ClassifierFitResult(classifier, held_out_labels)
