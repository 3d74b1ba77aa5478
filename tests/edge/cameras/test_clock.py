import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from siamese_edge.edge.cameras.clock import FrameClock

PERIOD_S = 0.04


def simulate_stream(delays_s, has_timestamps=True, drift=0.0, decode_s=0.002):
    """Return (true capture time, estimate) for each frame read while the clock is synchronized."""
    clock, read_at, estimates = FrameClock(), 0.0, []
    for index, delay_s in enumerate(delays_s):
        captured_at = 100 + index * PERIOD_S
        read_at = max(read_at + decode_s, captured_at + delay_s)
        estimate = clock.estimate_capture_time(index * PERIOD_S * (1 - drift) if has_timestamps else None, read_at)
        if clock.is_synchronized:
            estimates.append((captured_at, estimate))
    return estimates


@settings(max_examples=60, derandomize=True)
@given(
    backlog_s=st.floats(0, 3),
    decode_s=st.floats(0.001, 0.025),
    stalls_s=st.dictionaries(st.integers(250, 350), st.floats(0, 2), max_size=5),
)
def test_buffered_frame_keeps_its_capture_time(backlog_s, decode_s, stalls_s):
    estimates = simulate_stream([backlog_s] + [stalls_s.get(index, 0) for index in range(400)], decode_s=decode_s)
    assert estimates
    assert all(estimate - captured_at < PERIOD_S for captured_at, estimate in estimates)


@pytest.mark.parametrize("stall_s", [0.1, 0.5, 1.4])
def test_buffered_frame_is_not_estimated_too_late_without_timestamps(stall_s):
    estimates = simulate_stream([0.5] + [0] * 80 + [stall_s] + [0] * 80, has_timestamps=False)
    assert all(estimate - captured_at < PERIOD_S for captured_at, estimate in estimates)
    assert estimates[-1][1] == pytest.approx(estimates[-1][0])


def test_camera_clock_drift_does_not_accumulate():
    captured_at, estimate = simulate_stream([0] * 20_000, drift=0.001)[-1]
    assert estimate == pytest.approx(captured_at, abs=0.001)


@pytest.mark.parametrize("jump_s", [-50, 50])
def test_repeated_timestamp_is_rejected_and_a_jump_ends_synchronization(jump_s):
    clock = FrameClock()
    for index in range(30):
        clock.estimate_capture_time(100 + index * PERIOD_S, index * PERIOD_S)
    assert clock.is_synchronized
    assert clock.estimate_capture_time(100 + 29 * PERIOD_S, 30 * PERIOD_S) is None
    clock.estimate_capture_time(100 + jump_s, 31 * PERIOD_S)
    assert not clock.is_synchronized
