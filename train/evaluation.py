"""Evaluation of a trained encoder on the test set. Every applied threshold is selected on the validation set."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import adjusted_rand_score, auc, normalized_mutual_info_score
from sklearn.metrics.cluster import contingency_matrix

from ..edge.core.schemas.training import ClusteringPayload, ErrorRatesPayload, EvaluationPayload
from ..edge.model.bundle import Metric
from .data.dataset import EmbeddedSubset, Split
from .distances import Distance
from .metrics import (
    EvaluationPairs,
    PairDistances,
    VerificationRates,
    cluster_embeddings,
    compute_majority_labels,
    find_neighbors,
    find_neighbors_in_other_groups,
)

EmbedFunction = Callable[[np.ndarray], np.ndarray]
"""Maps (n, height, width, 3) uint8 images to (n, channels) embeddings."""

FALSE_ACCEPT_RATES_PERCENT = (10, 7.5, 5, 1, 0.1)
NEIGHBOR_COUNT = 3
MAX_CLUSTERED_IMAGES = 1000


@dataclass(frozen=True)
class Evaluation:
    test_pairs: EvaluationPairs
    test_distances: PairDistances
    validation_distances: PairDistances
    test_labels: np.ndarray
    neighbor_labels: np.ndarray
    """(n, NEIGHBOR_COUNT) labels of each test image's nearest neighbors, nearest first."""
    clustered_subset: EmbeddedSubset
    """The test images that are clustered and plotted."""
    cluster_ids: np.ndarray

    def to_payload(self) -> EvaluationPayload:
        threshold = self.validation_distances.best_threshold
        rates, curve = self.test_distances.compute_rates(threshold), self.test_distances.roc_curve
        at_test_thresholds = self._compute_operating_points(self.test_distances)
        at_validation_thresholds = self._compute_operating_points(self.validation_distances)
        labels = self.clustered_subset.labels
        return EvaluationPayload(
            top1=compute_top1_percent(self.neighbor_labels, self.test_labels),
            knn=_convert_to_percent(np.mean(compute_majority_labels(self.neighbor_labels) == self.test_labels)),
            pair_accuracy=_convert_to_percent(rates.accuracy),
            precision=_convert_to_percent(rates.precision),
            recall=_convert_to_percent(rates.recall),
            f1=_convert_to_percent(rates.f1),
            threshold=threshold,
            eer=_convert_to_percent(self.test_distances.equal_error_rate),
            auroc=_convert_to_percent(auc(curve.false_accept_rate, curve.recall)),
            false_rejects_at={
                key: _convert_to_percent(point.false_reject_rate) for key, point in at_test_thresholds.items()
            },
            true_accepts_at={key: _convert_to_percent(point.recall) for key, point in at_test_thresholds.items()},
            at_validation_thresholds={
                key: ErrorRatesPayload(
                    false_accepts=_convert_to_percent(point.false_accept_rate),
                    false_rejects=_convert_to_percent(point.false_reject_rate),
                )
                for key, point in at_validation_thresholds.items()
            },
            clustering=ClusteringPayload(
                clusters=len(set(self.cluster_ids)),
                purity=_convert_to_percent(
                    contingency_matrix(labels, self.cluster_ids).max(axis=0).sum() / len(labels)
                ),
                nmi=_convert_to_percent(normalized_mutual_info_score(labels, self.cluster_ids)),
                ari=_convert_to_percent(adjusted_rand_score(labels, self.cluster_ids)),
            ),
        )

    def _compute_operating_points(self, threshold_source: PairDistances) -> dict[str, VerificationRates]:
        """Return the test rates at the thresholds where `threshold_source` has each of `FALSE_ACCEPT_RATES_PERCENT`."""
        return {
            str(percent): self.test_distances.compute_rates(threshold_source.find_threshold(percent / 100))
            for percent in FALSE_ACCEPT_RATES_PERCENT
        }


def evaluate_encoder(embed_images: EmbedFunction, split: Split, distance: Distance) -> Evaluation:
    validation_pairs = EvaluationPairs.sample(split.validation, split.train)
    validation_distances = validation_pairs.compute_distances(embed_images(validation_pairs.dataset.images), distance)
    test_pairs = EvaluationPairs.sample(split.test, split.train + split.validation)
    embeddings = embed_images(test_pairs.dataset.images)  # the test images come first
    indices = np.sort(np.random.default_rng(0).permutation(len(split.test))[:MAX_CLUSTERED_IMAGES])
    return Evaluation(
        test_pairs=test_pairs,
        test_distances=test_pairs.compute_distances(embeddings, distance),
        validation_distances=validation_distances,
        test_labels=split.test.labels,
        neighbor_labels=find_neighbor_labels(embed_images, split, distance.metric),
        clustered_subset=EmbeddedSubset(embeddings[indices], split.test.labels[indices], indices),
        cluster_ids=cluster_embeddings(embeddings[indices], distance, max(0.0, validation_distances.best_threshold)),
    )


def find_neighbor_labels(embed_images: EmbedFunction, split: Split, metric: Metric) -> np.ndarray:
    """Return (n, NEIGHBOR_COUNT) labels of each test image's nearest training and validation images.

    If the test set has classes of its own, the neighbors are test images of other parts.
    """
    reference, test = split.train + split.validation, split.test
    queries = embed_images(test.images)
    if np.isin(test.labels, reference.labels).all():
        return reference.labels[find_neighbors(queries, embed_images(reference.images), metric, NEIGHBOR_COUNT)]
    return test.labels[find_neighbors_in_other_groups(queries, test.group_ids, metric, NEIGHBOR_COUNT)]


def compute_top1_percent(neighbor_labels: np.ndarray, labels: np.ndarray) -> float:
    return _convert_to_percent(np.mean(neighbor_labels[:, 0] == labels))


def _convert_to_percent(fraction: Any) -> float:
    return round(100 * float(fraction), 2)
