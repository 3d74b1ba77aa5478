"""The fine-tuning loss: triplet losses on patch embeddings, with the distances that a gallery uses."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from keras import ops

from ...edge.model.memory_bank import MemoryBank
from ..distances import DISTANCES, Tensor, compute_euclidean_distance
from ..losses import compute_triplet_loss
from ..miners import Batch, mine_all_triplets
from .crops import GOOD_LABEL, CropBatch

MEMORY_BANK_ROW_COUNT = 2048
TOP_K = 4
"""A crop's score is the mean of its `TOP_K` largest patch distances."""
CLASSIFICATION_LOSS_WEIGHT = 0.2


class MemoryBankTensors(NamedTuple):
    """A `MemoryBank` with a fixed row count, scaled to an RMS norm of 1, for use inside a batch."""

    whitening: Any
    """(channels, dimensions)"""
    bias: Any
    embeddings: Any
    """(MEMORY_BANK_ROW_COUNT, dimensions)"""
    group_ids: Any

    @classmethod
    def fit(cls, patch_embeddings: np.ndarray, crops: CropBatch, rng: np.random.Generator) -> "MemoryBankTensors":
        """Fit on the (n, rows, columns, channels) embeddings of `crops`.

        If `crops` show faults, all rows are zero, so distances are measured from the mean of the patches.
        """
        masked_embeddings = patch_embeddings.reshape(*crops.masks.shape, -1)[crops.masks]
        bank = MemoryBank.fit(masked_embeddings, crops.group_ids[np.nonzero(crops.masks)[0]], rng)
        row_indices = np.arange(MEMORY_BANK_ROW_COUNT) % len(bank.embeddings)  # one shape for all recipes
        whitening, bias, embeddings = (
            np.float32(array / bank.rms_norm) for array in (bank.whitening, bank.bias, bank.embeddings[row_indices])
        )
        are_crops_good = bool((crops.labels == GOOD_LABEL).all())
        return cls(whitening, bias, embeddings * are_crops_good, bank.group_ids[row_indices])


def compute_patch_loss(patch_embeddings: Tensor, crops: CropBatch, bank: MemoryBankTensors, margin: Tensor) -> Tensor:
    """Return the weighted sum of both losses. `patch_embeddings` is (n, rows, columns, channels)."""
    queries = tf.reshape(patch_embeddings, (*crops.masks.shape, -1)) @ bank.whitening + bank.bias
    anomaly_maps = compute_nearest_distances(queries, crops.group_ids, bank) * tf.cast(crops.masks, tf.float32)
    detection_loss = compute_detection_loss(anomaly_maps, crops.labels, margin)
    classification_loss = compute_classification_loss(queries, anomaly_maps, crops.labels, margin)
    return detection_loss + CLASSIFICATION_LOSS_WEIGHT * classification_loss


def compute_nearest_distances(queries: Tensor, group_ids: Tensor, bank: MemoryBankTensors) -> Tensor:
    """Return (n, patches) distances from (n, patches, dimensions) `queries` to the nearest row of another group."""
    similarities = 2 * tf.stop_gradient(queries) @ ops.transpose(bank.embeddings) - ops.sum(bank.embeddings**2, axis=1)
    is_same_group = group_ids[:, None, None] == bank.group_ids
    nearest_indices = ops.argmax(ops.where(is_same_group, float("-inf"), similarities), axis=-1)
    return compute_euclidean_distance(queries, tf.gather(bank.embeddings, nearest_indices))


def compute_detection_loss(anomaly_maps: Tensor, labels: Tensor, margin: Tensor) -> Tensor:
    """Require each defective crop's score to exceed each good crop's by `margin`.

    `anomaly_maps` is (n, patches) and 0 outside the crops' masks. Crops with an empty mask are ignored.
    """
    top_distances = tf.math.top_k(anomaly_maps, TOP_K).values
    counts = tf.math.count_nonzero(top_distances, axis=1, dtype=tf.float32)
    scores = ops.divide_no_nan(ops.sum(top_distances, axis=1), counts)
    good_scores = tf.boolean_mask(scores, (labels == GOOD_LABEL) & (counts > 0))
    defect_scores = tf.boolean_mask(scores, (labels != GOOD_LABEL) & (counts > 0))
    return compute_triplet_loss(good_scores[:, None], defect_scores[None], margin)


def compute_classification_loss(queries: Tensor, anomaly_maps: Tensor, labels: Tensor, margin: Tensor) -> Tensor:
    """Return the triplet loss over real faults' descriptors: patch embeddings weighted by their anomaly score ** 4."""
    descriptors = ops.normalize(ops.sum(ops.stop_gradient(anomaly_maps[..., None] ** 4) * queries, axis=1))
    is_real_fault = labels > GOOD_LABEL
    distances = DISTANCES["euclidean"].compute_matrix(tf.boolean_mask(descriptors, is_real_fault))
    batch = Batch(None, tf.boolean_mask(labels, is_real_fault), None, None)
    positive_pairs, negative_pairs = mine_all_triplets(distances, batch, margin)
    return compute_triplet_loss(
        tf.gather_nd(distances, positive_pairs), tf.gather_nd(distances, negative_pairs), margin
    )
