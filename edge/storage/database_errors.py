"""Translates SQLite errors into messages that name the database file, the cause and the next step."""

import shutil
import sqlite3
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path

from ..core.errors import UserError
from ..core.reason_codes import ReasonCode

MIN_FREE_BYTES = 10**6
"""Below this much free space, an I/O error is attributed to a full disk."""


class StationDatabaseError(UserError, sqlite3.OperationalError):
    """The station database cannot be read or written."""


@contextmanager
def translate_errors(path: Path) -> Generator[None]:
    """Raise StationDatabaseError for failures of the database at `path`. Constraint violations pass unchanged."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        if type(error) not in (sqlite3.DatabaseError, sqlite3.OperationalError):
            raise
        raise _describe_error(path, error) from error


def is_lock_error(error: sqlite3.Error) -> bool:
    return "is locked" in str(error)  # Python 3.10 has no sqlite_errorcode


def is_corruption_error(error: sqlite3.Error) -> bool:
    return type(error) is sqlite3.DatabaseError  # SQLITE_CORRUPT and SQLITE_NOTADB have no subclass


def _describe_error(path: Path, error: sqlite3.DatabaseError) -> StationDatabaseError:
    if not path.is_file():
        message = f"{path} is missing. Copy it back, or restore a backup."
        return StationDatabaseError(message, ReasonCode.DATABASE_DAMAGED)
    if is_lock_error(error):
        message = f"{path} is locked by another process. Resume or stop that process."
        return StationDatabaseError(message, ReasonCode.LOCK_TIMEOUT)
    if is_corruption_error(error):
        message = (
            f"{path} is damaged ({error}). Run `siamese-edge backup`, which copies the readable rows, and restore "
            "that file. If it fails, restore a backup from before the damage."
        )
        return StationDatabaseError(message, ReasonCode.DATABASE_DAMAGED)
    if "disk is full" in str(error) or shutil.disk_usage(path.parent).free < MIN_FREE_BYTES:
        message = f"Cannot write to {path}: the disk is full. Free some space."
        return StationDatabaseError(message, ReasonCode.DISK_NEARLY_FULL)
    message = f"Cannot use {path}: {error}. Check the disk, and your access to the file and its directory."
    return StationDatabaseError(message, ReasonCode.DATABASE_DAMAGED)
