"""Reads the history, from any thread or process, whether or not the daemon runs."""

import heapq
import sqlite3
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...core.errors import UserError
from ...core.reason_codes import ReasonCode
from ...core.record import Inspection, Record
from ...core.schemas.history import HistoryRowPayload
from ...core.status import Counters
from ...core.types import Float32Array
from ...utils.images import read_image
from .. import migrations
from ..database import Database
from ..database_errors import StationDatabaseError
from .arrays import unpack_anomaly_map, unpack_embedding
from .counters import read_lots
from .images import ResultImageStore
from .names import NameCache
from .result_filter import MAX_SQLITE_INTEGER, ResultFilter, clamp_integer

ALL_RESULTS = ResultFilter()
READ_BATCH_ROWS = 2000

# CROSS JOIN fixes SQLite's join order, so that it scans the smaller table first.
_RESULTS_WITH_IMAGES = "result_images AS i CROSS JOIN results AS r INDEXED BY results_search ON r.id = i.id"
_ALL_RESULTS = "results AS r INDEXED BY results_search LEFT JOIN result_images AS i ON r.id = i.id"


@dataclass(frozen=True)
class HistoryEntry:
    record: Record
    """With the current names of its recipe and faults."""
    image: Path | None
    """The JPEG or PNG file, if one is stored."""

    def to_dict(self) -> HistoryRowPayload:
        return {**self.record.to_dict(), "image": str(self.image) if self.image else None}


class History:
    def __init__(self, database: Database) -> None:
        self._database, self._images, self._names = database, ResultImageStore(database.path.parent), NameCache()

    def list_entries(
        self, result_filter: ResultFilter = ALL_RESULTS, before: int | None = None, limit: int = 50
    ) -> list[HistoryEntry]:
        """Return one page, newest first. For the next page, pass the id of the last entry as `before`."""
        tables, id_column = (_RESULTS_WITH_IMAGES, "i.id") if result_filter.with_image else (_ALL_RESULTS, "r.id")
        with self._read_transaction() as connection:
            names = self._names.get_names(connection)
            condition, values = result_filter.to_sql(names)
            rows = connection.execute(
                f"SELECT json, i.id FROM {tables} WHERE {id_column} < ? AND {condition} "
                f"ORDER BY {id_column} DESC LIMIT ?",
                [MAX_SQLITE_INTEGER if before is None else clamp_integer(before), *values, clamp_integer(limit)],
            ).fetchall()
        return [self._make_entry(names.update_record(Record.from_json(text)), image_id) for text, image_id in rows]

    def iterate_entries(self, result_filter: ResultFilter = ALL_RESULTS) -> Iterator[HistoryEntry]:
        """Yield all matches, newest first. Each page has its own transaction, so a slow reader blocks no checkpoint."""
        before = None
        while entries := self.list_entries(result_filter, before, READ_BATCH_ROWS):
            yield from entries
            before = entries[-1].record.id

    def get_entry(self, result_id: int) -> HistoryEntry | None:
        """Return one entry. If its image is stored, the result includes the anomaly map and the embedding."""
        with self._read_transaction() as connection:
            names = self._names.get_names(connection)
            row = connection.execute(
                "SELECT json, i.id, heat, embedding FROM results LEFT JOIN result_images AS i USING (id) "
                "WHERE results.id = ?",
                (clamp_integer(result_id),),
            ).fetchone()
        if not row:
            return None
        text, image_id, anomaly_map, embedding = row
        record = names.update_record(Record.from_json(text))
        result = replace(record.result, heat=unpack_anomaly_map(anomaly_map), embedding=unpack_embedding(embedding))
        return self._make_entry(replace(record, result=result), image_id)

    def load_inspection(self, result_id: int) -> Inspection:
        """Return a result with its decoded frame, if that is stored. Raise UserError if there is no such result."""
        if not (entry := self.get_entry(result_id)):
            raise UserError(f"There is no result {result_id}. `siamese-edge history` lists them.")
        return Inspection(entry.record, read_image(entry.image) if entry.image else None)

    def find_similar(
        self, embedding: Float32Array, result_filter: ResultFilter = ALL_RESULTS, limit: int = 12
    ) -> list[tuple[float, HistoryEntry]]:
        """Return the stored images nearest to a unit vector of shape (dimensions,), with their cosine similarity.

        Images that another encoder embedded are excluded.
        """
        nearest: list[tuple[float, int]] = []
        with self._read_transaction() as connection:
            condition, values = result_filter.to_sql(self._names.get_names(connection))
            cursor = connection.execute(
                f"SELECT i.id, embedding FROM {_RESULTS_WITH_IMAGES} "
                f"WHERE encoder = (SELECT encoder FROM station) AND length(embedding) = ? AND {condition}",
                [embedding.size * np.dtype(np.float16).itemsize, *values],
            )
            while rows := cursor.fetchmany(READ_BATCH_ROWS):
                result_ids, blobs = zip(*rows)
                vectors = np.frombuffer(b"".join(blobs), np.float16).reshape(len(rows), -1).astype(np.float32)
                nearest = heapq.nlargest(limit, [*nearest, *zip((vectors @ embedding).tolist(), result_ids)])
        return [
            (min(similarity, 1.0), entry) for similarity, result_id in nearest if (entry := self.get_entry(result_id))
        ]

    def list_lots(self, limit: int = 20) -> list[Counters]:
        """Return the counters of the current lot and of those before it, newest first."""
        with self._read_transaction() as connection:
            return read_lots(connection, self._names.get_names(connection), clamp_integer(limit))

    @contextmanager
    def _read_transaction(self) -> Generator[sqlite3.Connection]:
        with self._database.read_transaction() as connection:
            if (version := migrations.read_version(connection)) < migrations.get_latest_version():
                raise StationDatabaseError(
                    f"The history in {self._database.path} cannot be read, because its migration from schema version "
                    f"{version} failed. The log gives the cause.",
                    ReasonCode.MIGRATION_FAILED,
                )
            yield connection

    def _make_entry(self, record: Record, image_id: int | None) -> HistoryEntry:
        return HistoryEntry(record, None if image_id is None else self._images.find_image(image_id))
