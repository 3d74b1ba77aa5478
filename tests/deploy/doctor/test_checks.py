import json
import os
import shutil
import sqlite3
from contextlib import closing

import cv2
import pytest
from filelock import FileLock

from siamese_edge.deploy.demo.parts import make_part, write_parts
from siamese_edge.deploy.doctor import connections, storage
from siamese_edge.deploy.doctor.checks import check_station
from siamese_edge.edge.config.camera import CameraSettings
from siamese_edge.edge.config.transports import MqttSettings
from siamese_edge.edge.station.draft import Draft
from siamese_edge.edge.station.station import Station
from tests.support.broker import Broker, find_free_port
from tests.support.tiny import add_tiny_transformer, create_tiny_station, make_small_part


def run_checks(station_directory, camera_source, broker_url=None):
    """Return the results by check name."""

    def open_station():
        station = Station.open(station_directory)
        sections = {"camera": CameraSettings(source=str(camera_source)), "mqtt": MqttSettings(broker=broker_url)}
        station.settings = station.settings.model_copy(update=sections)
        return station

    return {result.name: result for result in check_station(station_directory, open_station)}


def get_failed_names(results):
    return {name for name, result in results.items() if result.status == "failed"}


@pytest.fixture
def camera_directory(tmp_path):
    return write_parts(tmp_path / "camera", {"good": 1}, seed=5).parent


def test_working_station_passes_with_exact_json_keys(cli, taught_station, camera_directory, tmp_path):
    with Broker(tmp_path) as broker, broker.create_subscriber("#") as subscriber:
        options = "--camera", camera_directory, "--broker", broker.url, "--json"
        report = json.loads(cli("doctor", "--station", taught_station, *options).stdout)
        subscriber.publish("siamese-edge/test/last", "1")
        subscriber.wait_for_payload("last")
        assert len(subscriber.messages) == 2
        assert [status["online"] for status in subscriber.get_payloads("status")] == [False]
    assert list(report) == ["version", "ok", "checks"]
    assert (report["version"], report["ok"]) == (1, True)
    assert all(list(check) == ["check", "status", "message", "values"] for check in report["checks"])
    checks = {check["check"]: check for check in report["checks"]}
    assert {name: list(check["values"]) for name, check in checks.items() if name != "gpu"} == {
        "station": [],
        "versions": ["siamese-edge", "Python", "NumPy", "OpenCV", "ONNX Runtime"],
        "disk": ["free_bytes"],
        "exemplars": ["images", "damaged"],
        "recipe": ["default"],
        "encoders": ["primary_ms"],
        "backend": [],
        "timing": ["total_ms"],
        "camera": ["width", "height"],
        "broker": [],
    }
    assert {check["status"] for name, check in checks.items() if name not in ("gpu", "disk")} == {"ok"}
    assert checks["exemplars"]["values"] == {"images": 26, "damaged": 0}
    assert checks["timing"]["values"]["total_ms"] > 0


def test_directory_without_station_fails_with_remedy(cli, tmp_path):
    process = cli("doctor", "--station", tmp_path, check=False)
    assert process.returncode == 1
    assert "siamese-edge init" in process.stdout and "versions" in process.stdout


def test_checks_continue_after_a_failure(taught_station, tmp_path):
    next(taught_station.glob("encoders/*/int8-cpu.onnx")).write_bytes(b"truncated")
    results = run_checks(taught_station, tmp_path / "missing.avi", f"mqtt://127.0.0.1:{find_free_port()}")
    assert get_failed_names(results) == {"recipe", "encoders", "camera", "broker"}


def test_every_altered_or_missing_exemplar_file_is_named(tmp_path):
    station = create_tiny_station(tmp_path)
    assert storage.check_exemplars(station).status == "ok"
    exemplars = station.load_recipe().exemplars
    altered_path, missing_path = (station.images.get_path(exemplar.id) for exemplar in exemplars[-2:])
    cv2.imwrite(str(altered_path), make_small_part(99))  # a valid image with other pixels
    missing_path.unlink()
    result = run_checks(station.directory, altered_path)["exemplars"]
    assert (result.status, result.values) == ("failed", {"images": 6, "damaged": 2})
    assert str(altered_path) in result.message and exemplars[-1].id in result.message
    assert "good-4" in result.message and "good-5" in result.message


def test_accurate_recipe_reports_its_profile_and_times_and_verifies_both_encoders(tmp_path):
    station = create_tiny_station(tmp_path)
    transformer = add_tiny_transformer(station.bundle).transformer
    draft = Draft(station, "test")
    draft.update_settings(profile="accurate")
    draft.commit()
    camera_path = station.images.get_path(station.load_recipe().exemplars[0].id)
    results = run_checks(station.directory, camera_path)
    assert results["recipe"].values == {"default": "accurate"}
    assert list(results["encoders"].values) == ["primary_ms", "transformer_ms"]
    (transformer.directory / "fp32.onnx").write_bytes(b"truncated")
    result = run_checks(station.directory, camera_path)["encoders"]
    assert result.status == "failed" and "transformer/fp32.onnx" in result.message


def test_damaged_image_of_an_earlier_revision_causes_warning(tmp_path):
    station = create_tiny_station(tmp_path)
    image_id, draft = station.load_recipe().exemplars[-1].id, Draft(station, "test")
    draft.remove_images([image_id])
    draft.commit()
    station.images.get_path(image_id).write_bytes(b"truncated")
    assert storage.check_exemplars(station).status == "warning"


def test_damaged_history_names_file_and_table_and_other_checks_still_run(taught_station, camera_directory):
    database_path = taught_station / "station.db"
    with closing(sqlite3.connect(database_path)) as connection:
        (page_number,) = connection.execute("SELECT rootpage FROM sqlite_master WHERE name = 'results'").fetchone()
        (page_size,) = connection.execute("PRAGMA page_size").fetchone()
    with database_path.open("r+b") as file:
        file.seek((page_number - 1) * page_size)
        file.write(bytes(page_size))
    results = run_checks(taught_station, camera_directory)
    assert get_failed_names(results) == {"station"}
    assert f"{database_path} is damaged in the tables: results." in results["station"].message
    assert results["timing"].status == "ok"


@pytest.mark.parametrize(
    ("free_bytes", "status", "path_name"),
    [(0, "failed", "station.db"), (10**8, "failed", "history"), (10**9, "warning", ""), (10**11, "ok", "")],
)
def test_disk_check_names_what_cannot_be_written(monkeypatch, tmp_path, free_bytes, status, path_name):
    (tmp_path / "station.db").touch()
    usage = shutil.disk_usage(tmp_path)._replace(free=free_bytes)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    result = storage.check_disk(tmp_path)
    assert result.status == status and str(tmp_path / path_name) in result.message


def test_broker_that_rejects_credentials_fails(taught_station, camera_directory, tmp_path):
    with Broker(tmp_path, "allow_anonymous false") as broker:
        result = run_checks(taught_station, camera_directory, broker.url)["broker"]
    assert result.status == "failed" and "mqtt.username" in result.message


def test_broker_whose_access_list_denies_everything_fails(taught_station, camera_directory, tmp_path):
    (access_list_path := tmp_path / "acl").write_text("topic deny #\n")
    with Broker(tmp_path, f"allow_anonymous true\nacl_file {access_list_path}") as broker:
        result = run_checks(taught_station, camera_directory, broker.url)["broker"]
    assert result.status == "failed" and "access list" in result.message


@pytest.mark.parametrize(
    ("image", "expected"),
    [(make_part(0).image[::2, ::2], "failed"), (make_part(0).image // 30, "warning")],
    ids=["wrong size", "dark"],
)
def test_wrong_frame_size_fails_and_dark_scene_causes_warning(taught_station, tmp_path, image, expected):
    cv2.imwrite(str(tmp_path / "frame.png"), image)
    assert run_checks(taught_station, tmp_path / "frame.png")["camera"].status == expected


def test_camera_of_running_station_is_not_opened(taught_station):
    with FileLock(taught_station / "run.lock"):
        assert "running station" in connections.check_camera(Station.open(taught_station), None).message


def test_root_is_refused_before_it_changes_another_users_station(taught_station, camera_directory, monkeypatch):
    if os.geteuid() == 0:
        os.chown(taught_station, 4242, 4242)
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    paths = set(taught_station.iterdir())
    assert "sudo -u" in run_checks(taught_station, camera_directory)["station"].message
    assert set(taught_station.iterdir()) == paths
