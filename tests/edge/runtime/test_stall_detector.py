import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from siamese_edge.edge.runtime.stall_detector import DRAIN_S, TICK_INTERVAL_S, StallDetector, compute_stall_limit_s


@given(gaps_s=st.lists(st.floats(0.001, 2), min_size=1, max_size=20), tick_precedes_trigger=st.booleans())
def test_max_delay_covers_the_last_gap_in_either_order_of_tick_and_trigger(gaps_s, tick_precedes_trigger):
    now = 0.0
    detector = StallDetector(lambda: now)
    for gap_s in gaps_s:
        detector.record_tick()
        now += gap_s
    if tick_precedes_trigger:
        detector.record_tick()
    assert detector.get_max_delay_s() >= gaps_s[-1] - 1e-9


def test_stall_expires_after_drain_time():
    now = 0.0
    detector = StallDetector(lambda: now)
    detector.record_tick()
    now, delays_s = 0.45, []
    for _ in range(round(DRAIN_S / TICK_INTERVAL_S) + 2):
        detector.record_tick()
        delays_s.append(detector.get_max_delay_s())
        now += TICK_INTERVAL_S
    assert delays_s[:-2] == [0.45] * (len(delays_s) - 2)
    assert delays_s[-1] == pytest.approx(TICK_INTERVAL_S)


@pytest.mark.parametrize(
    ("frame_tolerance_s", "stall_ms", "expected_s"), [(0.25, 500, 0.25), (0.25, 10, 0.06), (math.inf, 500, 0.55)]
)
def test_stall_ms_can_only_lower_the_limit(frame_tolerance_s, stall_ms, expected_s):
    assert compute_stall_limit_s(frame_tolerance_s, stall_ms) == pytest.approx(expected_s)
