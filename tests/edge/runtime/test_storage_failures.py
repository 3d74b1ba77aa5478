"""`siamese-edge run` when the history cannot be written from the start."""

import json
import subprocess

import cv2
import pytest

from siamese_edge.edge.station.station import Station
from tests.support.daemon import DaemonProcess
from tests.support.records import zero_root_page
from tests.support.tiny import create_tiny_station, make_small_part


@pytest.fixture
def station_directory(tmp_path):
    return create_tiny_station(tmp_path).directory


@pytest.fixture
def camera_directory(tmp_path):
    directory = tmp_path / "camera"
    directory.mkdir()
    for index, label in enumerate(["good", "paint", "good"]):
        cv2.imwrite(str(directory / f"{index}.png"), make_small_part(index, label))
    return directory


def assert_verdicts_and_reported_loss(daemon, cause):
    assert daemon.wait() == 1
    assert [json.loads(line)["verdict"] for line in daemon.stdout.splitlines()] == ["ok", "nok", "ok"]
    last_line = daemon.log.splitlines()[-1]
    assert "3 results could not be stored" in last_line
    assert "station.db" in last_line
    assert cause in last_line


def test_station_starts_on_a_full_disk_and_reports_the_lost_results(station_directory, camera_directory, tmp_path):
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace for a small disk")
    mount_point = tmp_path / "disk"
    mount_point.mkdir()
    script = """
        set -e
        mount -t tmpfs -o size=20m small "$0"
        cp -r "$1"/. "$0"
        cat /dev/zero > "$0"/filler || shift
        exec "$@"
    """
    prefix = ["unshare", "-rm", "sh", "-c", script, mount_point, station_directory]
    with DaemonProcess(mount_point, "--camera", camera_directory, prefix=prefix) as daemon:
        assert_verdicts_and_reported_loss(daemon, "full")


def test_station_starts_with_a_damaged_history_and_backup_and_restore_repair_it(
    cli, station_directory, camera_directory, tmp_path
):
    zero_root_page(Station.open(station_directory).database, "results_search")
    with DaemonProcess(station_directory, "--camera", camera_directory) as daemon:
        assert_verdicts_and_reported_loss(daemon, "damaged")
    cli("backup", "--station", station_directory, tmp_path / "backup.zip")
    cli("restore", tmp_path / "backup.zip", tmp_path / "repaired")
    assert len(cli("run", "--station", tmp_path / "repaired", "--camera", camera_directory).stdout.splitlines()) == 3
