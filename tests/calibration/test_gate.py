import math
from dataclasses import replace

import numpy as np
import pytest

from siamese_edge.calibration.gate import (
    ValidationMetrics,
    compute_pairwise_ranking_errors,
    is_significant_improvement,
    is_within_tolerance,
)
from siamese_edge.edge.station.station import Station

RANKING_ERRORS = np.full((12, 8), 0.1)
BASELINE = ValidationMetrics(
    "r",
    verdict_count=20,
    false_reject_count=1,
    escape_count=1,
    ranking_errors=RANKING_ERRORS,
    classified_count=10,
    misclassified_count=3,
)
BETTER = replace(BASELINE, ranking_errors=RANKING_ERRORS / 2)
WORSE = replace(BASELINE, ranking_errors=RANKING_ERRORS * 2)
BETTER_ON_ONE_FAULT = replace(BASELINE, ranking_errors=RANKING_ERRORS * (np.arange(8) > 0))
FAULTS_ONLY = ValidationMetrics("r", classified_count=12, misclassified_count=2)
GOOD_ONLY = ValidationMetrics("r", verdict_count=8)


@pytest.mark.parametrize(
    ("candidate", "baseline", "expected"),
    [
        ([BETTER], [BASELINE], True),
        ([BASELINE], [BASELINE], False),
        ([replace(BASELINE, ranking_errors=RANKING_ERRORS - 0.001)], [BASELINE], False),
        ([BETTER_ON_ONE_FAULT], [BASELINE], False),
        ([replace(BETTER, false_reject_count=2)], [BASELINE], False),
        ([replace(BETTER, false_reject_count=0, escape_count=2)], [BASELINE], False),
        ([BETTER, BASELINE], [BASELINE, BASELINE], True),
        ([BETTER, WORSE], [BASELINE, BASELINE], False),
        ([replace(FAULTS_ONLY, misclassified_count=1)], [FAULTS_ONLY], True),
        ([FAULTS_ONLY], [FAULTS_ONLY], False),
        ([GOOD_ONLY], [GOOD_ONLY], False),
    ],
)
def test_improvement_requires_one_better_recipe_and_no_worse_one(candidate, baseline, expected):
    assert is_significant_improvement(candidate, baseline) == expected


def test_ranking_error_is_scale_invariant_normal_tail_probability():
    good_scores, fault_scores = np.array([-1.0, 0.0, 1.0]), np.array([2.0])
    expected = pytest.approx(sum(math.erfc(gap / math.sqrt(2)) / 2 for gap in (3, 2, 1)) / 3)
    assert compute_pairwise_ranking_errors(good_scores, fault_scores).mean() == expected
    assert compute_pairwise_ranking_errors(10 * good_scores + 5, 10 * fault_scores + 5).mean() == expected
    assert compute_pairwise_ranking_errors(good_scores, fault_scores[:0]) is None


@pytest.mark.parametrize(
    ("changes", "expected"),
    [({}, True), ({"escape_count": 2}, True), ({"escape_count": 3}, False), ({"misclassified_count": 5}, False)],
)
def test_tolerance_allows_one_added_error_but_not_two(changes, expected):
    assert is_within_tolerance(replace(BASELINE, **changes), BASELINE) == expected


def test_metrics_exclude_training_exemplars(taught_station):
    station = Station.open(taught_station)
    recipe = station.load_recipe()
    report = station.validate_recipe(recipe, station.backend)
    metrics = ValidationMetrics.from_report(report)
    assert (metrics.verdict_count, metrics.classified_count) == (26, 6)
    metrics = ValidationMetrics.from_report(
        report, {exemplar.id for exemplar in recipe.exemplars if not exemplar.is_good}
    )
    assert (metrics.verdict_count, metrics.classified_count, metrics.ranking_errors) == (20, 0, None)
