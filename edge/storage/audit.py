"""The audit log: who changed what, and when."""

import os
import pwd
import sqlite3
import threading
import weakref
from datetime import datetime, timezone

from ..core.labels import sanitize_utf8
from ..core.schemas.audit import AuditEntry
from .database import Database

_CHANGE_COUNTER_QUERY = "SELECT max(id) FROM audit"


def add_entry(
    connection: sqlite3.Connection,
    actor: str,
    action: str,
    detail: str,
    recipe: int | None = None,
    revision: int | None = None,
) -> None:
    """Append an entry inside the transaction that makes the change."""
    time = datetime.now(timezone.utc).isoformat(timespec="seconds")
    connection.execute(
        "INSERT INTO audit (time, who, action, detail, recipe, revision) VALUES (?, ?, ?, ?, ?, ?)",
        (time, actor, action, detail, recipe, revision),
    )


def list_entries(connection: sqlite3.Connection, recipe: int | None, limit: int) -> list[AuditEntry]:
    """Return the newest entries first, of one recipe number or of the whole station."""
    query = (
        "SELECT id, time, who, action, detail, recipe, revision FROM audit "
        "WHERE :recipe IS NULL OR recipe = :recipe ORDER BY id DESC LIMIT :limit"
    )
    return [AuditEntry(*row) for row in connection.execute(query, {"recipe": recipe, "limit": limit})]


def get_local_user() -> str:
    """Return the name of the user who started this process, also under sudo."""
    try:
        return sanitize_utf8(os.environ.get("SUDO_USER") or pwd.getpwuid(os.getuid()).pw_name)
    except KeyError:
        return f"uid {os.getuid()}"


class ChangeCounter:
    """The id of the newest audit entry, which increases with every change of recipe, revision, encoder or mode."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._connection: sqlite3.Connection | None = None
        """Kept open for polling: opening a connection takes much longer than the query."""
        self._lock = threading.Lock()

    def read_value(self) -> int:
        with self._lock:
            try:
                if self._connection is None:
                    self._connection = self._database.connect()
                    self._close_connection = weakref.finalize(self, self._connection.close)
                return self._connection.execute(_CHANGE_COUNTER_QUERY).fetchall()[0][0]
            except sqlite3.DatabaseError:
                if self._connection:  # a failed connection would block the read-only fallback on a full disk
                    self._close_connection()
                    self._connection = None
            with self._database.read_transaction() as connection:
                return connection.execute(_CHANGE_COUNTER_QUERY).fetchone()[0]
