"""The container format of recipe files and backups: a ZIP file with a versioned JSON manifest."""

import json
import zipfile
import zlib
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from ..config.validation_errors import format_validation_error
from ..core.errors import UserError
from ..core.schemas.archives import ARCHIVE_FORMAT_VERSION
from ..utils.files import atomic_replace

MAX_MANIFEST_BYTES = 50_000_000

Manifest = TypeVar("Manifest", bound=BaseModel)


@contextmanager
def write_archive(
    path: Path, manifest_name: str, manifest: BaseModel, mode: int | None = None
) -> Generator[zipfile.ZipFile]:
    """Yield an archive to add members to. It atomically replaces `path`, if that is an archive of the same kind."""
    if not path.parent.is_dir():  # creating it would put a backup for a USB stick on the station's own disk
        raise UserError(f"There is no directory {path.parent}. Create it, or check that its drive is mounted.")
    if path.exists() and not (path.is_file() and (path.stat().st_size == 0 or _has_member(path, manifest_name))):
        raise UserError(f"{path} exists and is not an archive with a {manifest_name}. Choose another file name.")
    content = {"version": ARCHIVE_FORMAT_VERSION, **manifest.model_dump(mode="json")}
    with (
        atomic_replace(path, mode=mode) as temporary_path,
        zipfile.ZipFile(temporary_path, "w", strict_timestamps=False) as archive,
    ):
        archive.writestr(manifest_name, json.dumps(content, indent=1))
        yield archive


@contextmanager
def open_archive(path: Path, kind: str) -> Generator[zipfile.ZipFile]:
    """Yield the archive. BadZipFile, also from the caller's block, becomes a UserError that names `kind`."""
    if not path.is_file():
        raise UserError(f"There is no file {path}. Check the path.")
    try:
        with zipfile.ZipFile(path) as archive:
            if any(member.flag_bits & 1 for member in archive.infolist()):
                raise UserError(f"{path} is encrypted. Use the file as siamese-edge wrote it.")
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeDecodeError):
        raise UserError(f"{path} is damaged or not a {kind}. Copy it again.") from None


def read_member(archive: zipfile.ZipFile, name: str, max_bytes: int) -> bytes:
    try:
        member = archive.getinfo(name)
    except KeyError:
        raise zipfile.BadZipFile from None
    if member.file_size > max_bytes:
        raise UserError(f"{name} in {archive.filename} unpacks to over {max_bytes // 10**6} MB. Export it again.")
    return archive.read(member)


def read_manifest(archive: zipfile.ZipFile, name: str, model: type[Manifest]) -> Manifest:
    try:
        content = json.loads(read_member(archive, name, MAX_MANIFEST_BYTES))
        version = content.pop("version")
        is_newer = version > ARCHIVE_FORMAT_VERSION
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise zipfile.BadZipFile from None
    if is_newer:
        raise UserError(
            f"{archive.filename} is from a newer release (version {version}, supported: {ARCHIVE_FORMAT_VERSION}). "
            "Upgrade siamese-edge."
        )
    try:
        return model.model_validate(content)
    except ValidationError as error:
        description = format_validation_error(error, model)[1]
        raise UserError(f"{archive.filename} is damaged: {description} Copy it again.") from None


def _has_member(path: Path, name: str) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return name in archive.namelist()
    except zipfile.BadZipFile:
        return False
