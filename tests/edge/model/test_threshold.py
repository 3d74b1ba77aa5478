import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from siamese_edge.edge.model.threshold import select_budget_threshold, select_threshold

score_lists = st.lists(st.floats(-3, 40), max_size=20)


@given(score_lists.filter(len), score_lists, st.floats(0.01, 100), st.floats(0.01, 100))
def test_higher_escape_cost_never_raises_the_threshold(good_scores, fault_scores, first_cost, second_cost):
    lenient, strict = (
        select_threshold(good_scores, fault_scores, fault_scores, cost) for cost in sorted([first_cost, second_cost])
    )
    assert strict <= lenient


@given(score_lists.filter(len), score_lists, st.floats(1.2, 40))
def test_threshold_stays_below_a_separable_training_score(good_scores, fault_scores, training_score):
    assert select_threshold(good_scores, fault_scores, [training_score], 0.01) < training_score


def test_threshold_lies_between_the_classes_and_moves_with_the_escape_cost():
    good_scores, fault_scores = np.linspace(-1.5, 1.5, 20).tolist(), np.linspace(4, 12, 10).tolist()
    strict, balanced, lenient = (
        select_threshold(good_scores, fault_scores, fault_scores, cost) for cost in (20, 1, 0.05)
    )
    assert strict < balanced < lenient and 1.5 < balanced < 4


def test_threshold_rises_where_the_faults_lie_far_from_the_good_parts():
    good_scores = np.linspace(-1.5, 1.5, 20).tolist()
    near, far = (select_threshold(good_scores, [score] * 10, [score] * 10, 1) for score in (6, 40))
    assert near < 3 and 4 < far < 5


@given(score_lists.filter(len), st.floats(1e-4, 0.5), st.floats(1e-4, 0.5))
def test_smaller_false_reject_budget_never_lowers_the_threshold(good_scores, first_rate, second_rate):
    lenient, strict = (select_budget_threshold(good_scores, rate) for rate in sorted([first_rate, second_rate]))
    assert strict <= lenient


def test_budget_threshold_follows_many_good_scores_and_exceeds_few():
    good_scores = np.random.default_rng(0).gumbel(size=20_000)
    threshold = select_budget_threshold(good_scores.tolist(), 0.01)
    assert 0.008 < (good_scores > threshold).mean() < 0.011
    assert select_budget_threshold(np.linspace(-1.5, 1.5, 20).tolist(), 0.01) > 4


def test_one_faint_fault_does_not_pull_the_threshold_into_the_good_scores():
    good_scores, fault_scores = [-0.4] * 17 + [2.1, 2.4, 2.8], [1.1, 3.4, 9, 13, 14]
    assert select_threshold(good_scores, fault_scores, [5] * 5, 1) >= 1.3
