"""Batch sampling. Batches are sampled on demand, so memory does not grow with the number of pairs."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import cv2
import numpy as np
import tensorflow as tf
from numpy.random import Generator
from sklearn.metrics import pairwise_distances

from ...edge.core.types import Size
from ...edge.model.bundle import Metric
from ..config import AugmentConfig, StreamConfig
from ..miners import Batch
from .augmentation import Augmentation
from .dataset import EmbeddedSubset, ImageSet


def stream_batches(sample_batch: Callable[[Generator], Any], batch_count: int, rng: Generator) -> tf.data.Dataset:
    """Return a prefetching dataset of `batch_count` batches. Each is a nested structure of arrays of fixed shape.

    `Dataset.from_generator` is avoided: it retunes the process's allocator, after which every large tensor
    causes page faults.
    """
    template = sample_batch(rng)
    template_arrays = tf.nest.flatten(template)

    def get_next_batch(_: tf.Tensor) -> Any:
        dtypes = [array.dtype for array in template_arrays]
        tensors = tf.numpy_function(lambda: tf.nest.flatten(sample_batch(rng)), [], dtypes)
        return tf.nest.pack_sequence_as(
            template, [tf.ensure_shape(tensor, array.shape) for tensor, array in zip(tensors, template_arrays)]
        )

    return tf.data.Dataset.range(batch_count).map(get_next_batch).prefetch(2)


class BatchSampler:
    """Samples augmented batches of pairs, triplets or P classes × K images from the training set."""

    def __init__(self, dataset: ImageSet, config: StreamConfig, augment_config: AugmentConfig, metric: Metric) -> None:
        self.dataset, self.config, self.augment_config = dataset, config, augment_config
        self.metric: Metric = metric
        self.labels = np.unique(dataset.labels)
        self.indices_by_class = [np.flatnonzero(dataset.labels == label) for label in self.labels]

    def create_batch_function(self, embed_subset: Callable[[], EmbeddedSubset]) -> Callable[[Generator], Batch]:
        """Mine hard examples if the configuration asks for them, and return a function that samples one batch.

        `embed_subset` embeds a subset of the training images with the current weights.
        """
        if self.config.kind == "classes":
            return self._sample_class_batch
        if self.config.kind == "offline":
            triplets = mine_offline_triplets(embed_subset(), self.metric)
            return lambda rng: self._build_triplet_batch(rng.choice(triplets, self.config.size), rng)
        confusions = count_confusions(embed_subset(), self.labels, self.metric) if self.config.hard_negatives else None
        return lambda rng: self._sample_pair_batch(confusions, rng)

    def sample_subset(self, rng: Generator) -> np.ndarray:
        """Return the indices of at most `config.subset` images, balanced across classes."""
        per_class = max(2, self.config.subset // len(self.labels))
        class_indices = rng.permutation(len(self.labels))[: self.config.subset // per_class]
        return np.concatenate([rng.permutation(self.indices_by_class[index])[:per_class] for index in class_indices])

    def _sample_pair_batch(self, confusions: np.ndarray | None, rng: Generator) -> Batch:
        """Sample equally many positive and negative pairs. Both images of a pair share one augmentation."""
        pair_count = self.config.size // 2
        positive_pairs = [self._sample_positive_pair(rng) for _ in range(pair_count)]
        negative_pairs = [self._sample_negative_pair(confusions, rng) for _ in range(pair_count)]
        positions = np.arange(4 * pair_count).reshape(2, pair_count, 2)
        return self._build_batch(np.array(positive_pairs + negative_pairs), positions[0], positions[1], rng)

    def _sample_positive_pair(self, rng: Generator) -> list[int]:
        class_index = int(rng.integers(len(self.labels)))
        if rng.random() < self.config.hard_positives:
            ranked = self._indices_by_sharpness[class_index]
            blurred_rank, sharp_rank = rng.integers(max(1, len(ranked) // 5), size=2)
            return ranked[[-1 - sharp_rank, blurred_rank]].tolist()
        return list(self._sample_from_class(class_index, 2, rng))

    def _sample_negative_pair(self, confusions: np.ndarray | None, rng: Generator) -> list[int]:
        if confusions is not None and confusions.any() and rng.random() < self.config.hard_negatives:
            cell = rng.choice(confusions.size, p=confusions.ravel() / confusions.sum())
            class_indices = divmod(cell, len(self.labels))
        else:
            class_indices = rng.choice(len(self.labels), 2, replace=False)
        members = (self.indices_by_class[class_index] for class_index in class_indices)
        return [indices[rng.integers(len(indices))] for indices in members]

    def _sample_class_batch(self, rng: Generator) -> Batch:
        """Sample P classes × K images, with every positive pair and one random negative for each pair's anchor."""
        per_class = self.config.images
        class_indices = rng.permutation(len(self.labels))[: self.config.classes]
        indices = np.concatenate([self._sample_from_class(index, per_class, rng) for index in class_indices])
        blocks = np.arange(len(indices)) // per_class
        positive_pairs = np.argwhere((blocks[:, None] == blocks) & ~np.eye(len(indices), dtype=bool))
        anchors = positive_pairs[:, 0]
        negatives = (blocks[anchors] * per_class + rng.integers(per_class, len(indices), len(anchors))) % len(indices)
        return self._build_batch(indices[:, None], positive_pairs, np.stack([anchors, negatives], axis=1), rng)

    def _build_triplet_batch(self, triplets: np.ndarray, rng: Generator) -> Batch:
        positions = np.arange(triplets.size).reshape(-1, 3)
        return self._build_batch(triplets.reshape(-1, 1), positions[:, [0, 1]], positions[:, [0, 2]], rng)

    def _sample_from_class(self, class_index: int, count: int, rng: Generator) -> np.ndarray:
        indices = self.indices_by_class[class_index]
        return rng.choice(indices, count, replace=len(indices) < count)

    def _build_batch(
        self, index_rows: np.ndarray, positive_pairs: np.ndarray, negative_pairs: np.ndarray, rng: Generator
    ) -> Batch:
        """`index_rows` is a 2-D array of dataset indices. The images of one row share one augmentation."""
        size = Size.of(self.dataset.images[0])
        augmentations = [Augmentation.sample(self.augment_config, size, rng) for _ in index_rows]
        images = [
            augment(self.dataset.images[index]) for augment, row in zip(augmentations, index_rows) for index in row
        ]
        return Batch(np.stack(images), self.dataset.labels[index_rows.ravel()], positive_pairs, negative_pairs)

    @cached_property
    def _indices_by_sharpness(self) -> list[np.ndarray]:
        """Each class's image indices, in ascending order of Laplacian variance."""
        sharpness = np.array([cv2.Laplacian(image, cv2.CV_32F).var() for image in self.dataset.images])
        return [indices[np.argsort(sharpness[indices])] for indices in self.indices_by_class]


def count_confusions(subset: EmbeddedSubset, labels: np.ndarray, metric: Metric) -> np.ndarray:
    """Return the (classes, classes) nearest-neighbor confusion matrix with a zero diagonal. `labels` is sorted."""
    distances = pairwise_distances(subset.embeddings, metric=metric)
    np.fill_diagonal(distances, np.inf)
    class_indices = np.searchsorted(labels, subset.labels)
    counts = np.zeros((len(labels), len(labels)))
    np.add.at(counts, (class_indices, class_indices[distances.argmin(axis=1)]), 1)
    np.fill_diagonal(counts, 0)
    return counts


def mine_offline_triplets(subset: EmbeddedSubset, metric: Metric) -> np.ndarray:
    """Return (n, 3) dataset indices: each anchor, its farthest positive and its nearest negative."""
    distances = pairwise_distances(subset.embeddings, metric=metric)
    is_positive = subset.labels[:, None] == subset.labels
    positives = np.where(is_positive, distances, -np.inf).argmax(axis=1)
    negatives = np.where(is_positive, np.inf, distances).argmin(axis=1)
    return np.stack([subset.indices, subset.indices[positives], subset.indices[negatives]], axis=1)
