"""Creates a station directory from a backup."""

import logging
import os
import re
import shutil
import sqlite3
import stat
import zipfile
from contextlib import closing
from pathlib import Path, PurePosixPath

from ..config.loader import SETTINGS_FILE_NAME, override_settings, read_settings
from ..config.station import derive_station_name
from ..core.errors import UserError
from ..core.schemas.archives import BackupManifest
from ..utils.files import LOCK_FILE_NAME, PARTIAL_SUFFIX, PRIVATE_MODE, lock_directory, sync_to_disk
from . import archive, audit, recipes
from .backup import MANIFEST_NAME, find_damaged_images
from .database import Database
from .database_copy import is_intact
from .image_store import ID_PATTERN
from .layout import CACHE_DIRECTORY_NAME, DATABASE_FILE_NAME
from .permissions import STATION_DIRECTORY_MODE, restrict_secret_files
from .settings_file import update_settings

STAGING_DIRECTORY_NAME = f".restore{PARTIAL_SUFFIX}"

logger = logging.getLogger(__name__)


def restore_backup(
    path: Path, directory: Path, actor: str, name: str | None = None, backend: str | None = None
) -> None:
    """Restore into a new or empty `directory`. `name` and `backend` replace those settings.

    The backup is extracted and verified in a staging directory. station.yaml moves in last, so that an interrupted
    restore leaves no station. A missing or damaged image is logged, and its recipe then refuses to build.
    """
    is_new = not directory.exists()
    _require_empty_directory(directory)
    with archive.open_archive(path, "station backup") as zip_file:
        manifest = archive.read_manifest(zip_file, MANIFEST_NAME, BackupManifest)
        directory.mkdir(STATION_DIRECTORY_MODE, parents=True, exist_ok=True)
        staging_directory = directory / STAGING_DIRECTORY_NAME
        with lock_directory(directory):
            _require_empty_directory(directory)  # another restore may have held the lock
            try:
                shutil.rmtree(staging_directory, ignore_errors=True)
                staging_directory.mkdir(stat.S_IRWXU)
                _extract_files(zip_file, staging_directory)
                _prepare_settings(staging_directory, manifest, name, backend)
                _prepare_database(staging_directory, manifest, actor)
                os.sync()
                for entry in sorted(staging_directory.iterdir(), key=lambda entry: entry.name == SETTINGS_FILE_NAME):
                    entry.rename(directory / entry.name)
                sync_to_disk(directory)
            finally:
                shutil.rmtree(staging_directory, ignore_errors=True)
                if is_new and not (directory / SETTINGS_FILE_NAME).exists():
                    shutil.rmtree(directory, ignore_errors=True)


def _require_empty_directory(directory: Path) -> None:
    ignored_names = {STAGING_DIRECTORY_NAME, LOCK_FILE_NAME, "lost+found"}
    if directory.exists() and (not directory.is_dir() or {entry.name for entry in directory.iterdir()} - ignored_names):
        raise UserError(f"{directory} is not an empty directory. Restore into a new one, so nothing is overwritten.")


def _extract_files(zip_file: zipfile.ZipFile, directory: Path) -> None:
    """Extract regular files only, never a link, and none outside `directory`."""
    members = [member for member in zip_file.infolist() if member.filename != MANIFEST_NAME and not member.is_dir()]
    for member in members:
        parts = PurePosixPath(member.filename).parts
        if not parts or ".." in parts or member.filename.startswith("/") or parts[0] == CACHE_DIRECTORY_NAME:
            raise UserError(f"{zip_file.filename} names {member.filename!r}, which no backup holds. Do not trust it.")
    required_bytes, free_bytes = sum(member.file_size for member in members), shutil.disk_usage(directory).free
    if required_bytes > free_bytes:
        raise UserError(
            f"The backup unpacks to {required_bytes // 10**6} MB, and {free_bytes // 10**6} MB are free. "
            "Free some disk space."
        )
    if not {SETTINGS_FILE_NAME, DATABASE_FILE_NAME} <= {member.filename for member in members}:
        raise zipfile.BadZipFile
    for member in members:
        path = Path(zip_file.extract(member, directory))
        # Settings, database, passwords and keys are at the top level. Elsewhere, the original mode tells.
        if path.parent == directory or not member.external_attr >> 16 & stat.S_IROTH:
            path.chmod(PRIVATE_MODE)


def _prepare_settings(directory: Path, manifest: BackupManifest, name: str | None, backend: str | None) -> None:
    path = directory / SETTINGS_FILE_NAME
    settings = read_settings(path)
    if name is None and settings.name == derive_station_name(directory):
        name = manifest.station  # the file has no `name`, and the MQTT topics must not change with the directory
    new_settings = override_settings(settings, name=name, backend=backend)
    changes = {key: value for key, value in new_settings if value != getattr(settings, key)}
    if changes:
        update_settings(path, changes)
    restrict_secret_files(directory, new_settings)


def _prepare_database(directory: Path, manifest: BackupManifest, actor: str) -> None:
    path = directory / DATABASE_FILE_NAME
    try:
        with closing(Database(path).connect()) as connection:
            if not is_intact(connection):
                raise zipfile.BadZipFile
            connection.execute("PRAGMA journal_mode = WAL")
        database = Database.open(path)
        with database.read_transaction() as connection:
            state = recipes.get_state(connection)
    except sqlite3.DatabaseError:
        raise zipfile.BadZipFile from None
    encoder_ids = state.encoder, state.previous_encoder or state.encoder
    if not all(re.fullmatch(ID_PATTERN, encoder_id) for encoder_id in encoder_ids):
        raise zipfile.BadZipFile
    for description in find_damaged_images(database, directory):
        logger.warning("The image %s is missing or damaged. Teach it again or remove it.", description)
    with database.write_transaction() as connection:
        audit.add_entry(
            connection, actor, "restore", f"restored the backup of {manifest.station!r} from {manifest.time}"
        )
