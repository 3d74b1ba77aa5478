"""Checks of a station's files: ownership, free disk space, the database and the exemplar images."""

import os
import shutil
import sqlite3
from pathlib import Path

from ...edge.config.loader import SETTINGS_FILE_NAME
from ...edge.core.errors import UserError
from ...edge.station.station import Station
from ...edge.storage.database_errors import MIN_FREE_BYTES
from ...edge.storage.history.image_queue import RESERVE_BYTES
from ...edge.storage.layout import CACHE_DIRECTORY_NAME, DATABASE_FILE_NAME, HISTORY_DIRECTORY_NAME
from .check_result import CheckResult

LOW_DISK_BYTES = 2_000_000_000


def require_ownership(station_directory: Path) -> None:
    """Raise UserError if the caller or one of the station's files does not match the directory's owner.

    A command that runs as root creates files that the service user cannot change.
    """
    if not (station_directory / SETTINGS_FILE_NAME).is_file():
        return  # `Station.open` reports this
    owner_uid = station_directory.stat().st_uid
    if (os.geteuid() == 0 and owner_uid != 0) or not os.access(station_directory, os.W_OK):
        raise UserError(
            f"{station_directory} belongs to uid {owner_uid}. Run the command as that user, with `sudo -u`."
        )
    for path in (*station_directory.glob("*"), *(station_directory / CACHE_DIRECTORY_NAME).rglob("*")):
        if owner_uid != 0 and (path.is_dir() or path.suffix in (".db", ".lock")) and path.stat().st_uid != owner_uid:
            raise UserError(f"{path} has another owner. Run `sudo chown -R {owner_uid} {station_directory}`.")


def require_intact_database(station: Station) -> None:
    """Raise UserError, which names the file and the damaged tables, if SQLite's integrity check fails."""
    with station.read_transaction() as connection:
        if _passes_quick_check(connection, "1"):
            return
        tables = [row[0] for row in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        damaged_tables = [table for table in tables if not _passes_quick_check(connection, f"'{table}'")]
    location = f" in the tables: {', '.join(damaged_tables)}" if damaged_tables else ""
    raise UserError(
        f"{station.directory / DATABASE_FILE_NAME} is damaged{location}. Run `siamese-edge backup`, which copies the "
        "readable rows, and restore that file. If that fails, restore a backup from before the damage."
    )


def check_disk(directory: Path) -> CheckResult:
    """Check the free space on the disk that holds `directory`, which may be a station."""
    free_bytes = shutil.disk_usage(directory).free
    values = {"free_bytes": free_bytes}
    if free_bytes < RESERVE_BYTES:
        consequence = f"Below {RESERVE_BYTES / 1e6:.0f} MB, no images can be written"
        if (database_path := directory / DATABASE_FILE_NAME).exists():
            consequence += f" to {directory / HISTORY_DIRECTORY_NAME}"
            if free_bytes < MIN_FREE_BYTES:
                consequence = f"The disk is full, so {database_path} cannot be written and results are not recorded"
        message = f"{free_bytes / 1e6:.1f} MB free in {directory}. {consequence}. Free some space."
        return CheckResult("disk", "failed", message, values)
    message = f"{free_bytes / 1e9:.1f} GB free in {directory}."
    if free_bytes < LOW_DISK_BYTES:
        remedy = f"That is below {LOW_DISK_BYTES / 1e9:g} GB. Free some space, or lower history.budget_mb."
        return CheckResult("disk", "warning", f"{message} {remedy}", values)
    return CheckResult("disk", "ok", message, values)


def check_exemplars(station: Station) -> CheckResult:
    """Verify the hash of every taught image. Damage to one that only earlier revisions use is a warning."""
    current_ids = [image.id for recipe in station.list_recipes() for image in (*recipe.exemplars, *recipe.check_parts)]
    image_names = {image_id: image_id for image_id in current_ids} | station.get_image_names()
    errors = station.images.find_damaged(image_names)
    values = {"images": len(image_names), "damaged": len(errors)}
    if not errors:
        return CheckResult("exemplars", "ok", f"All {len(image_names)} images match their hashes.", values)
    summary = f"{len(errors)} of {len(image_names)} images are missing or damaged."
    details = " ".join(f"[{image_names[image_id]}] {error}" for image_id, error in errors.items())
    if errors.keys().isdisjoint(current_ids):
        return CheckResult("exemplars", "warning", f"{summary} Only a rollback would need them. {details}", values)
    return CheckResult("exemplars", "failed", f"{summary} {details}", values)


def _passes_quick_check(connection: sqlite3.Connection, argument: str) -> bool:
    """`argument` is a quoted table name, or the number of errors at which the check of the whole file stops."""
    try:
        return connection.execute(f"PRAGMA quick_check({argument})").fetchone()[0] == "ok"
    except sqlite3.DatabaseError:
        return False
