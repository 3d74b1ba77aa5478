import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from siamese_edge.edge.core.errors import UserError
from siamese_edge.edge.core.reason_codes import ReasonCode
from siamese_edge.edge.storage.database import MAX_WAL_BYTES, Database
from siamese_edge.edge.storage.database_errors import StationDatabaseError
from tests.support.full_disk import run_on_small_disk

FULL_DISK_SCRIPT = """
import pytest
from siamese_edge.edge.core.errors import UserError
from siamese_edge.edge.station.station import Station
from tests.support.tiny import make_small_part

{preparation}
fill_disk()
station = Station.open(directory)
change_counter = station.get_change_counter()
assert station.mode == {expected_mode!r}
inspector = station.activate_recipe(1, "plc")
assert [inspector.inspect(make_small_part(0, label)).verdict for label in ("good", "paint")] == ["ok", "nok"]
with pytest.raises(UserError, match="station.db: the disk is full"):
    station.add_audit_entry("tester", "test", "")
assert station.get_change_counter() == change_counter
free_disk()
station.add_audit_entry("tester", "test", "")
assert station.get_change_counter() == change_counter + 1
"""
CRASH_AFTER_WRITE = """
writer = "import os, sqlite3; c = sqlite3.connect('station.db'); c.execute(\\"UPDATE station SET mode = 'shadow'\\")"
subprocess.run([sys.executable, "-c", writer + "; c.commit(); os._exit(0)"], cwd=directory, check=True)
(directory / "station.db-shm").unlink()
"""


@pytest.fixture
def database(tmp_path):
    return Database.create(tmp_path / "station.db")


@pytest.mark.parametrize(
    ("preparation", "expected_mode"),
    [("shutil.rmtree(directory / 'cache')", "live"), (CRASH_AFTER_WRITE, "shadow")],
    ids=["no cache", "commit only in the write-ahead log"],
)
def test_station_inspects_on_full_disk_and_writes_again_once_space_is_free(
    tiny_station, tmp_path, preparation, expected_mode
):
    script = FULL_DISK_SCRIPT.format(preparation=preparation, expected_mode=expected_mode)
    run_on_small_disk(script, tiny_station.directory, tmp_path / "disk")


def test_waiting_writer_logs_cause_and_times_out_while_readers_proceed(database, caplog):
    with database.write_transaction() as connection:
        connection.execute("INSERT INTO reviewed VALUES (1)")
        with (
            pytest.raises(StationDatabaseError, match=r"station\.db is locked") as info,
            database.write_transaction(1.5),
        ):
            pass
        with database.read_transaction() as reader:
            assert reader.execute("SELECT * FROM reviewed").fetchall() == []
    assert info.value.reason_code == ReasonCode.LOCK_TIMEOUT
    assert f"Waiting up to 1.5 s for another process that writes {database.path}" in caplog.text


def test_exception_rolls_back_and_constraint_violation_keeps_its_type(database):
    with pytest.raises(sqlite3.IntegrityError), database.write_transaction() as connection:
        connection.executemany("INSERT INTO reviewed VALUES (?)", [(1,), (1,)])
    with database.read_transaction() as connection:
        assert connection.execute("SELECT * FROM reviewed").fetchall() == []


def test_checkpoint_runs_only_while_no_other_connection_writes(database):
    with closing(database.connect()) as connection:
        initial_size = database.path.stat().st_size
        connection.execute("INSERT INTO acceptances VALUES (1, 1, zeroblob(?))", (2 * MAX_WAL_BYTES,))
        connection.execute("BEGIN IMMEDIATE")
        database.checkpoint()
        assert database.path.stat().st_size == initial_size
        connection.execute("ROLLBACK")
        database.checkpoint()
        assert database.path.stat().st_size > 2 * MAX_WAL_BYTES


def test_write_ahead_log_stays_bounded_with_concurrent_writers(database):
    def insert_row(row_id):
        with database.write_transaction() as connection:
            connection.execute("INSERT INTO acceptances VALUES (?, 1, zeroblob(?))", (row_id, MAX_WAL_BYTES // 8))

    with closing(database.connect()) as poller:  # an open connection prevents the checkpoint on close
        poller.execute("SELECT * FROM audit").fetchall()
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(insert_row, range(30)))
        insert_row(30)
        insert_row(31)
        assert database.path.with_name("station.db-wal").stat().st_size < 1.5 * MAX_WAL_BYTES
        assert poller.execute("SELECT count(*) FROM acceptances").fetchone()[0] == 32
        assert poller.execute("PRAGMA integrity_check").fetchone()[0] == "ok"


def test_newer_damaged_or_missing_database_is_refused_and_not_replaced(database):
    with closing(database.connect()) as connection:
        connection.execute("PRAGMA user_version = 1000")
    with pytest.raises(UserError, match="newer release"):
        Database.open(database.path)
    database.path.write_bytes(b"garbage" * 100)
    with pytest.raises(UserError, match=r"station\.db is damaged.*restore a backup"):
        Database.open(database.path)
    database.path.unlink()
    with pytest.raises(UserError, match=r"station\.db is missing.*restore a backup"):
        Database.open(database.path)
    assert not database.path.exists()
