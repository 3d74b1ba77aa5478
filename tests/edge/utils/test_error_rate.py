import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from siamese_edge.edge.utils.error_rate import ErrorRate


def compute_binomial_probability(counts, total, rate):
    return sum(math.comb(total, k) * rate**k * (1 - rate) ** (total - k) for k in counts)


def test_zero_errors_in_twenty_give_upper_bound_of_14_percent():
    assert str(ErrorRate(0, 20)) == "0 of 20, 0.0% (between 0.0% and 13.9%)"


def test_empty_sample_has_no_value_and_widest_bounds():
    rate = ErrorRate(0, 0)
    assert (rate.value, rate.low, rate.high) == (None, 0, 1)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.integers(1, 50), st.integers(1, 200))
def test_tail_probability_at_each_bound_is_5_percent(error_count, correct_count):
    rate = ErrorRate(error_count, error_count + correct_count)
    assert compute_binomial_probability(range(error_count + 1), rate.total, rate.high) == pytest.approx(0.05)
    assert compute_binomial_probability(range(error_count, rate.total + 1), rate.total, rate.low) == pytest.approx(0.05)
