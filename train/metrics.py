"""Verification, retrieval and clustering metrics of an encoder. Rates are fractions from 0 to 1."""

import math
from dataclasses import dataclass

import numpy as np
from sklearn.cluster import AgglomerativeClustering
from sklearn.metrics import roc_curve
from sklearn.neighbors import NearestNeighbors

from ..edge.model.bundle import Metric
from .data.dataset import ImageSet
from .distances import Distance

TARGET_PAIR_COUNT = 100_000
"""For positive and for negative pairs each. A set with more pairs is subsampled with a fixed seed."""


@dataclass(frozen=True)
class EvaluationPairs:
    """Pairs of images that show different physical parts."""

    dataset: ImageSet
    positive_pairs: np.ndarray
    """(k, 2) indices into `dataset`."""
    negative_pairs: np.ndarray

    @classmethod
    def sample(cls, held_out: ImageSet, reference: ImageSet) -> "EvaluationPairs":
        """Sample pairs within `held_out`, whose images come first in `dataset`.

        If a class has only one part in `held_out`, held-out images are also paired with those of `reference`.
        """
        labels = np.unique(held_out.labels)
        has_single_part_class = any(len(set(held_out.group_ids[held_out.labels == label])) < 2 for label in labels)
        dataset = held_out + reference[np.isin(reference.labels, labels) & has_single_part_class]
        rng = np.random.default_rng(0)
        pairs_per_image = math.ceil(TARGET_PAIR_COUNT / len(held_out))
        positive_pairs, negative_pairs = [], []
        for index in range(len(held_out)):
            candidates = np.arange(index + 1, len(dataset))
            candidates = candidates[dataset.group_ids[candidates] != dataset.group_ids[index]]
            is_positive = dataset.labels[candidates] == dataset.labels[index]
            for pairs, partners in (
                (positive_pairs, candidates[is_positive]),
                (negative_pairs, candidates[~is_positive]),
            ):
                sampled = rng.choice(partners, min(pairs_per_image, len(partners)), replace=False)
                pairs += [(index, partner) for partner in sampled]
        return cls(dataset, np.array(positive_pairs).reshape(-1, 2), np.array(negative_pairs).reshape(-1, 2))

    def compute_distances(self, embeddings: np.ndarray, distance: Distance) -> "PairDistances":
        """`embeddings` is (len(dataset), channels)."""
        return PairDistances(
            np.asarray(distance.function(*embeddings[self.positive_pairs.T])),
            np.asarray(distance.function(*embeddings[self.negative_pairs.T])),
        )


@dataclass(frozen=True)
class VerificationRates:
    """Error rates at one or more thresholds. A pair is accepted if its distance is at most the threshold.

    Accuracy, precision and F1 weight positive and negative pairs equally, regardless of their counts.
    """

    false_accept_rate: np.ndarray
    false_reject_rate: np.ndarray

    @property
    def recall(self) -> np.ndarray:
        return 1 - self.false_reject_rate

    @property
    def accuracy(self) -> np.ndarray:
        return 1 - (self.false_accept_rate + self.false_reject_rate) / 2

    @property
    def precision(self) -> np.ndarray:
        return self.recall / np.maximum(self.recall + self.false_accept_rate, 1e-12)

    @property
    def f1(self) -> np.ndarray:
        return 2 * self.recall / (self.recall + self.false_accept_rate + 1)


@dataclass(frozen=True)
class PairDistances:
    """The distances of the positive pairs and of the negative pairs, as two 1-D arrays."""

    positive: np.ndarray
    negative: np.ndarray

    def compute_rates(self, thresholds: np.ndarray | float) -> VerificationRates:
        """Return rates with the shape of `thresholds`."""
        true_accept_rate, false_accept_rate = (
            np.searchsorted(np.sort(distances), thresholds, side="right") / len(distances)
            for distances in (self.positive, self.negative)
        )
        return VerificationRates(np.asarray(false_accept_rate), np.asarray(1 - true_accept_rate))

    @property
    def roc_curve(self) -> VerificationRates:
        """The rates in ascending order of threshold, from accepting no pair to accepting all."""
        is_positive = np.arange(len(self.positive) + len(self.negative)) < len(self.positive)
        false_accept_rate, true_accept_rate, _ = roc_curve(is_positive, -np.concatenate([self.positive, self.negative]))
        return VerificationRates(false_accept_rate, 1 - true_accept_rate)

    @property
    def equal_error_rate(self) -> float:
        curve = self.roc_curve
        return float(np.interp(0, curve.false_accept_rate - curve.false_reject_rate, curve.false_accept_rate))

    def find_threshold(self, max_false_accept_rate: float) -> float:
        """Return the highest threshold whose false accept rate is at most `max_false_accept_rate`."""
        first_rejected = np.sort(self.negative)[int(max_false_accept_rate * len(self.negative))]
        return float(np.nextafter(first_rejected, np.float32(-np.inf)))

    @property
    def best_threshold(self) -> float:
        """The midpoint of two consecutive distances that has the highest accuracy."""
        distances = np.unique(np.concatenate([self.positive, self.negative]))
        midpoints = (distances + np.append(distances[1:], distances[-1])) / 2
        return float(midpoints[self.compute_rates(midpoints).accuracy.argmax()])


def find_neighbors(queries: np.ndarray, references: np.ndarray, metric: Metric, count: int) -> np.ndarray:
    """Return (len(queries), count) indices into `references`, nearest first."""
    index = NearestNeighbors(n_neighbors=min(count, len(references)), metric=metric, algorithm="brute")
    return index.fit(references).kneighbors(queries, return_distance=False)


def find_neighbors_in_other_groups(
    embeddings: np.ndarray, group_ids: np.ndarray, metric: Metric, count: int
) -> np.ndarray:
    """Return (n, count) indices: for each embedding, the nearest ones that have a different group id."""
    max_group_size = int(np.unique(group_ids, return_counts=True)[1].max())
    neighbors = find_neighbors(embeddings, embeddings, metric, count + max_group_size)
    other_groups_first = np.argsort(group_ids[neighbors] == group_ids[:, None], axis=1, kind="stable")
    return np.take_along_axis(neighbors, other_groups_first, axis=1)[:, : neighbors.shape[1] - max_group_size]


def compute_majority_labels(labels: np.ndarray) -> np.ndarray:
    """Return the most frequent label in each row of (n, k) `labels`. The first one wins a tie."""
    votes = (labels[:, :, None] == labels[:, None]).sum(axis=2)
    return labels[np.arange(len(labels)), votes.argmax(axis=1)]


def cluster_embeddings(embeddings: np.ndarray, distance: Distance, threshold: float) -> np.ndarray:
    """Return (n,) cluster ids from average-linkage clustering up to `threshold`, with no preset cluster count."""
    distances = np.stack([distance.function(embedding, embeddings) for embedding in embeddings])
    clustering = AgglomerativeClustering(None, metric="precomputed", linkage="average", distance_threshold=threshold)  # pyright: ignore
    return clustering.fit_predict(distances)
