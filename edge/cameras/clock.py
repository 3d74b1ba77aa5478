"""Estimates when a frame was captured, as opposed to when it was read.

Frames are buffered in the camera, the network and the decoder. The smallest observed offset between read time and
camera timestamp belongs to a frame that was not buffered, and it maps every other timestamp to the local clock.
"""

import math
import statistics
from collections import deque

_MAX_DRIFT = 0.002
"""By what fraction the camera's clock may run slower than the local one. 29.97 fps stamped as 30 fps is 0.001."""
_SYNC_WINDOW_S = 0.5
_MAX_JITTER_S = 0.04


class FrameClock:
    def __init__(self) -> None:
        self._intervals_s: deque[float] = deque(maxlen=31)
        self._reset()

    @property
    def period_s(self) -> float:
        """The median of the recent frame intervals, or 0 before the second frame."""
        return statistics.median(self._intervals_s) if self._intervals_s else 0.0

    @property
    def has_timestamps(self) -> bool:
        return math.isfinite(self._timestamp_s)

    def estimate_capture_time(self, timestamp_s: float | None, read_at: float) -> float | None:
        """Return the local time at which the frame would have been read without buffering.

        `timestamp_s` is on the camera's clock. The result is None if it equals the previous one. Until
        `is_synchronized` the result may be too late, because a stream starts with a backlog of unknown age.
        """
        if timestamp_s is None:
            return self._estimate_from_frame_interval(read_at)
        if timestamp_s == self._timestamp_s:
            return None
        if timestamp_s < self._timestamp_s:
            self._reset()
        if self.has_timestamps:
            self._intervals_s.append(timestamp_s - self._timestamp_s)
            self._min_offset_s += _MAX_DRIFT * (read_at - self._read_at)
        offset_s = read_at - timestamp_s
        if offset_s < self._min_offset_s - 2 * _MAX_JITTER_S:
            self.is_synchronized = False
            self._sync_samples.clear()
        self._min_offset_s = min(self._min_offset_s, offset_s)
        self._timestamp_s, self._read_at = timestamp_s, read_at
        if not self.is_synchronized:
            self._update_synchronization(timestamp_s, offset_s)
        return timestamp_s + self._min_offset_s

    def _update_synchronization(self, timestamp_s: float, offset_s: float) -> None:
        """The backlog is drained once the median offset in `_SYNC_WINDOW_S` is close to the minimum offset."""
        self._sync_samples.append((timestamp_s, offset_s))
        if timestamp_s - self._sync_samples[0][0] >= _SYNC_WINDOW_S and len(self._sync_samples) > 2:
            median_offset_s = statistics.median(offset for _, offset in self._sync_samples)
            self.is_synchronized = median_offset_s < self._min_offset_s + _MAX_JITTER_S
            self._sync_samples.popleft()

    def _estimate_from_frame_interval(self, read_at: float) -> float:
        """Without timestamps, a frame after a pause or in a burst may be as old as the last regularly spaced one."""
        if math.isfinite(self._read_at):
            interval_s = read_at - self._read_at
            is_regular = self.period_s / 2 < interval_s < self.period_s * 2
            self._regular_interval_count = self._regular_interval_count + 1 if is_regular else 0
            # The short intervals of a burst must not lower `period_s`.
            if not self.is_synchronized or interval_s > self.period_s / 2:
                self._intervals_s.append(interval_s)
        else:
            self._first_read_at = self._last_regular_read_at = read_at
        self._read_at = read_at
        if self._regular_interval_count >= 2:
            self._last_regular_read_at = read_at
            self.is_synchronized = self.is_synchronized or read_at - self._first_read_at > 2 * _SYNC_WINDOW_S
        return self._last_regular_read_at

    def _reset(self) -> None:
        self.is_synchronized = False
        self._min_offset_s = math.inf
        self._sync_samples: deque[tuple[float, float]] = deque()
        """(timestamp, offset) of the recent frames, in seconds."""
        self._timestamp_s = self._read_at = self._first_read_at = self._last_regular_read_at = -math.inf
        self._regular_interval_count = 0
