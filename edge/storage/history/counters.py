"""The counts of each lot or shift. They are stored in the database, so any process can read and reset them."""

import sqlite3
import time
from collections import Counter
from typing import NamedTuple

from ...core.errors import UserError
from ...core.record import Record, format_timestamp
from ...core.status import Counters
from .. import audit
from ..database import Database
from .names import CurrentNames

MAX_LOT_NAME_LENGTH = 100


class CountKey(NamedTuple):
    verdict: str
    fault: str
    """Empty for a result without a fault."""
    recipe_number: int
    revision: int

    @classmethod
    def from_record(cls, record: Record) -> "CountKey":
        result = record.result
        return cls(result.verdict, result.fault or "", record.recipe_number, result.revision or 0)


VerdictCounts = Counter[CountKey]


def start_lot(database: Database, name: str, actor: str) -> None:
    """Start counting a new lot. The previous lot keeps its counts."""
    if len(name) > MAX_LOT_NAME_LENGTH:
        raise UserError(f"The lot name has {len(name)} characters, and the limit is {MAX_LOT_NAME_LENGTH}. Shorten it.")
    if not name.isprintable():
        raise UserError(f"The lot name {name!r} has a character that is not printable. Remove it.")
    with database.write_transaction() as connection:
        connection.execute("INSERT INTO lots (name, started) VALUES (?, ?)", (name, time.time()))
        audit.add_entry(connection, actor, "counters", f"reset for the lot {name}" if name else "reset")


def store_counts(connection: sqlite3.Connection, counts: VerdictCounts) -> int:
    """Add `counts` to the current lot, and return the lot's id."""
    connection.execute(
        "INSERT INTO lots (name, started) SELECT '', ? WHERE NOT EXISTS (SELECT 1 FROM lots)", (time.time(),)
    )
    (lot_id,) = connection.execute("SELECT max(id) FROM lots").fetchone()
    connection.executemany(
        "INSERT INTO counts (lot, verdict, fault, recipe_number, revision, parts) VALUES (?, ?, ?, ?, ?, ?) "
        "ON CONFLICT (lot, verdict, fault, recipe_number, revision) DO UPDATE SET parts = parts + excluded.parts",
        [(lot_id, *key, part_count) for key, part_count in counts.items()],
    )
    return lot_id


def read_lots(connection: sqlite3.Connection, names: CurrentNames, limit: int = 1) -> list[Counters]:
    """Return the latest lots, newest first, with faults under their current names. The list is never empty."""
    lots = []
    lot_rows = connection.execute("SELECT id, name, started FROM lots ORDER BY id DESC LIMIT ?", (limit,)).fetchall()
    for lot_id, lot_name, started in lot_rows:
        counts = VerdictCounts()
        for verdict, fault, recipe_number, revision, part_count in connection.execute(
            "SELECT verdict, fault, recipe_number, revision, parts FROM counts WHERE lot = ?", (lot_id,)
        ):
            current_fault = names.get_fault_name(fault, recipe_number, revision)
            counts[CountKey(verdict, current_fault, recipe_number, revision)] += part_count
        lots.append(add_counts(Counters(lot_name, format_timestamp(started)), counts))
    return lots or [Counters()]


def add_counts(counters: Counters, counts: VerdictCounts) -> Counters:
    verdicts, faults = Counter(ok=counters.ok, nok=counters.nok, error=counters.error), Counter(counters.faults)
    for key, part_count in counts.items():
        verdicts[key.verdict] += part_count
        if key.fault:
            faults[key.fault] += part_count
    ok, nok, error = verdicts["ok"], verdicts["nok"], verdicts["error"]
    return Counters(counters.lot, counters.since, ok + nok + error, ok, nok, error, dict(faults.most_common()))


def format_counters(counters: Counters) -> str:
    faults = ", ".join(f"{part_count} {fault}" for fault, part_count in counters.faults.items())
    verdicts = f"{counters.total} results: {counters.ok} ok, {counters.error} error, {counters.nok} nok"
    line = f"{counters.since or 'Nothing counted yet'}  {counters.lot or '-'}  {verdicts}"
    return f"{line} ({faults})" if faults else line
