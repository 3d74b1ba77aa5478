import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from siamese_edge.edge.model.projection_head import MARGIN
from siamese_edge.edge.model.scoring import ScoreNormalizer
from siamese_edge.edge.model.threshold import ONE_CLASS_THRESHOLD

# Of one or two scorers.
top_k_means = arrays(
    np.float32, st.tuples(st.integers(1, 20), st.sampled_from([3, 6])), elements=st.floats(0.125, 100, width=32)
)


@given(top_k_means, st.integers(0, 5), st.floats(0, 100))
def test_larger_distance_never_lowers_the_score(good_means, column, increment):
    normalizer, column_count = ScoreNormalizer.fit(good_means), good_means.shape[1]
    increased = good_means[0] + increment * np.eye(column_count)[column % column_count]
    assert normalizer.compute_score(increased) >= normalizer.compute_score(good_means[0].astype(float))


@given(top_k_means)
def test_zero_head_distance_cannot_hide_a_large_neighbor_distance(good_means):
    assert ScoreNormalizer.fit(good_means).compute_score(1e4 * np.eye(good_means.shape[1])[-3]) > 10


def test_head_distance_far_below_the_margin_passes_although_the_exemplars_are_lower():
    good_means = np.random.default_rng(0).normal([80, 0.1, 0.7], [3, 0.02, 0.05], (20, 3)).astype(np.float32)
    normalizer = ScoreNormalizer.fit(good_means)
    low_score, margin_score = (normalizer.compute_score(np.array([80, distance, 0.7])) for distance in (0.35, MARGIN))
    assert low_score < ONE_CLASS_THRESHOLD < margin_score


def test_identical_good_exemplars_still_reject_a_different_part():
    assert ScoreNormalizer.fit(np.zeros((3, 3), np.float32)).compute_score(np.array([10.0, 0, 0])) > 10


def test_one_faulty_part_taught_as_good_does_not_hide_a_smaller_fault():
    good_means = np.random.default_rng(0).normal([80, 0, 0.7], [3, 0, 0.05], (20, 3)).astype(np.float32)
    good_means[0] = 800, 0, 7
    assert ScoreNormalizer.fit(good_means).compute_score(np.array([120, 0, 1.05])) > ONE_CLASS_THRESHOLD
