"""Passes the stored results to a channel, in order. The backlog is on disk, so an outage costs no memory."""

import logging
import math
import sqlite3
import threading
import time
from collections import deque
from contextlib import suppress

from ...core.history_channel import HistoryChannel
from ..database import Database
from .outbox import HistoryOutbox
from .pacing import CongestionWindow, RateLimiter

logger = logging.getLogger(__name__)

RESUBSCRIBE_DELAY_S = 3.0
"""After a broker restart, subscribers need time to subscribe again."""
ACKNOWLEDGE_TIMEOUT_S = 5.0
REDELIVERY_WINDOW_S = 1.0
"""Rows acknowledged this soon before a connection ended are sent again: the broker may not have delivered them."""
MAX_SEND_TIME_S = 1.0
"""On a slow link, sending pauses after this time so that the position is saved and the daemon can stop."""
SAVE_INTERVAL_S = 1.0
FINISH_TIMEOUT_S = 5.0
FINISH_POLL_INTERVAL_S = 0.05


class Forwarder:
    """Thread-safe. Delivery is at least once, at the rate that `pacing` allows."""

    def __init__(self, database: Database, channel: HistoryChannel) -> None:
        self._outbox, self._channel = HistoryOutbox(database), channel
        self._rate_limiter, self._window = RateLimiter(), CongestionWindow()
        self._position: int | None = None
        """The id of the last acknowledged result. None until it has been read from the database."""
        self._saved_position, self._saved_at = 0, -math.inf
        self._newest_id: int | None = None
        self._connected_at: float | None = None
        self._recent_batches: deque[tuple[float, int]] = deque()
        """For each batch in the redelivery window: when it was acknowledged, and the position before it."""
        self._lock = threading.Lock()

    def forward(self) -> None:
        """Send the rows that the rate limit allows now. Call it several times per second."""
        with self._lock:
            self._update_state()
            if self._connected_at is not None and time.monotonic() - self._connected_at >= RESUBSCRIBE_DELAY_S:
                self._send_available_rows()
            if time.monotonic() - self._saved_at >= SAVE_INTERVAL_S:
                self._save_position()

    def finish(self) -> None:
        """Send the backlog for up to FINISH_TIMEOUT_S. The next start sends the rest."""
        deadline = time.monotonic() + FINISH_TIMEOUT_S
        with self._lock, suppress(sqlite3.Error):  # the recorder reports a damaged history
            while self._update_state() and self._connected_at is not None and time.monotonic() < deadline:
                self._send_available_rows()
                threading.Event().wait(FINISH_POLL_INTERVAL_S)  # `time.sleep` fails under libfaketime
            self._save_position()
            if backlog_count := self._outbox.count_new_results(self._position)[0]:
                logger.info("Results to send on the history topic after the next start: %d.", backlog_count)

    def rewind(self, after_id: int) -> None:
        """Send all results after `after_id` again."""
        with self._lock:
            self._position = min(self._get_position(), after_id)

    def _get_position(self) -> int:
        if self._position is None:
            self._position = self._saved_position = self._outbox.read_position()
        return self._position

    def _update_state(self) -> bool:
        """Follow the connection and the newly stored results. Return whether there is a backlog."""
        now, position, connected_at = time.monotonic(), self._get_position(), self._channel.connected_at
        if connected_at != self._connected_at:
            position = self._position = min([position, *(start for _, start in self._recent_batches)])
            self._connected_at, self._window = connected_at, CongestionWindow()
            self._recent_batches.clear()
        while self._recent_batches and now - self._recent_batches[0][0] > REDELIVERY_WINDOW_S:
            self._recent_batches.popleft()
        new_row_count, self._newest_id = self._outbox.count_new_results(self._newest_id)
        self._rate_limiter.refill(now, new_row_count)
        return position < self._newest_id

    def _send_available_rows(self) -> None:
        rows = self._outbox.read_payloads(self._get_position(), self._rate_limiter.available_rows)
        deadline = time.monotonic() + MAX_SEND_TIME_S
        while rows and time.monotonic() < deadline:
            batch_size = self._window.get_batch_size(self._rate_limiter.rows_per_s)
            batch, rows = rows[:batch_size], rows[batch_size:]
            if not self._send_batch(batch):
                return

    def _send_batch(self, batch: list[tuple[int, str]]) -> bool:
        """Return whether the broker acknowledged all rows on the current connection."""
        sent_at = time.monotonic()
        self._rate_limiter.consume(len(batch))
        is_sent = all(self._channel.publish(payload) for _, payload in batch)
        is_acknowledged = is_sent and self._channel.flush(ACKNOWLEDGE_TIMEOUT_S)
        if not is_acknowledged or self._channel.connected_at != self._connected_at:
            self._window = CongestionWindow()
            return False
        now = time.monotonic()
        self._window.observe_batch(len(batch), now - sent_at)
        self._recent_batches.append((now, self._get_position()))
        self._position = batch[-1][0]
        return True

    def _save_position(self) -> None:
        # If this fails, as on a full disk, some results are sent twice after a restart, and none is lost.
        if (position := self._get_position()) != self._saved_position:
            self._saved_at = time.monotonic()
            with suppress(sqlite3.Error):
                self._outbox.save_position(position)
                self._saved_position = position
