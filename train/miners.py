"""Online miners, which select the pairs of a batch that enter the loss.

Each takes the (n, n) distance matrix, the batch and the margin, and returns the positive pairs and the negative pairs
as two (k, 2) tensors of indices into the batch. Every miner therefore works with pair losses and the triplet loss.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf
from keras import ops

from .config import MinerName
from .distances import Tensor

MinedPairs = tuple[Tensor, Tensor]


class Batch(NamedTuple):
    images: Any
    """(n, height, width, 3) uint8 RGB."""
    labels: Any
    positive_pairs: Any
    """(k, 2) indices into the batch, as the sampler chose them."""
    negative_pairs: Any


def get_sampled_pairs(distances: Tensor, batch: Batch, margin: Tensor) -> MinedPairs:
    """Return the sampler's own pairs, without mining."""
    return batch.positive_pairs, batch.negative_pairs


def mine_all_triplets(distances: Tensor, batch: Batch, margin: Tensor) -> MinedPairs:
    """Combine every positive pair with every negative of its anchor."""
    is_positive, is_negative = _compute_pair_masks(batch.labels)
    positive_pairs = tf.where(is_positive)
    return _expand_triplets(positive_pairs, tf.gather(is_negative, positive_pairs[:, 0]))


def mine_semi_hard_triplets(distances: Tensor, batch: Batch, margin: Tensor) -> MinedPairs:
    """Select every triplet with d(a, p) < d(a, n) < d(a, p) + `margin`."""
    is_positive, is_negative = _compute_pair_masks(batch.labels)
    positive_pairs = tf.where(is_positive)
    anchors = positive_pairs[:, 0]
    gaps = tf.gather(distances, anchors) - tf.gather_nd(distances, positive_pairs)[:, None]
    return _expand_triplets(positive_pairs, tf.gather(is_negative, anchors) & (gaps > 0) & (gaps < margin))


def mine_hardest_triplets(distances: Tensor, batch: Batch, margin: Tensor) -> MinedPairs:
    """Select each anchor's farthest positive and nearest negative."""
    is_positive, is_negative = _compute_pair_masks(batch.labels)
    has_triplet = tf.reduce_any(is_positive, axis=1) & tf.reduce_any(is_negative, axis=1)
    anchors = tf.cast(tf.where(has_triplet)[:, 0], tf.int32)
    positives = tf.gather(ops.argmax(ops.where(is_positive, distances, float("-inf")), axis=1), anchors)
    negatives = tf.gather(ops.argmin(ops.where(is_negative, distances, float("inf")), axis=1), anchors)
    return tf.stack([anchors, positives], axis=1), tf.stack([anchors, negatives], axis=1)


def _compute_pair_masks(labels: Tensor) -> tuple[Tensor, Tensor]:
    """Return two (n, n) masks: each anchor's positives, excluding itself, and its negatives."""
    is_equal = tf.equal(labels[:, None], labels[None])
    return is_equal & tf.logical_not(tf.eye(tf.size(labels), dtype=tf.bool)), tf.logical_not(is_equal)


def _expand_triplets(positive_pairs: Tensor, negative_mask: Tensor) -> MinedPairs:
    """Return one triplet for each True in `negative_mask`, of shape (len(positive_pairs), n)."""
    pair_indices, negatives = tf.unstack(tf.where(negative_mask), axis=1)
    positive_pairs = tf.gather(positive_pairs, pair_indices)
    return positive_pairs, tf.stack([positive_pairs[:, 0], negatives], axis=1)


MINERS: dict[MinerName, Callable[[Tensor, Batch, Tensor], MinedPairs]] = {
    "none": get_sampled_pairs,
    "all": mine_all_triplets,
    "semi-hard": mine_semi_hard_triplets,
    "hardest": mine_hardest_triplets,
}
