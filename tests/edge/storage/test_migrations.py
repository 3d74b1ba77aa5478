"""The migration mechanism, on the version-1 fixture with the real scripts and one more."""

import shutil
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from siamese_edge.edge.core.errors import UserError
from siamese_edge.edge.storage import migrations
from siamese_edge.edge.storage.database import Database
from tests.support.full_disk import run_on_small_disk

FIXTURE_DIRECTORY = Path(__file__).parents[2] / "fixtures" / "version-1" / "station"
NEXT_VERSION = migrations.get_latest_version() + 1
VALID_SCRIPT = """
-- A semicolon; in a comment, and one in a string.
CREATE TABLE migrated (note TEXT);
INSERT INTO migrated VALUES ('once; only');
"""
CONCURRENT_OPEN_SCRIPT = """
import sys
from pathlib import Path
from siamese_edge.edge.storage import migrations
from siamese_edge.edge.storage.database import Database

migrations.MIGRATION_SCRIPTS.append(Path(sys.argv[2]))
print(Database.open(Path(sys.argv[1])).read_schema_version())
"""
FULL_DISK_SCRIPT = """
import pytest
from siamese_edge.edge.core.errors import UserError
from siamese_edge.edge.station.station import Station
from siamese_edge.edge.storage import database, migrations

migrations.MIGRATION_SCRIPTS.append(Path({script_path!r}))
database.MIGRATION_RETRY_INTERVAL_S = 0
(disk / "spare").write_bytes(bytes({free_bytes}))
fill_disk()
(disk / "spare").unlink()
station = Station.open(directory)
inspector = station.create_inspector()
images = map(station.read_exemplar, inspector.recipe.check_parts)
assert [inspector.inspect(image).verdict for image in images] == ["nok", "ok"]
with pytest.raises(UserError, match="read-only until it can be migrated.*full"):
    station.set_mode("live", "tester")
assert station.database.read_schema_version() == 1
free_disk()
station.set_mode("live", "tester")
assert station.database.read_schema_version() == migrations.get_latest_version()
"""


@pytest.fixture
def database_path(tmp_path):
    return shutil.copyfile(FIXTURE_DIRECTORY / "station.db", tmp_path / "station.db")


@pytest.fixture
def script_path(tmp_path, monkeypatch):
    path = tmp_path / f"{NEXT_VERSION:04}_test.sql"
    path.write_text(VALID_SCRIPT)
    monkeypatch.setattr(migrations, "MIGRATION_SCRIPTS", [*migrations.MIGRATION_SCRIPTS, path])
    return path


def run_query(path, query):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute(query).fetchall()


def dump_database(path):
    with closing(sqlite3.connect(path)) as connection:
        return list(connection.iterdump()), migrations.read_version(connection)


def describe_schema(path):
    """Return the columns of each table and index, which unlike their SQL text are free of comments."""
    objects = run_query(path, "SELECT type, name FROM sqlite_master WHERE type IN ('table', 'index')")
    return {name: run_query(path, f"PRAGMA {object_type}_xinfo({name})") for object_type, name in objects}


def test_scripts_are_numbered_consecutively():
    assert [int(path.name[:4]) for path in migrations.MIGRATION_SCRIPTS] == list(range(1, NEXT_VERSION))


def test_migrated_version_1_database_has_schema_of_new_database(database_path, tmp_path):
    Database.open(database_path)
    assert describe_schema(database_path) == describe_schema(Database.create(tmp_path / "new.db").path)


def test_migration_writes_private_backup_and_keeps_all_rows(database_path, script_path):
    original = dump_database(database_path)
    assert Database.open(database_path).read_schema_version() == NEXT_VERSION
    backup_path = database_path.with_name("station.db.v1.bak")
    assert stat.S_IMODE(backup_path.stat().st_mode) == 0o600
    assert dump_database(backup_path) == original
    for (table,) in run_query(backup_path, "SELECT name FROM sqlite_master WHERE type = 'table'"):
        columns = ", ".join(column[1] for column in run_query(backup_path, f"PRAGMA table_info({table})"))
        query = f"SELECT {columns} FROM {table} ORDER BY 1, 2" if "," in columns else f"SELECT {columns} FROM {table}"
        assert run_query(database_path, query) == run_query(backup_path, query), table
    assert run_query(database_path, "SELECT * FROM migrated") == [("once; only",)]


def test_failed_migration_is_rolled_back_and_blocks_writes(database_path, script_path, caplog):
    script_path.write_text(VALID_SCRIPT + "DELETE FROM exemplars; INSERT INTO missing_table VALUES (1);")
    original = dump_database(database_path)
    database = Database.open(database_path)
    assert "missing_table" in caplog.text
    with pytest.raises(UserError, match="read-only until it can be migrated"), database.write_transaction():
        pass
    assert dump_database(database_path) == original


def test_two_processes_migrate_once(database_path, script_path):
    command = [sys.executable, "-c", CONCURRENT_OPEN_SCRIPT, database_path, script_path]
    with Database(database_path).write_transaction():  # both processes read version 1, and then wait for this lock
        processes = [subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) for _ in "ab"]
        assert all("Waiting" in process.stderr.readline() for process in processes)
    assert [process.communicate() for process in processes] == [(f"{NEXT_VERSION}\n", "")] * 2
    assert run_query(database_path, "SELECT * FROM migrated") == [("once; only",)]
    assert [path.name for path in database_path.parent.glob("*.bak")] == ["station.db.v1.bak"]


@pytest.mark.parametrize("free_bytes", [0, 3 * 10**6], ids=["before the backup", "during the migration"])
def test_station_inspects_when_disk_fills_up_and_migrates_later(script_path, tmp_path, free_bytes):
    script_path.write_text("CREATE TABLE migrated AS SELECT zeroblob(4000000);")
    script = FULL_DISK_SCRIPT.format(script_path=str(script_path), free_bytes=free_bytes)
    assert "read-only until it can be migrated" in run_on_small_disk(script, FIXTURE_DIRECTORY, tmp_path / "disk")
