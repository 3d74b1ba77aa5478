"""The station's SQLite database: connections, transactions, checkpoints and schema upgrades."""

import logging
import os
import shutil
import sqlite3
import time
from collections.abc import Generator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from ..core.errors import UserError
from ..core.reason_codes import ReasonCode
from ..utils.files import PRIVATE_MODE, atomic_replace
from . import migrations
from .database_errors import MIN_FREE_BYTES, StationDatabaseError, is_lock_error, translate_errors

BUSY_TIMEOUT_S = 30.0
LOCK_POLL_INTERVAL_S = 1.0
"""Python handles no signal while SQLite waits for a lock, so a long wait is split into intervals."""
MAX_WAL_BYTES = 4 * 2**20
MIGRATION_RETRY_INTERVAL_S = 60.0

logger = logging.getLogger(__name__)


class Database:
    """Thread-safe. Each transaction has its own connection, and raises StationDatabaseError on failure."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._wal_path = path.with_name(f"{path.name}-wal")
        self._failed_migration: tuple[str, float] | None = None
        """The error message, and the monotonic time of the next attempt."""

    @classmethod
    def create(cls, path: Path) -> "Database":
        """Create a database with the latest schema. SQLite gives its side files the same private mode."""
        path.touch(PRIVATE_MODE)
        database = cls(path)
        with translate_errors(path), closing(database.connect()) as connection:
            connection.execute("PRAGMA auto_vacuum = INCREMENTAL")  # lets the history release disk space
            connection.execute("BEGIN")
            migrations.apply_migrations(connection)
            connection.execute("COMMIT")
            connection.execute("PRAGMA journal_mode = WAL")
        return database

    @classmethod
    def open(cls, path: Path) -> "Database":
        """Open an existing database, and migrate it to the latest schema.

        If the migration fails, the database stays unchanged and its recipes stay readable, so the station still
        inspects. `write_transaction` then retries the migration.
        """
        database = cls(path)
        if database.read_schema_version() < migrations.get_latest_version():
            try:
                database._migrate(BUSY_TIMEOUT_S)
            except StationDatabaseError as error:
                logger.warning("%s", error)
        return database

    def connect(self, timeout_s: float = BUSY_TIMEOUT_S) -> sqlite3.Connection:
        """Return a connection in autocommit mode, for one thread at a time. After writing, call `checkpoint`."""
        return self._connect("mode=rw", timeout_s)  # never replaces a lost database with an empty one

    @contextmanager
    def read_transaction(self) -> Generator[sqlite3.Connection]:
        """Yield a consistent snapshot. It needs no free disk space and does not wait for writers."""
        with translate_errors(self.path), closing(self._begin_read()) as connection:
            yield connection

    @contextmanager
    def write_transaction(self, timeout_s: float = BUSY_TIMEOUT_S) -> Generator[sqlite3.Connection]:
        """Yield a connection whose writes are committed together when the block ends, or not at all."""
        self._retry_failed_migration(timeout_s)
        with self._begin_write(timeout_s) as connection:
            yield connection
        self.checkpoint()

    def checkpoint(self) -> None:
        """Copy a write-ahead log of more than MAX_WAL_BYTES into the database, unless a writer is active.

        SQLite before 3.51.3 can corrupt the database when one connection commits while another checkpoints. So
        automatic checkpoints are disabled, and this one holds the write lock. A failed checkpoint loses nothing.
        """
        if self._get_wal_size() <= MAX_WAL_BYTES:
            return
        with suppress(sqlite3.DatabaseError), closing(self.connect(0)) as writer, closing(self.connect(0)) as other:
            writer.execute("BEGIN IMMEDIATE")
            other.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def read_schema_version(self) -> int:
        """Return the schema version. Raise UserError if this release cannot read it."""
        with self.read_transaction() as connection:
            version, latest_version = migrations.read_version(connection), migrations.get_latest_version()
        if version > latest_version:
            raise UserError(
                f"{self.path} is from a newer release (schema version {version}, supported: {latest_version}). "
                "Upgrade siamese-edge."
            )
        if version < 1:
            message = f"{self.path} is empty or not a station database. Restore a backup."
            raise UserError(message, ReasonCode.DATABASE_DAMAGED)
        return version

    def _connect(self, uri_parameters: str, timeout_s: float) -> sqlite3.Connection:
        uri = f"{self.path.absolute().as_uri()}?{uri_parameters}"
        connection = sqlite3.connect(uri, timeout=timeout_s, isolation_level=None, check_same_thread=False, uri=True)
        connection.row_factory = sqlite3.Row
        connection.execute("PRAGMA wal_autocheckpoint = 0")
        connection.execute(f"PRAGMA journal_size_limit = {MAX_WAL_BYTES}")
        return connection

    def _begin_read(self) -> sqlite3.Connection:
        try:
            return self._open_snapshot("mode=rw")
        except sqlite3.OperationalError as error:
            if is_lock_error(error):
                raise
        # On a full or read-only disk SQLite cannot create the WAL index (the -shm file), so nobody can write either.
        # `readonly_shm` builds that index in memory. `immutable` needs no side file, but ignores the log.
        return self._open_snapshot("mode=ro&readonly_shm=1" if self._get_wal_size() else "mode=ro&immutable=1")

    def _open_snapshot(self, uri_parameters: str) -> sqlite3.Connection:
        with ExitStack() as cleanup:
            connection = cleanup.enter_context(closing(self._connect(uri_parameters, BUSY_TIMEOUT_S)))
            connection.execute("BEGIN")
            migrations.read_version(connection)  # the first read fixes the snapshot
            cleanup.pop_all()
        return connection

    @contextmanager
    def _begin_write(self, timeout_s: float) -> Generator[sqlite3.Connection]:
        with translate_errors(self.path), closing(self.connect(min(timeout_s, LOCK_POLL_INTERVAL_S))) as connection:
            deadline, has_logged = time.monotonic() + timeout_s, False
            while not connection.in_transaction:
                try:
                    connection.execute("BEGIN IMMEDIATE")
                except sqlite3.OperationalError as error:
                    if not is_lock_error(error) or time.monotonic() >= deadline:
                        raise
                    if not has_logged:
                        logger.warning("Waiting up to %g s for another process that writes %s.", timeout_s, self.path)
                        has_logged = True
            yield connection
            connection.commit()

    def _get_wal_size(self) -> int:
        try:
            return self._wal_path.stat().st_size
        except FileNotFoundError:
            return 0

    def _migrate(self, timeout_s: float) -> None:
        latest_version = migrations.get_latest_version()
        try:
            with self._begin_write(timeout_s) as connection:
                # Another process may have migrated the database while this one waited for the write lock.
                if (version := migrations.read_version(connection)) < latest_version:
                    backup_path = self._write_migration_backup(version)
                    logger.info("Migrating %s to schema version %d. Backup: %s", self.path, latest_version, backup_path)
                    migrations.apply_migrations(connection)
        except (sqlite3.Error, OSError) as error:
            message = f"The database is read-only until it can be migrated to schema version {latest_version}. {error}"
            self._failed_migration = message, time.monotonic() + MIGRATION_RETRY_INTERVAL_S
            raise StationDatabaseError(message, ReasonCode.MIGRATION_FAILED) from error
        self._failed_migration = None

    def _retry_failed_migration(self, timeout_s: float) -> None:
        if not (failure := self._failed_migration):
            return
        message, retry_time = failure
        if time.monotonic() < retry_time and self.read_schema_version() < migrations.get_latest_version():
            raise StationDatabaseError(message, ReasonCode.MIGRATION_FAILED)
        self._migrate(timeout_s)

    def _write_migration_backup(self, version: int) -> Path:
        """Copy the database page by page, which also works if a page is damaged. The caller holds the write lock."""
        backup_path = self.path.with_name(f"{self.path.name}.v{version}.bak")
        status, free_bytes = self.path.stat(), shutil.disk_usage(self.path.parent).free
        if (required_bytes := status.st_size + self._get_wal_size() + MIN_FREE_BYTES) > free_bytes:
            raise StationDatabaseError(
                f"The disk is too full for a backup of {self.path}: it needs {required_bytes / 1e6:.1f} MB, and "
                f"{free_bytes / 1e6:.1f} MB are free. Free some space."
            )
        with atomic_replace(backup_path, mode=PRIVATE_MODE) as temporary_path:
            with self.read_transaction() as source, closing(sqlite3.connect(temporary_path)) as target:
                source.backup(target)
            with suppress(PermissionError):  # under sudo, the backup belongs to the owner of the database
                os.chown(temporary_path, status.st_uid, status.st_gid)
        return backup_path
