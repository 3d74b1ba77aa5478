"""The pacing rules against models of a subscriber and of a link, in simulated time."""

import pytest

from siamese_edge.edge.storage.history.pacing import CongestionWindow, RateLimiter

MOSQUITTO_QUEUE_LIMIT = 1000
STEP_S = 0.1
ROW_BITS = 700 * 8


def simulate_catch_up(backlog_rows, production_per_s, subscriber_per_s):
    """Return the seconds until the backlog is sent, and the longest queue in the broker."""
    limiter, now, queued_rows, max_queued_rows = RateLimiter(), 0.0, 0.0, 0.0
    new_rows = round(production_per_s * STEP_S)
    while backlog_rows > 0 and now < 1000:
        now += STEP_S
        limiter.refill(now, new_rows)
        sent_rows = min(backlog_rows + new_rows, limiter.available_rows)
        limiter.consume(sent_rows)
        backlog_rows += new_rows - sent_rows
        queued_rows = max(0.0, queued_rows + sent_rows - subscriber_per_s * STEP_S)
        max_queued_rows = max(max_queued_rows, queued_rows)
    return now, max_queued_rows


@pytest.mark.parametrize("production_per_s", [0, 30, 140])
def test_backlog_never_overflows_the_broker_queue_of_a_5_ms_subscriber(production_per_s):
    duration_s, max_queued_rows = simulate_catch_up(10_000, production_per_s, subscriber_per_s=200)
    assert max_queued_rows < MOSQUITTO_QUEUE_LIMIT / 2
    assert duration_s < 300


def test_line_faster_than_the_base_rate_still_catches_up():
    duration_s, _ = simulate_catch_up(10_000, production_per_s=1000, subscriber_per_s=5000)
    assert duration_s < 60


@pytest.mark.parametrize("bits_per_s", [250_000, 1_000_000, 10_000_000])
@pytest.mark.parametrize("latency_s", [0.001, 0.2])
def test_window_fills_the_link_without_long_queueing(bits_per_s, latency_s):
    window, queueing_delays_s = CongestionWindow(), []
    for _ in range(300):
        queueing_delays_s.append(window.row_count * ROW_BITS / bits_per_s)
        window.observe_batch(window.row_count, latency_s + queueing_delays_s[-1])
    assert 0.05 < max(queueing_delays_s) < 0.12


@pytest.mark.parametrize(("round_trip_s", "expected_batch_size"), [(0.001, 6), (0.125, 30)])
def test_batch_is_no_larger_than_the_rate_requires(round_trip_s, expected_batch_size):
    window = CongestionWindow()
    for _ in range(100):
        window.observe_batch(window.get_batch_size(120), round_trip_s)
    assert window.get_batch_size(120) == expected_batch_size
