"""The `proposals` table: operators' changes that await an engineer. The audit log records each decision."""

import sqlite3
import time
from dataclasses import dataclass
from typing import Literal

from pydantic import TypeAdapter

from ..core.errors import UserError
from ..core.schemas.changes import Change, Proposal
from . import audit
from .database import Database

_CHANGE_ADAPTER: TypeAdapter[Change] = TypeAdapter(Change)


@dataclass(frozen=True)
class ProposalStore:
    database: Database

    def add_proposal(self, author: str, recipe_number: int, summary: str, change: Change) -> None:
        with self.database.write_transaction() as connection:
            connection.execute(
                "INSERT INTO proposals (who, time, recipe, summary, change) VALUES (?, ?, ?, ?, ?)",
                (author, time.time(), recipe_number, summary, change.model_dump_json(exclude_unset=True)),
            )
            audit.add_entry(connection, author, "proposal", f"proposed: {summary}", recipe_number)

    def count_proposals(self) -> int:
        with self.database.read_transaction() as connection:
            return connection.execute("SELECT count(*) FROM proposals").fetchone()[0]

    def list_proposals(self) -> list[Proposal]:
        """Return the open proposals, oldest first."""
        with self.database.read_transaction() as connection:
            return [_parse_row(row) for row in connection.execute("SELECT * FROM proposals ORDER BY id")]

    def get_proposal(self, proposal_id: int) -> Proposal:
        """Return an open proposal, or raise UserError."""
        for proposal in self.list_proposals():
            if proposal.id == proposal_id:
                return proposal
        raise UserError(f"Proposal {proposal_id} has been decided already. Refresh the list.")

    def close_proposal(
        self, proposal: Proposal, actor: str, decision: Literal["accepted", "declined", "withdrew"]
    ) -> None:
        with self.database.write_transaction() as connection:
            connection.execute("DELETE FROM proposals WHERE id = ?", (proposal.id,))
            detail = f"{decision} the proposal of {proposal.author}: {proposal.summary}"
            audit.add_entry(connection, actor, "proposal", detail, proposal.recipe_number)


def _parse_row(row: sqlite3.Row) -> Proposal:
    return Proposal(
        id=row["id"],
        author=row["who"],
        time=row["time"],
        recipe_number=row["recipe"],
        summary=row["summary"],
        change=_CHANGE_ADAPTER.validate_json(row["change"]),
    )
