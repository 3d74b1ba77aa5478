"""Keeps the history within its disk budget. It deletes only results and their images, never exemplars."""

import sqlite3

from .images import ResultImageStore

MAX_DATABASE_FRACTION = 0.5
"""The fraction of the budget that the database may use. Images get whatever it leaves."""
ESTIMATED_ROW_BYTES = 1000
MAX_FREE_PAGES = 500
MAX_DELETIONS_PER_CALL = 2000
"""Bounds the time for which the write lock is held, because teaching waits for it."""


class RetentionPolicy:
    def __init__(self, images: ResultImageStore, budget_mb: int) -> None:
        self._images, self._budget_bytes = images, budget_mb * 10**6
        self._image_bytes: int | None = None
        """The total size of the stored images. None until it has been read from the database."""

    def add_image_bytes(self, byte_count: int) -> None:
        """Account for images whose rows have been committed."""
        if self._image_bytes is not None:
            self._image_bytes += byte_count

    def invalidate(self) -> None:
        """Discard the cached total, after a transaction that called `prune` was rolled back."""
        self._image_bytes = None

    def prune(self, connection: sqlite3.Connection) -> bool:
        """Delete the oldest results and images that exceed the budget. Return whether anything was deleted."""
        if self._image_bytes is None:
            self._image_bytes = int(_query_value(connection, "SELECT total(bytes) FROM result_images"))
        free_page_count = _query_value(connection, "PRAGMA freelist_count")
        used_page_count = _query_value(connection, "PRAGMA page_count") - free_page_count
        database_bytes = used_page_count * _query_value(connection, "PRAGMA page_size")
        if (excess_bytes := int(database_bytes - MAX_DATABASE_FRACTION * self._budget_bytes)) > 0:
            connection.execute(
                "DELETE FROM results WHERE id IN (SELECT id FROM results ORDER BY id LIMIT ?)",
                (min(excess_bytes // ESTIMATED_ROW_BYTES + 1, MAX_DELETIONS_PER_CALL),),
            )
        if needs_vacuum := free_page_count > MAX_FREE_PAGES:
            for _ in range(MAX_FREE_PAGES):  # some Python versions step this pragma only once per call
                connection.execute("PRAGMA incremental_vacuum(1)").fetchall()
        self._image_bytes -= self._prune_images(connection, database_bytes + self._image_bytes - self._budget_bytes)
        return needs_vacuum or connection.total_changes > 0

    def _prune_images(self, connection: sqlite3.Connection, excess_bytes: int) -> int:
        """Delete images of pruned results, and the oldest others up to `excess_bytes`. Return the bytes freed."""
        oldest_result_id = _query_value(connection, "SELECT coalesce(min(id), 1 << 62) FROM results")
        last_deleted_id, freed_bytes = None, 0
        cursor = connection.execute(
            "SELECT id, bytes FROM result_images ORDER BY id LIMIT ?", (MAX_DELETIONS_PER_CALL,)
        )
        for result_id, byte_count in cursor:
            if freed_bytes >= excess_bytes and result_id >= oldest_result_id:
                break
            self._images.delete_image(result_id)
            last_deleted_id, freed_bytes = result_id, freed_bytes + byte_count
        cursor.close()
        if last_deleted_id is not None:
            connection.execute("DELETE FROM result_images WHERE id <= ?", (last_deleted_id,))
            self._images.delete_directories_before(last_deleted_id)
        return freed_bytes


def _query_value(connection: sqlite3.Connection, query: str) -> int:
    return connection.execute(query).fetchone()[0]
