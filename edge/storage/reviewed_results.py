"""The `reviewed` table: results that were taught or skipped, and so have left the review queue."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from .database import Database
from .database_errors import StationDatabaseError


@dataclass(frozen=True)
class ReviewedResultStore:
    database: Database

    def list_result_ids(self) -> set[int]:
        with self.database.read_transaction() as connection:
            return {result_id for (result_id,) in connection.execute("SELECT result FROM reviewed")}

    def add_results(self, result_ids: Collection[int]) -> None:
        """Add `result_ids`, and delete the ids that are older than every image in the history."""
        if not result_ids:
            return
        with self.database.write_transaction() as connection:
            connection.executemany("INSERT OR IGNORE INTO reviewed (result) VALUES (?)", zip(result_ids))
        # The cleanup reads a history table, and damage there must not fail the request.
        with suppress(StationDatabaseError), self.database.write_transaction() as connection:
            connection.execute("DELETE FROM reviewed WHERE result < (SELECT min(id) FROM result_images)")
