"""The database schema, as numbered SQL scripts. `NNNN_name.sql` upgrades schema version NNNN - 1 to NNNN.

A script holds plain statements, without BEGIN, COMMIT or `PRAGMA user_version`. Never edit a released script.
"""

import sqlite3
from collections.abc import Iterator
from pathlib import Path

MIGRATION_SCRIPTS = sorted(Path(__file__).parent.glob("[0-9][0-9][0-9][0-9]_*.sql"))


def get_latest_version() -> int:
    return len(MIGRATION_SCRIPTS)


def read_version(connection: sqlite3.Connection) -> int:
    return connection.execute("PRAGMA user_version").fetchone()[0]


def apply_migrations(connection: sqlite3.Connection) -> None:
    """Run the scripts above the database's schema version, inside the caller's transaction."""
    for script in MIGRATION_SCRIPTS[read_version(connection) :]:
        for statement in _split_statements(script.read_text("utf-8")):  # executescript() would commit first
            connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {int(script.name[:4])}")


def _split_statements(script: str) -> Iterator[str]:
    statement = ""
    for fragment in script.split(";"):
        statement += f"{fragment};"
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
    yield statement  # a trailing comment, or an unterminated statement that must fail
