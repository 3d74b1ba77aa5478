"""The stored results as a queue for forwarding, with the id of the last one that was delivered."""

from dataclasses import dataclass

from ..database import Database

SAVE_TIMEOUT_S = 0.05


@dataclass(frozen=True)
class HistoryOutbox:
    database: Database

    def read_position(self) -> int:
        """Return the id of the last result that was delivered, or 0."""
        with self.database.read_transaction() as connection:
            return connection.execute("SELECT coalesce(max(id), 0) FROM forwarded").fetchone()[0]

    def save_position(self, result_id: int) -> None:
        with self.database.write_transaction(SAVE_TIMEOUT_S) as connection:
            connection.execute("INSERT OR REPLACE INTO forwarded (one, id) VALUES (1, ?)", (result_id,))

    def read_payloads(self, after_id: int, limit: int) -> list[tuple[int, str]]:
        """Return the id and the published JSON of up to `limit` results after `after_id`, oldest first."""
        with self.database.read_transaction() as connection:
            rows = connection.execute(
                "SELECT id, json FROM results WHERE id > ? ORDER BY id LIMIT ?", (after_id, limit)
            )
            return [(result_id, payload) for result_id, payload in rows]

    def count_new_results(self, after_id: int | None) -> tuple[int, int]:
        """Return the number of results after `after_id`, which is 0 if that is None, and the newest id."""
        with self.database.read_transaction() as connection:
            (newest_id,) = connection.execute("SELECT coalesce(max(id), 0) FROM results").fetchone()
            (count,) = connection.execute(
                "SELECT count(*) FROM results WHERE id > ?", (newest_id if after_id is None else after_id,)
            ).fetchone()
        return count, newest_id
