"""Compares each miner with a loop over all triplets."""

import itertools

import numpy as np
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from siamese_edge.train.miners import MINERS, Batch

with_few_examples = settings(max_examples=25)
given_labels_and_seed = given(st.lists(st.integers(0, 2), min_size=1, max_size=7), st.integers(0, 1000))


def mine_triplets(name, distances, labels, margin=0.3):
    batch = Batch(None, tf.constant(labels), None, None)
    positive_pairs, negative_pairs = MINERS[name](tf.constant(distances, tf.float32), batch, margin)
    np.testing.assert_array_equal(positive_pairs[:, 0], negative_pairs[:, 0])
    return sorted((a, p, n) for (a, p), (_, n) in zip(positive_pairs.numpy().tolist(), negative_pairs.numpy().tolist()))


def compute_distances(values):
    return np.abs(np.subtract.outer(values, values))


def list_triplets(labels):
    candidates = itertools.product(range(len(labels)), repeat=3)
    return [(a, p, n) for a, p, n in candidates if a != p and labels[a] == labels[p] != labels[n]]


def test_semi_hard_miner_skips_hard_and_easy_negatives():
    distances = compute_distances([0.0, 0.5, -0.4, -0.6, -0.9])
    assert mine_triplets("semi-hard", distances, [0, 0, 1, 2, 3], margin=0.2) == [(0, 1, 3)]


def test_miner_none_returns_sampled_pairs():
    assert MINERS["none"](None, Batch(None, None, [[0, 1]], [[2, 3]]), 1.0) == ([[0, 1]], [[2, 3]])


@with_few_examples
@given_labels_and_seed
def test_miner_all_returns_every_triplet_once(labels, seed):
    distances = compute_distances(np.random.default_rng(seed).random(len(labels)))
    assert mine_triplets("all", distances, labels) == list_triplets(labels)


@with_few_examples
@given_labels_and_seed
def test_semi_hard_negatives_are_farther_than_positive_and_inside_margin(labels, seed):
    d = compute_distances(np.random.default_rng(seed).random(len(labels)))
    expected = [(a, p, n) for a, p, n in list_triplets(labels) if d[a, p] < d[a, n] < d[a, p] + 0.3]
    assert mine_triplets("semi-hard", d, labels) == expected


@with_few_examples
@given_labels_and_seed
def test_hardest_miner_returns_highest_loss_triplet_per_anchor(labels, seed):
    d = compute_distances(np.random.default_rng(seed).random(len(labels)))
    triplets_by_anchor = itertools.groupby(list_triplets(labels), key=lambda triplet: triplet[0])
    expected = [max(triplets, key=lambda t: d[a, t[1]] - d[a, t[2]]) for a, triplets in triplets_by_anchor]
    assert mine_triplets("hardest", d, labels) == expected
