"""Detects triggers that a PLC's MQTT client queued while it was offline."""

import math

from ...runtime.stall_detector import DRAIN_S

MAX_BURST_GAP_S = 0.02
"""A client empties its queue at the rate of its round trips or scans, which is faster than parts arrive."""


class BacklogDetector:
    """A client keeps QoS 1 and 2 messages during an outage and sends them in one burst when it has reconnected.

    The station cannot know when that is, nor whether an outage preceded its own first connection. So the first burst
    after every connection counts as a backlog: all such triggers for `DRAIN_S`, and then until a gap in the burst.
    """

    def __init__(self) -> None:
        self._backlog_ends_at = math.inf
        """Monotonic time. Infinite until the first QoS 1 or 2 trigger of this connection."""

    def check_trigger(self, qos: int, now: float) -> bool:
        """Record a trigger that arrived at the monotonic time `now`. Return True if it may have been queued."""
        if qos == 0 or now >= self._backlog_ends_at:
            return False
        self._backlog_ends_at = max(min(self._backlog_ends_at, now + DRAIN_S), now + MAX_BURST_GAP_S)
        return True
