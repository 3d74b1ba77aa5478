"""Copies the station database for a backup, and salvages the readable rows of a damaged history."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from ..core.errors import UserError
from ..core.reason_codes import ReasonCode
from . import migrations
from .database import Database
from .database_errors import is_corruption_error

ESSENTIAL_TABLES = frozenset({"station", "recipes", "revisions", "exemplars", "image_names", "audit", "users"})
"""A copy that lacks rows of these would inspect differently, or lose accountability or access control."""


def copy_database(database: Database, target_path: Path) -> list[str]:
    """Write a consistent, intact copy to `target_path`. Return the names of the tables that lost rows to damage."""
    with database.read_transaction() as source:
        try:
            with closing(sqlite3.connect(target_path)) as target:
                source.backup(target)
                with suppress(sqlite3.DatabaseError):
                    if is_intact(target):
                        target.execute("PRAGMA journal_mode = DELETE")  # a single file, without a write-ahead log
                        return []
            target_path.unlink()
            with closing(sqlite3.connect(target_path)) as target:
                damaged_tables = _copy_readable_rows(source, target)
        except sqlite3.OperationalError as error:
            raise UserError(f"Cannot copy {database.path} to {target_path.parent}: {error}. Check the disk.") from None
    if essential_tables := sorted(ESSENTIAL_TABLES.intersection(damaged_tables)):
        raise UserError(
            f"{database.path} is damaged in the tables {', '.join(essential_tables)}, so no backup was written. "
            "Restore a backup from before the damage.",
            ReasonCode.DATABASE_DAMAGED,
        )
    return damaged_tables


def is_intact(connection: sqlite3.Connection) -> bool:
    return connection.execute("PRAGMA quick_check").fetchone()[0] == "ok"


def _copy_readable_rows(source: sqlite3.Connection, target: sqlite3.Connection) -> list[str]:
    query = "SELECT type, name, sql FROM sqlite_master WHERE name NOT LIKE 'sqlite_%' ORDER BY type != 'table'"
    target.execute("PRAGMA auto_vacuum = INCREMENTAL")
    damaged_tables = []
    for object_type, name, definition in source.execute(query).fetchall():
        target.execute(definition)
        if object_type == "table" and not _copy_table(source, target, name):
            damaged_tables.append(name)
    target.execute(f"PRAGMA user_version = {migrations.read_version(source)}")
    target.commit()
    return damaged_tables


def _copy_table(source: sqlite3.Connection, target: sqlite3.Connection, table: str) -> bool:
    """Copy from the first row up to the damage, then from the last row down. Return whether all rows were copied."""
    columns = source.execute("SELECT name, pk FROM pragma_table_info(?)", (table,)).fetchall()  # no generated columns
    column_list = ", ".join(_quote(name) for name, _ in columns)
    key_columns = [_quote(name) for name, key_position in sorted(columns, key=lambda row: row[1]) if key_position]
    insert = f"INSERT OR IGNORE INTO {_quote(table)} ({column_list}) VALUES ({', '.join('?' * len(columns))})"
    select = f"SELECT {column_list} FROM {_quote(table)} NOT INDEXED"
    descending_order = ", ".join(f"{column} DESC" for column in key_columns or ["rowid"])
    for query in (select, f"{select} ORDER BY {descending_order}"):
        try:
            for row in source.execute(query):
                target.execute(insert, tuple(row))
            return True
        except sqlite3.DatabaseError as error:
            if not is_corruption_error(error):
                raise
    return False


def _quote(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'
