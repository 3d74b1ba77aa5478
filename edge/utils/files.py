"""Atomic file writes, the checksummed cache format, and directory locks.

After a power failure or `kill -9`, a file written here has its old or its new content, never a partial one.
"""

import hashlib
import logging
import os
import sys
import uuid
from collections.abc import Generator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from ..core.errors import UserError
from ..core.reason_codes import ReasonCode

logger = logging.getLogger(__name__)

PARTIAL_SUFFIX = ".partial"
LOCK_FILE_NAME = ".lock"
PRIVATE_MODE = 0o600
LOCK_TIMEOUT_S = 60.0
LOCK_NOTICE_DELAY_S = 1.0
_CHECKSUM_BYTES = hashlib.sha256().digest_size


@contextmanager
def atomic_replace(path: Path, durable: bool = True, mode: int | None = None) -> Generator[Path]:
    """Yield a temporary path whose file replaces `path` when the block exits without an exception.

    With a `mode`, the file is first created empty with those permission bits, minus the umask. Missing parent
    directories are created. `durable=False` skips the fsync calls.
    """
    new_directories = [directory for directory in reversed(path.parents) if not directory.exists()]
    path.parent.mkdir(parents=True, exist_ok=True)
    for directory in new_directories:
        _inherit_owner(directory)
    temporary_path = path.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        if mode is not None:
            temporary_path.touch(mode, exist_ok=False)
        yield temporary_path
        _inherit_owner(temporary_path)
        if durable:
            sync_to_disk(temporary_path)
        temporary_path.replace(path)
        if durable:
            sync_to_disk(path.parent)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_atomically(path: Path, data: bytes, durable: bool = True, mode: int | None = None) -> None:
    """Write `data` to `path` through `atomic_replace`."""
    with atomic_replace(path, durable, mode) as temporary_path:
        temporary_path.write_bytes(data)


def write_cached(path: Path, data: bytes, durable: bool = True) -> None:
    """Write a cache entry: the SHA-256 of `data`, followed by `data`."""
    write_atomically(path, hashlib.sha256(data).digest() + data, durable)


def read_cached(path: Path) -> bytes | None:
    """Return the data of a `write_cached` entry, or None if the file is unreadable or its checksum does not match."""
    try:
        with path.open("rb") as file:
            checksum, data = file.read(_CHECKSUM_BYTES), file.read()
    except OSError:
        return None
    return data if hashlib.sha256(data).digest() == checksum else None


def sync_to_disk(path: Path) -> None:
    """Call fsync on a file or directory."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def lock_directory(directory: Path, timeout_s: float | None = LOCK_TIMEOUT_S) -> Generator[None]:
    """Hold an exclusive, non-reentrant lock against other threads and processes. It is released if the process dies.

    Logs the holder after `LOCK_NOTICE_DELAY_S`, and raises UserError after `timeout_s` (None: no timeout).
    """
    from filelock import FileLock, Timeout  # imported here because `inspect` starts faster without it

    path = directory / LOCK_FILE_NAME
    lock = FileLock(path, mode=PRIVATE_MODE, on_acquired=partial(_record_lock_holder, path))
    notice_delay_s = LOCK_NOTICE_DELAY_S if timeout_s is None else min(LOCK_NOTICE_DELAY_S, timeout_s)
    try:
        lock.acquire(notice_delay_s)
    except Timeout:
        logger.warning("Waiting for the lock on %s, which is held by %s.", directory, get_lock_holder(directory))
        try:
            lock.acquire(-1 if timeout_s is None else timeout_s - notice_delay_s)
        except Timeout:
            raise UserError(
                f"{directory} is still locked by {get_lock_holder(directory)} after {timeout_s:g} s. "
                "Wait for that process, or resume or stop it if it is suspended.",
                ReasonCode.LOCK_TIMEOUT,
            ) from None
    try:
        yield
    finally:
        lock.release()


def get_lock_holder(directory: Path) -> str:
    """Describe the process that most recently acquired `lock_directory(directory)`."""
    with suppress(OSError):
        if description := (directory / LOCK_FILE_NAME).read_text("utf-8", "replace"):
            return description
    return "another process"


def _record_lock_holder(path: Path, descriptor: int) -> None:
    _inherit_owner(path)
    # Only the subcommand is recorded, because later arguments may contain passwords.
    command = " ".join([Path(sys.argv[0]).name, *filter(str.isalpha, sys.argv[1:2])])
    with suppress(OSError):  # the lock must also work on a full disk
        os.ftruncate(descriptor, 0)
        os.pwrite(descriptor, os.fsencode(f"process {os.getpid()} ({command})"), 0)


def _inherit_owner(path: Path) -> None:
    """As root, give `path` to the owner of its parent directory, so that the service can use files made under sudo."""
    if os.geteuid() == 0:
        with suppress(OSError):  # FAT and exFAT have no owners
            parent_status = path.parent.stat()
            os.chown(path, parent_status.st_uid, parent_status.st_gid, follow_symlinks=False)
