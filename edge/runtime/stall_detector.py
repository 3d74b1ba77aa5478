"""Bounds how long a trigger may have waited before the station received it.

A trigger carries no timestamp. One that waited in a socket or a broker would be matched to a frame of a later part.
"""

import threading
import time
from collections import deque
from collections.abc import Callable

TICK_INTERVAL_S = 0.05
DRAIN_S = 0.5
"""Time for the triggers that a stall held back to arrive after the stall has ended."""


class StallDetector:
    """Measures the gaps between ticks that are due every `TICK_INTERVAL_S`. Thread-safe.

    A tick proves that a path is responsive: a timer thread for the process, a ping response for a broker.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._last_tick_at: float | None = None
        self._recent_gaps: deque[tuple[float, float]] = deque()
        """The end time and the duration of each gap that ended within the last `DRAIN_S`."""
        self._lock = threading.Lock()

    def record_tick(self) -> None:
        with self._lock:
            now = self._clock()
            if self._last_tick_at is not None:
                self._recent_gaps.append((now, now - self._last_tick_at))
            self._last_tick_at = now
            self._drop_expired_gaps(now)

    def get_max_delay_s(self) -> float:
        """Return the longest gap that is in progress or ended within the last `DRAIN_S`. 0 before the first tick."""
        with self._lock:
            if self._last_tick_at is None:
                return 0.0
            now = self._clock()
            self._drop_expired_gaps(now)
            return max([now - self._last_tick_at, *(duration_s for _, duration_s in self._recent_gaps)])

    def _drop_expired_gaps(self, now: float) -> None:
        while self._recent_gaps and now - self._recent_gaps[0][0] >= DRAIN_S:
            self._recent_gaps.popleft()


def compute_stall_limit_s(frame_tolerance_s: float, stall_ms: float) -> float:
    """Return the longest gap between ticks after which a trigger is still inspected.

    After a gap longer than `frame_tolerance_s` the camera may show another part. The setting `stall_ms`, which does
    not count the regular interval between two ticks, can only lower the limit.
    """
    return min(frame_tolerance_s, stall_ms / 1000 + TICK_INTERVAL_S)
