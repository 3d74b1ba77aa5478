import json
import os
import shutil
import stat
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from siamese_edge.edge.core.errors import UserError
from siamese_edge.edge.station.catalog import create_recipe
from siamese_edge.edge.station.draft import Draft
from siamese_edge.edge.station.station import Station
from siamese_edge.edge.storage import migrations
from siamese_edge.edge.storage.backup import create_backup
from siamese_edge.edge.storage.database import Database
from siamese_edge.edge.storage.restore import restore_backup
from tests.support.drafts import commit_edit, damage_file
from tests.support.tiny import make_small_part


@pytest.fixture
def station(tiny_station):
    return tiny_station


@pytest.fixture
def backup_path(station, tmp_path):
    create_backup(station.directory, "press", tmp_path / "backup.zip")
    return tmp_path / "backup.zip"


def restore_station(path, directory, **options):
    restore_backup(path, directory, "fitter", **options)
    return Station.open(directory)


def copy_station(station, tmp_path, **options):
    create_backup(station.directory, "press", tmp_path / "backup.zip")
    return restore_station(tmp_path / "backup.zip", tmp_path / "spare", **options)


def zero_page(database, name, leaf_index=None):
    """Overwrite the root page of the table or index `name`, or the child page with the given index."""
    with closing(database.connect()) as connection:
        (page_size,) = connection.execute("PRAGMA page_size").fetchone()
        (page_number,) = connection.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", (name,)).fetchone()
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    with database.path.open("r+b") as file:
        if leaf_index is not None:  # an interior page lists cell offsets from byte 12, and a cell starts with its child
            file.seek((page_number - 1) * page_size)
            page = file.read(page_size)
            offset = int.from_bytes(page[12 + 2 * leaf_index :][:2], "big")
            page_number = int.from_bytes(page[offset : offset + 4], "big")
        file.seek((page_number - 1) * page_size)
        file.write(bytes(page_size))


def test_running_station_is_restored_completely(station, tmp_path):
    (station.directory / "history").mkdir()
    (station.directory / "history" / "1.jpg").write_bytes(b"a reject")
    with closing(station.database.connect()) as daemon_connection:
        daemon_connection.execute("SELECT * FROM audit").fetchall()  # keeps new rows in the write-ahead log
        commit_edit(station, Draft.update_settings, escape_cost=3)
        create_recipe(station, "cap", "setter")
        station.set_mode("shadow", "setter")
        spare = copy_station(station, tmp_path)

    assert (spare.settings, spare.mode, spare.list_recipes()) == (station.settings, "shadow", station.list_recipes())
    assert spare.load_recipe(revision=1) == station.load_recipe(revision=1)
    assert spare.list_audit_entries()[1:] == station.list_audit_entries()
    part = make_small_part(20)
    assert spare.create_inspector().inspect(part).score == station.create_inspector().inspect(part).score
    assert (spare.directory / "history" / "1.jpg").read_bytes() == b"a reject"
    with spare.read_transaction() as connection:
        assert connection.execute("PRAGMA journal_mode").fetchone()[0] == "wal"


def test_backup_and_restored_secrets_are_private(station, tmp_path):
    (station.directory / "tls").mkdir()
    secret_modes = {"station.yaml": 0o640, "station.db": 0o644, "mqtt-password": 0o644, "tls/client.key": 0o640}
    for name, mode in secret_modes.items():
        (station.directory / name).touch()
        (station.directory / name).chmod(mode)
    create_backup(station.directory, "press", tmp_path / "backup.zip")
    restore_backup(tmp_path / "backup.zip", tmp_path / "spare", "fitter")
    for path in (tmp_path / "backup.zip", *(tmp_path / "spare" / name for name in secret_modes)):
        assert stat.S_IMODE(path.stat().st_mode) == 0o600, path
    assert not (tmp_path / "spare").stat().st_mode & stat.S_IRWXO


def test_backup_has_exact_members_and_manifest_keys(station):
    (station.directory / "station.db.v1.bak").touch()
    for name in ("monday.zip", "tuesday.zip"):
        create_backup(station.directory, "press", station.directory / name)
    with zipfile.ZipFile(station.directory / "tuesday.zip") as zip_file:
        top_level_names = {name.split("/")[0] for name in zip_file.namelist()}
        manifest = json.loads(zip_file.read("backup.json"))
    assert top_level_names == {"backup.json", "station.yaml", "station.db", "encoders", "exemplars"}
    assert list(manifest) == ["version", "station", "time"]
    assert (manifest["version"], manifest["station"]) == (1, "press")


def test_backup_to_missing_directory_is_refused(station, tmp_path):
    with pytest.raises(UserError, match="is mounted"):
        create_backup(station.directory, "press", tmp_path / "usb" / "backup.zip")


@pytest.mark.parametrize("break_file", [os.unlink, damage_file])
def test_bad_exemplar_fails_backup_and_keeps_older_backup(station, backup_path, tmp_path, caplog, break_file):
    image_id, older_content = station.load_recipe().exemplars[3].id, backup_path.read_bytes()
    break_file(station.images.get_path(image_id))
    with pytest.raises(UserError, match=rf"was not replaced.*good-3 \({image_id}\)"):
        create_backup(station.directory, "press", backup_path)
    assert backup_path.read_bytes() == older_content
    with pytest.raises(UserError, match=rf"was written, but.*good-3 \({image_id}\)"):
        create_backup(station.directory, "press", tmp_path / "new.zip")

    spare = restore_station(tmp_path / "new.zip", tmp_path / "spare")
    assert f"good-3 ({image_id}) is missing or damaged" in caplog.text
    with pytest.raises(UserError, match=image_id):
        spare.create_inspector()


def test_bad_image_of_earlier_revision_only_logs_warning(station, tmp_path, caplog):
    image_id = station.load_recipe().exemplars[3].id
    commit_edit(station, Draft.remove_images, [image_id])
    damage_file(station.images.get_path(image_id))
    create_backup(station.directory, "press", tmp_path / "backup.zip")
    assert f"good-3 ({image_id}) of an earlier revision" in caplog.text


@pytest.mark.parametrize(("name", "leaf_index"), [("results_search", None), ("results", 5)])
def test_backup_and_restore_repair_damaged_history(station, tmp_path, caplog, name, leaf_index):
    with station.write_transaction() as connection:
        connection.executemany(
            "INSERT INTO results (id, captured, verdict, mode, lot, json) VALUES (?, 0, 'ok', 'live', 1, ?)",
            [(result_id, json.dumps({"source": "x" * 900})) for result_id in range(100)],
        )
    zero_page(station.database, name, leaf_index)
    assert Station.open(station.directory).create_inspector().is_ready
    with pytest.raises(UserError, match=r"station\.db is damaged"), station.read_transaction() as connection:
        connection.execute("SELECT json FROM results INDEXED BY results_search ORDER BY id").fetchall()

    spare = copy_station(station, tmp_path)
    assert spare.list_recipes() == station.list_recipes()
    with spare.read_transaction() as connection:
        assert connection.execute("PRAGMA integrity_check").fetchone()[0] == "ok"
        result_ids = [result_id for (result_id,) in connection.execute("SELECT id FROM results ORDER BY id")]
    if leaf_index is None:
        assert result_ids == list(range(100))
    else:
        assert 90 <= len(result_ids) < 100 and (result_ids[0], result_ids[-1]) == (0, 99)
        assert "readable rows of results" in caplog.text


@pytest.mark.parametrize("name", ["results_search", "results", "counts"])
def test_backup_and_restore_repair_damaged_history_that_fails_migration(tmp_path, name):
    directory = shutil.copytree(Path(__file__).parents[2] / "fixtures/version-1/station", tmp_path / "old")
    zero_page(Database(directory / "station.db"), name)
    station = Station.open(directory)
    assert station.database.read_schema_version() == 1
    assert station.create_inspector().is_ready
    spare = copy_station(station, tmp_path)
    assert spare.database.read_schema_version() == migrations.get_latest_version()
    assert spare.list_recipes() == station.list_recipes()


def test_damaged_essential_table_fails_backup(station, tmp_path):
    zero_page(station.database, "users")
    with pytest.raises(UserError, match="damaged in the tables users"):
        create_backup(station.directory, "press", tmp_path / "backup.zip")
    assert not (tmp_path / "backup.zip").exists()


def test_restore_refuses_directory_with_content(station, backup_path):
    with pytest.raises(UserError, match="not an empty directory"):
        restore_station(backup_path, station.directory)


def test_restore_with_overrides_keeps_comments_and_other_values(station, tmp_path):
    text = "# Hall 2\nname: press  # on the door\nmqtt:\n  username: 007\n  # teaching: yes\nweb:\n  listen: 1:30\n"
    (station.directory / "station.yaml").write_text(text)
    (tmp_path / "spare").mkdir()
    spare = copy_station(station, tmp_path, name="null", backend="cpu-fp32")
    assert (spare.settings.name, spare.settings.backend) == ("null", "cpu-fp32")
    new_lines = (spare.directory / "station.yaml").read_text().splitlines()
    assert new_lines[1].endswith("# on the door")
    assert [line for line in text.splitlines() if line not in new_lines] == [text.splitlines()[1]]


def test_restore_keeps_default_name_of_original_directory(station, tmp_path):
    (station.directory / "station.yaml").write_text("backend: cpu-fp32\n")
    assert copy_station(station, tmp_path).settings.name == "press"


@pytest.mark.parametrize("name", ["../outside", "exemplars/../../outside", "{tmp}/outside", "cache/outside"])
def test_restore_refuses_member_outside_station(backup_path, tmp_path, name):
    with zipfile.ZipFile(backup_path, "a") as zip_file:
        zip_file.writestr(name.format(tmp=tmp_path), b"x")
    with pytest.raises(UserError, match="which no backup holds"):
        restore_station(backup_path, tmp_path / "spare")
    assert not list(tmp_path.rglob("outside")) and not (tmp_path / "spare").exists()


def test_restore_creates_no_symlink(backup_path, tmp_path):
    link = zipfile.ZipInfo("history")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    with zipfile.ZipFile(backup_path, "a") as zip_file:
        zip_file.writestr(link, str(tmp_path))
    assert not (restore_station(backup_path, tmp_path / "spare").directory / "history").is_symlink()


@pytest.mark.parametrize("damage", ["truncated", "bit flip"])
def test_damaged_backup_leaves_no_directory(backup_path, tmp_path, damage):
    content = bytearray(backup_path.read_bytes())
    content[len(content) // 2] ^= 1
    backup_path.write_bytes(content if damage == "bit flip" else content[:-500])
    with pytest.raises(UserError, match="damaged"):
        restore_station(backup_path, tmp_path / "spare")
    assert not (tmp_path / "spare").exists()
