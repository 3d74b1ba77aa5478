"""The `marks` and `acceptances` tables: the ground-truth labels of shadow runs, and acceptance records."""

from dataclasses import dataclass

from ..core.schemas.acceptance import AcceptanceRecord
from .database import Database


@dataclass(frozen=True)
class GroundTruthLabel:
    """A user's label for the part of a shadow result. It is kept after the history has pruned the result."""

    result_id: int
    was_rejected: bool
    is_faulty: bool
    actor: str


@dataclass(frozen=True)
class ShadowRunStore:
    database: Database

    def save_label(self, label: GroundTruthLabel, recipe_number: int, revision: int, encoder_id: str) -> None:
        """Store `label`, replacing an earlier one for the same result."""
        with self.database.write_transaction() as connection:
            connection.execute(
                "INSERT OR REPLACE INTO marks (result, recipe, revision, encoder, rejected, faulty, who) "
                "VALUES (?, ?, ?, ?, ?, ?, ?)",
                (
                    label.result_id,
                    recipe_number,
                    revision,
                    encoder_id,
                    label.was_rejected,
                    label.is_faulty,
                    label.actor,
                ),
            )

    def list_labels(self, recipe_number: int, revision: int, encoder_id: str) -> list[GroundTruthLabel]:
        with self.database.read_transaction() as connection:
            rows = connection.execute(
                "SELECT result, rejected, faulty, who FROM marks WHERE recipe = ? AND revision = ? AND encoder = ?",
                (recipe_number, revision, encoder_id),
            ).fetchall()
        return [GroundTruthLabel(row["result"], bool(row["rejected"]), bool(row["faulty"]), row["who"]) for row in rows]

    def add_acceptance_record(self, recipe_number: int, record: AcceptanceRecord) -> None:
        with self.database.write_transaction() as connection:
            connection.execute(
                "INSERT INTO acceptances (recipe, json) VALUES (?, ?)", (recipe_number, record.model_dump_json())
            )

    def get_latest_acceptance_record(self, recipe_number: int) -> AcceptanceRecord | None:
        with self.database.read_transaction() as connection:
            query = "SELECT json FROM acceptances WHERE recipe = ? ORDER BY id DESC"
            row = connection.execute(query, (recipe_number,)).fetchone()
        return row and AcceptanceRecord.model_validate_json(row["json"])
