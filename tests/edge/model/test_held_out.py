import math

import pytest

from siamese_edge.edge.model.held_out import ExemplarScores, HeldOutErrors, count_held_out_errors, is_accepted

EXEMPLAR_SCORES = [
    ExemplarScores("good-below", "good", 1.0, None, 0.0),
    ExemplarScores("good-equal", "good", 2.0, None, 0.0),
    ExemplarScores("good-above", "good", 2.5, None, 0.0),
    ExemplarScores("dent-equal", "dent", 2.0, "dent", 9.0),
    ExemplarScores("dent-above", "dent", 5.0, "chip", 9.0),
    ExemplarScores("chip-above", "chip", 5.0, "unknown", 9.0),
]


def test_errors_are_counted_from_the_held_out_scores():
    assert count_held_out_errors(EXEMPLAR_SCORES, 2.0) == HeldOutErrors(
        good_count=3,
        fault_count=3,
        false_reject_ids=("good-above",),
        escape_ids=("dent-equal",),
        misnamed_ids=("dent-above", "chip-above"),
    )


@pytest.mark.parametrize(("score", "threshold"), [(None, 1.0), (0.0, None), (math.nan, 1.0), (0.0, math.nan)])
def test_missing_or_nan_value_is_never_accepted(score, threshold):
    assert not is_accepted(score, threshold)
