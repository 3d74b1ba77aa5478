"""Compares each distance and loss with its formula in plain Python."""

import math

import numpy as np
import pytest
import tensorflow as tf

from siamese_edge.train.distances import DISTANCES
from siamese_edge.train.losses import LOSSES

POSITIVE_DISTANCES, NEGATIVE_DISTANCES = [0.0, 0.3, 1.4], [0.2, 0.9, 1.5]


def compute_loss(name, margin, positive=POSITIVE_DISTANCES, negative=NEGATIVE_DISTANCES):
    return float(LOSSES[name](tf.constant(positive, tf.float32), tf.constant(negative, tf.float32), margin))


@pytest.mark.parametrize(
    ("name", "expected"),
    [("euclidean", math.sqrt(20)), ("squared-euclidean", 20), ("l1", 6), ("cosine", 1 - 3 / 5)],
)
def test_distance_matrix_of_two_points(name, expected):
    matrix = DISTANCES[name].compute_matrix(tf.constant([[3.0, 4.0], [1.0, 0.0]]))
    np.testing.assert_allclose(matrix, [[0, expected], [expected, 0]], atol=4e-4)


@pytest.mark.parametrize("name", DISTANCES)
def test_equal_embeddings_have_finite_gradient(name):
    embeddings = tf.Variable([[1.0, 2.0], [1.0, 2.0]])
    with tf.GradientTape() as tape:
        total = tf.reduce_sum(DISTANCES[name].compute_matrix(embeddings))
    assert np.isfinite(tape.gradient(total, embeddings)).all()


def test_contrastive_loss_is_mean_over_balanced_batch():
    pairs = [(d, 1) for d in POSITIVE_DISTANCES] + [(d, 0) for d in NEGATIVE_DISTANCES]
    expected = sum(y * d**2 + (1 - y) * max(1.2 - d, 0) ** 2 for d, y in pairs) / len(pairs)
    assert compute_loss("contrastive", 1.2) == pytest.approx(expected)


def test_energy_loss_matches_the_paper():
    q, pairs = 2.5, [(e, 0) for e in POSITIVE_DISTANCES] + [(e, 1) for e in NEGATIVE_DISTANCES]
    expected = sum((1 - y) * 2 / q * e**2 + y * 2 * q * math.exp(-2.77 * e / q) for e, y in pairs) / len(pairs)
    assert compute_loss("energy", q) == pytest.approx(expected)


def test_triplet_loss_counts_only_negatives_inside_margin():
    assert compute_loss("triplet", 0.25) == pytest.approx((0.05 + 0 + 0.15) / 3, rel=1e-5)


@pytest.mark.parametrize("name", LOSSES)
def test_loss_without_pairs_is_zero(name):
    assert compute_loss(name, 1.0, [], []) == 0
