import numpy as np
import pytest

from siamese_edge.train.data.dataset import ImageSet, Split
from siamese_edge.train.distances import DISTANCES
from siamese_edge.train.evaluation import evaluate_encoder
from siamese_edge.train.metrics import (
    EvaluationPairs,
    PairDistances,
    compute_majority_labels,
    find_neighbors_in_other_groups,
)

PAIR_DISTANCES = PairDistances(np.float32([1, 2, 3, 6]), np.float32([4, 5, 7, 8]))


def make_dataset(values, labels, first_group_id=0):
    """Return a dataset whose images are one-dimensional embeddings."""
    group_ids = first_group_id + np.arange(len(labels))
    return ImageSet(np.float32(values)[:, None], np.array(labels), group_ids, tuple("abcdef"))


def test_rates_at_threshold():
    rates = PAIR_DISTANCES.compute_rates(5.0)
    assert (rates.false_accept_rate, rates.false_reject_rate, rates.accuracy) == (0.5, 0.25, 5 / 8)
    assert (rates.precision, rates.recall, rates.f1) == pytest.approx((3 / 5, 3 / 4, 2 / 3))


def test_equal_error_rate_and_best_threshold():
    assert PAIR_DISTANCES.equal_error_rate == 0.25
    assert PAIR_DISTANCES.best_threshold == 3.5


@pytest.mark.parametrize(("max_rate", "expected"), [(0.0, 0), (0.25, 0.25), (0.49, 0.25), (0.5, 0.5)])
def test_threshold_never_exceeds_max_false_accept_rate(max_rate, expected):
    assert PAIR_DISTANCES.compute_rates(PAIR_DISTANCES.find_threshold(max_rate)).false_accept_rate == expected


def test_small_set_uses_all_pairs():
    labels = np.repeat(np.arange(5), 10)
    pairs = EvaluationPairs.sample(make_dataset(labels, labels), reference=make_dataset([0], [0], 50))
    assert (len(pairs.positive_pairs), len(pairs.negative_pairs)) == (5 * 45, 10 * 100)


def test_neighbors_exclude_own_group():
    neighbors = find_neighbors_in_other_groups(np.float32([[0], [0.1], [5], [9]]), np.array([7, 7, 8, 9]), "l1", 1)
    assert neighbors.ravel().tolist() == [2, 2, 3, 2]


def test_tied_vote_goes_to_nearest_neighbor():
    assert compute_majority_labels(np.array([[1, 2, 2], [3, 1, 2]])).tolist() == [2, 3]


def test_threshold_comes_from_validation_set_even_if_test_set_has_a_better_one():
    train, validation = make_dataset([0, 1, 9, 10], [0, 0, 1, 1]), make_dataset([0, 1, 4, 5], [2, 2, 3, 3], 4)
    test = make_dataset([0, 10, 100, 110], [4, 4, 5, 5], 8)
    metrics = evaluate_encoder(lambda images: images, Split(train, validation, test), DISTANCES["l1"]).to_payload()
    assert (metrics["threshold"], metrics["pair_accuracy"], metrics["eer"], metrics["top1"]) == (2, 50, 0, 100)
    assert metrics["clustering"]["clusters"] == 4
