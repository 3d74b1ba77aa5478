"""Writes a whole station to one file. It takes no lock, so the station may be inspecting or teaching."""

import logging
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path

from ..core.errors import UserError
from ..core.reason_codes import ReasonCode
from ..core.schemas.archives import BackupManifest
from ..utils.files import PARTIAL_SUFFIX, PRIVATE_MODE
from . import archive, recipes
from .database import Database
from .database_copy import copy_database
from .image_store import ImageStore
from .layout import (
    CACHE_DIRECTORY_NAME,
    DATABASE_FILE_NAME,
    ENCODERS_DIRECTORY_NAME,
    EXEMPLARS_DIRECTORY_NAME,
    HISTORY_DIRECTORY_NAME,
)

MANIFEST_NAME = "backup.json"
EXCLUDED_SUFFIXES = (PARTIAL_SUFFIX, ".lock", ".zip")
"""Files that are being written, lock files, and earlier backups."""

logger = logging.getLogger(__name__)


def create_backup(station_directory: Path, station_name: str, path: Path, include_history_images: bool = True) -> None:
    """Write everything except the cache to `path`, with a private mode because it may contain passwords and keys.

    If an image of a current revision is missing or damaged, raises UserError: before writing if `path` exists, so
    that an intact backup is not replaced, and otherwise after writing, because the rest is worth having.
    """
    database = Database(station_directory / DATABASE_FILE_NAME)
    damaged_images = ", ".join(find_damaged_images(database, station_directory))
    if damaged_images and path.is_file() and path.stat().st_size:
        raise UserError(
            f"{path} was not replaced, because these images are missing or damaged: {damaged_images}. "
            "Teach them again or remove them, or choose another file name.",
            ReasonCode.EXEMPLAR_DAMAGED,
        )
    excluded_names = {CACHE_DIRECTORY_NAME, ENCODERS_DIRECTORY_NAME, MANIFEST_NAME}
    if path.parent.resolve() == station_directory.resolve():
        excluded_names.add(path.name)
    if not include_history_images:
        excluded_names.add(HISTORY_DIRECTORY_NAME)
    manifest = BackupManifest(station=station_name, time=datetime.now(timezone.utc).replace(microsecond=0))
    with archive.write_archive(path, MANIFEST_NAME, manifest, mode=PRIVATE_MODE) as zip_file:
        # The database comes first. An image that it refers to is never deleted.
        _add_database_and_encoders(zip_file, database, path.parent)
        for entry in sorted(station_directory.iterdir()):
            if entry.name not in excluded_names and not entry.name.startswith(DATABASE_FILE_NAME):
                for file_path in _list_files(entry):
                    with suppress(FileNotFoundError):  # the history prunes its images meanwhile
                        zip_file.write(file_path, file_path.relative_to(station_directory))
    if damaged_images:
        raise UserError(
            f"{path} was written, but these images are missing or damaged: {damaged_images}. "
            "Teach them again or remove them, and repeat the backup.",
            ReasonCode.EXEMPLAR_DAMAGED,
        )


def find_damaged_images(database: Database, station_directory: Path) -> list[str]:
    """Verify the hash of every taught image, and return "name (id)" for each bad one that a recipe uses now.

    A bad image that only earlier revisions use is logged.
    """
    with database.read_transaction() as connection:
        image_names, current_recipes = recipes.get_image_names(connection), recipes.list_recipes(connection)
    current_ids = {image.id for recipe in current_recipes for image in (*recipe.exemplars, *recipe.check_parts)}
    descriptions = []
    for image_id in ImageStore(station_directory / EXEMPLARS_DIRECTORY_NAME).find_damaged(list(image_names)):
        description = f"{image_names[image_id]} ({image_id})"
        if image_id in current_ids:
            descriptions.append(description)
        else:
            logger.warning("The image %s of an earlier revision is missing or damaged.", description)
    return descriptions


def _add_database_and_encoders(zip_file: zipfile.ZipFile, database: Database, work_directory: Path) -> None:
    """Add a snapshot of the database and the encoders that it names. Repeat both after an encoder swap."""
    station_directory = database.path.parent
    with tempfile.TemporaryDirectory(PARTIAL_SUFFIX, dir=work_directory) as temporary_directory:
        snapshot_path = Path(temporary_directory, DATABASE_FILE_NAME)
        while True:
            encoder_ids = _get_encoder_ids(database)
            snapshot_path.unlink(missing_ok=True)
            damaged_tables = copy_database(database, snapshot_path)
            for encoder_id in encoder_ids:
                for file_path in _list_files(station_directory / ENCODERS_DIRECTORY_NAME / encoder_id):
                    member_name = file_path.relative_to(station_directory).as_posix()
                    with suppress(FileNotFoundError):
                        if member_name not in zip_file.namelist():
                            zip_file.write(file_path, member_name)
            if _get_encoder_ids(database) == encoder_ids:
                break
        with suppress(PermissionError):  # the file system of a USB stick has no modes
            snapshot_path.chmod(PRIVATE_MODE)
        zip_file.write(snapshot_path, DATABASE_FILE_NAME, zipfile.ZIP_DEFLATED, compresslevel=1)
    if damaged_tables:
        logger.warning(
            "%s is damaged. The backup has the readable rows of %s.", database.path, ", ".join(damaged_tables)
        )


def _get_encoder_ids(database: Database) -> set[str]:
    with database.read_transaction() as connection:
        state = recipes.get_state(connection)
    return {state.encoder, state.previous_encoder or state.encoder}


def _list_files(path: Path) -> Iterator[Path]:
    if path.name.endswith(EXCLUDED_SUFFIXES):
        return
    if path.is_file():
        yield path
    elif path.is_dir():
        with suppress(FileNotFoundError):  # another process deleted the directory
            for child in sorted(path.iterdir()):
                if not (child.is_symlink() and child.is_dir()):
                    yield from _list_files(child)
