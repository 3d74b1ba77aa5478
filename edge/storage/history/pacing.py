"""Limits how fast the history backlog is sent, for slow subscribers and for slow links."""

import math
from collections import deque

BASE_ROWS_PER_S = 120
"""Mosquitto queues 1,000 messages for a subscriber and silently drops the rest, and a publisher cannot see that queue.
A subscriber that takes 5 ms per message handles 200 per second."""
MAX_BURST_ROWS = 200
CATCH_UP_FACTOR = 1.25
"""A line that produces results faster than the base rate is forwarded at this multiple of its own rate."""
PRODUCTION_WINDOW_S = 5.0

MAX_QUEUEING_DELAY_S = 0.06
"""The longest time for which one batch may occupy the link. A trigger that shares the link waits behind it."""
MIN_BATCH_INTERVAL_S = 0.05
"""Without `set_tcp_nodelay`, Mosquitto takes 40 ms to acknowledge a batch of any size."""
INITIAL_BATCH_ROWS = 2


class RateLimiter:
    """A token bucket with one token per row. Times are monotonic seconds."""

    def __init__(self) -> None:
        self.rows_per_s: float = BASE_ROWS_PER_S
        self._tokens = float(MAX_BURST_ROWS)
        self._refilled_at: float | None = None
        self._production: deque[tuple[float, int]] = deque()
        """The time and the count of each recent addition to the history."""

    @property
    def available_rows(self) -> int:
        return int(self._tokens)

    def refill(self, now: float, new_row_count: int) -> None:
        """Add the tokens accrued since the last call. `new_row_count` results were stored in that time."""
        self._production.append((now, new_row_count))
        while self._production[0][0] <= now - PRODUCTION_WINDOW_S:
            self._production.popleft()
        production_per_s = sum(count for _, count in self._production) / PRODUCTION_WINDOW_S
        self.rows_per_s = max(BASE_ROWS_PER_S, CATCH_UP_FACTOR * production_per_s)
        if self._refilled_at is not None:
            capacity = MAX_BURST_ROWS * self.rows_per_s / BASE_ROWS_PER_S
            self._tokens = min(self._tokens + self.rows_per_s * (now - self._refilled_at), capacity)
        self._refilled_at = now

    def consume(self, row_count: int) -> None:
        self._tokens -= row_count


class CongestionWindow:
    """The number of rows that may be unacknowledged at once: additive increase, multiplicative decrease on delay."""

    def __init__(self) -> None:
        self.row_count = INITIAL_BATCH_ROWS
        self._min_round_trip_s = math.inf

    def get_batch_size(self, rows_per_s: float) -> int:
        """Return the smallest number of rows per batch that sustains `rows_per_s`, within the window."""
        interval_s = max(MIN_BATCH_INTERVAL_S, 2 * self._min_round_trip_s)
        return math.ceil(min(self.row_count, rows_per_s * interval_s))

    def observe_batch(self, row_count: int, round_trip_s: float) -> None:
        """Adapt to the time from sending a batch of `row_count` rows to its last acknowledgement."""
        self._min_round_trip_s = min(self._min_round_trip_s, round_trip_s)
        if round_trip_s - self._min_round_trip_s > MAX_QUEUEING_DELAY_S:
            self.row_count = max(1, row_count // 2)
        elif row_count == self.row_count:
            self.row_count += 1
