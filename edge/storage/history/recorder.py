"""Writes results to the history. The inspection loop only queues them, so it never waits for the disk."""

import logging
import sqlite3
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, replace

from ...config.monitoring import HistorySettings
from ...core.errors import UserError
from ...core.failure import Failure
from ...core.reason_codes import ReasonCode
from ...core.record import Inspection, Record
from ...core.status import Counters
from ..database import Database
from .arrays import pack_anomaly_map, pack_embedding
from .counters import CountKey, VerdictCounts, add_counts, read_lots, start_lot, store_counts
from .image_queue import ImageQueue
from .images import ResultImageStore
from .names import NameCache
from .retention import RetentionPolicy
from .sampling import ImageSampler

logger = logging.getLogger(__name__)

MAX_PENDING_RECORDS = 10_000
MAX_BATCH_RECORDS = 500
"""Bounds the work that each retry repeats while the database cannot be written."""
WRITE_TIMEOUT_S = 1.0
CLOSE_TIMEOUT_S = 10.0


@dataclass
class _PendingRecord:
    record: Record
    encoder_id: str
    image_bytes: int = 0
    """The size of its image file, once that is written."""


class Recorder:
    """One thread calls `add`. Any thread may call the other methods.

    A full disk or a locked or damaged database raises only in `close` and `reset_counters`. Until then the results
    wait in memory, and `poll_failure` reports the cause.
    """

    def __init__(self, database: Database, settings: HistorySettings) -> None:
        image_store = ResultImageStore(database.path.parent)
        self._database, self._names = database, NameCache()
        self._sampler, self._image_queue = ImageSampler(settings.sample_every), ImageQueue(image_store)
        self._retention, self._needs_pruning = RetentionPolicy(image_store, settings.budget_mb), True
        self._pending: list[_PendingRecord] = []
        self._stored_counters, self._pending_counts = Counters(), VerdictCounts()
        self._lost_count = self._reported_lost_count = 0
        self._write_error: str | None = None
        self._state_lock, self._flush_lock = threading.Lock(), threading.RLock()
        # An id that was published but never stored must not be reused after a crash, so ids start from the clock.
        self.first_id: int = max(self._read_last_id() + 1, int(time.time() * 1000))
        with suppress(sqlite3.Error):  # the first flush reports it
            self._reload_counters()

    @property
    def counters(self) -> Counters:
        """The counters of the current lot, including results that are not stored yet."""
        with self._state_lock:
            return add_counts(self._stored_counters, self._pending_counts)

    def add(self, inspection: Inspection, encoder_id: str) -> None:
        """Count a result and queue it for the next flush. Ids must increase from call to call."""
        record, image = inspection.record, inspection.image
        is_queue_full = len(self._pending) >= MAX_PENDING_RECORDS
        if image is not None and not is_queue_full and self._sampler.should_store_image(record):
            self._image_queue.add_image(record.id, image)
        else:
            record = _drop_arrays(record)
        with self._state_lock:
            self._pending_counts[CountKey.from_record(record)] += 1
            if is_queue_full:
                self._lost_count += 1
            else:
                self._pending.append(_PendingRecord(record, encoder_id))

    def flush(self, timeout_s: float = WRITE_TIMEOUT_S) -> None:
        """Store the queued results and enforce the disk budget. `timeout_s` limits each wait for the write lock."""
        with self._flush_lock:
            with self._state_lock:
                pending, counts = list(self._pending), self._pending_counts.copy()
            try:
                self._write_images(pending)
                while pending or counts:
                    self._store_batch(pending[:MAX_BATCH_RECORDS], counts, timeout_s)
                    pending, counts = pending[MAX_BATCH_RECORDS:], VerdictCounts()
                self._prune(timeout_s)  # before any read, because a write reports why a migration failed
                self._reload_counters()
                self._write_error = None
            except (sqlite3.Error, OSError) as error:
                self._write_error = str(error)

    def poll_failure(self) -> Failure | None:
        """Return the most severe present failure of the history. A loss whose cause has ended is returned once."""
        with self._state_lock:
            write_error, pending_count, lost_count = self._write_error, len(self._pending), self._lost_count
            has_new_loss, self._reported_lost_count = lost_count > self._reported_lost_count, lost_count
        if write_error:
            is_losing = pending_count >= MAX_PENDING_RECORDS and lost_count
            return Failure(
                ReasonCode.HISTORY_RESULTS_LOST if is_losing else ReasonCode.HISTORY_WRITE_FAILED,
                f"The history cannot be written. Results waiting in memory: {pending_count} of at most "
                f"{MAX_PENDING_RECORDS}. Lost since the start: {lost_count}. {write_error}",
            )
        if has_new_loss:
            return Failure(
                ReasonCode.HISTORY_RESULTS_LOST,
                f"{lost_count} results were counted but could not be stored in {self._database.path}, because "
                f"{MAX_PENDING_RECORDS} were already waiting. Check the disk.",
            )
        return self._image_queue.poll_failure()

    def reset_counters(self, lot: str, actor: str) -> None:
        """Store the queued results in the current lot, and start a new one."""
        with self._flush_lock:
            self.flush()
            start_lot(self._database, lot, actor)
            self.flush()

    def close(self) -> None:
        """Store the queued results. Raise UserError if any result since the start is missing from the history."""
        self.flush(CLOSE_TIMEOUT_S if self._pending else WRITE_TIMEOUT_S)
        if image_failure := self._image_queue.poll_failure():
            logger.warning("%s", image_failure.message)
        if lost_count := self._lost_count + len(self._pending):
            cause = self._write_error or f"More than {MAX_PENDING_RECORDS} had to wait for {self._database.path}."
            raise UserError(
                f"{lost_count} result{'s' * (lost_count > 1)} could not be stored in the history. {cause}",
                ReasonCode.HISTORY_RESULTS_LOST,
            )

    def _read_last_id(self) -> int:
        last_id = 0
        for table in ("results", "forwarded"):
            with suppress(sqlite3.Error), self._database.read_transaction() as connection:
                last_id = max(last_id, connection.execute(f"SELECT max(id) FROM {table}").fetchone()[0] or 0)
        return last_id

    def _write_images(self, pending: list[_PendingRecord]) -> None:
        file_sizes = self._image_queue.write_images(pending[-1].record.id if pending else -1)
        for entry in pending:
            entry.image_bytes = file_sizes.get(entry.record.id, entry.image_bytes)
            if not entry.image_bytes and entry.record.result.heat is not None:
                entry.record = _drop_arrays(entry.record)

    def _store_batch(self, batch: list[_PendingRecord], counts: VerdictCounts, timeout_s: float) -> None:
        with self._database.write_transaction(timeout_s) as connection:
            lot_id = store_counts(connection, counts)
            for entry in batch:
                _insert_result(connection, entry, lot_id)
        self._retention.add_image_bytes(sum(entry.image_bytes for entry in batch))
        self._needs_pruning = True
        with self._state_lock:
            del self._pending[: len(batch)]
            self._stored_counters = add_counts(self._stored_counters, counts)
            self._pending_counts -= counts

    def _reload_counters(self) -> None:
        """Another process may have started a lot or renamed a fault."""
        with self._database.read_transaction() as connection:
            self._stored_counters = read_lots(connection, self._names.get_names(connection))[0]

    def _prune(self, timeout_s: float) -> None:
        if not self._needs_pruning:
            return
        try:
            with self._database.write_transaction(timeout_s) as connection:
                has_deleted = self._retention.prune(connection)
        except (sqlite3.Error, OSError):
            self._retention.invalidate()
            raise
        self._needs_pruning = has_deleted


def _drop_arrays(record: Record) -> Record:
    """The anomaly map and the embedding are stored only with an image, so free their memory."""
    return replace(record, result=replace(record.result, heat=None, embedding=None))


def _insert_result(connection: sqlite3.Connection, entry: _PendingRecord, lot_id: int) -> None:
    record, result = entry.record, entry.record.result
    connection.execute(
        "INSERT INTO results (id, captured, verdict, fault, recipe, mode, trigger_id, lot, json) "
        "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (record.id, record.captured, result.verdict, result.fault, result.recipe, record.mode, result.trigger, lot_id,
         record.to_json()),
    )  # fmt: skip
    if entry.image_bytes:
        embedding, anomaly_map = pack_embedding(result.embedding), pack_anomaly_map(result.heat)
        connection.execute(
            "INSERT INTO result_images (id, bytes, encoder, embedding, heat) VALUES (?, ?, ?, ?, ?)",
            (record.id, entry.image_bytes, entry.encoder_id, embedding, anomaly_map),
        )
