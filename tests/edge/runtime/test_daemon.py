"""`siamese-edge run` as it is installed, from the camera to a subscriber."""

import json
import signal
import socket

import cv2
import pytest

from siamese_edge.edge.station.station import Station
from siamese_edge.edge.utils.images import read_image
from tests.support.broker import TIMEOUT_S, Broker, find_free_port, wait_until
from tests.support.daemon import (
    STATION_NAME,
    DaemonProcess,
    configure_station,
    wait_for_alert,
    wait_for_ready,
    write_part_images,
)


def write_video(path, image_paths):
    """Write a lossless video whose frames equal the images."""
    height, width = read_image(image_paths[0]).shape[:2]
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"FFV1"), 25, (width, height))
    for image_path in image_paths:
        video.write(cv2.imread(str(image_path)))
    video.release()
    return path


def test_published_results_equal_inspect_output_on_real_parts(cli, data_directory, bundle, broker, scada, tmp_path):
    bottles, station, parts = data_directory / "bottle", tmp_path / STATION_NAME, tmp_path / "parts"
    episode = json.loads((bottles / "episodes.json").read_text())[0]
    rows = [f"{bottles / path},{path.split('/')[0]}" for path in episode["teach"]]
    (tmp_path / "list.csv").write_text("\n".join(["path,label", *rows]))
    cli("init", station, "--encoder", bundle.directory)
    cli("register", "--station", station, "--list", tmp_path / "list.csv")
    configure_station(station)
    test_paths = sorted(episode["test"])[:: len(episode["test"]) // 12]
    parts.mkdir()
    image_paths = [parts / f"{index:02}.png" for index in range(len(test_paths))]
    for image_path, path in zip(image_paths, test_paths):
        cv2.imwrite(str(image_path), read_image(bottles / path))
    inspected = [
        json.loads(text) for text in cli("inspect", "--station", station, "--json", *image_paths).stdout.splitlines()
    ]
    expected_verdicts = ["ok" if path.startswith("good/") else "nok" for path in test_paths]
    assert sum(result["verdict"] != verdict for result, verdict in zip(inspected, expected_verdicts)) <= 2

    for camera in (parts, write_video(tmp_path / "parts.mkv", image_paths)):
        result_count, status_count = len(scada.get_payloads("result")), len(scada.get_payloads("status"))
        with DaemonProcess(station, "--camera", camera, "--broker", broker.url) as daemon:
            assert daemon.wait() == 0
        scada.wait_for_payload("status", lambda status: not status["online"], skip=status_count)
        results = scada.get_payloads("result")[result_count:]
        for field in ("verdict", "score", "threshold", "fault"):
            assert [result[field] for result in results] == [result[field] for result in inspected]
        assert [result["seq"] for result in results] == list(range(1, len(image_paths) + 1))
        assert {result["code"] for result in results} == {21, 22}
        assert "int8" in results[0]["backend"]
    assert [result["source"] for result in scada.get_payloads("result")[: len(image_paths)]] == list(
        map(str, image_paths)
    )
    assert scada.get_payloads("history") == scada.get_payloads("result")
    assert scada.get_payloads("status")[-1]["counters"]["total"] == 2 * len(image_paths)
    assert wait_for_alert(scada, "fault")["fault"]
    with broker.create_subscriber() as late_subscriber:
        assert not late_subscriber.wait_for_payload("status")["online"]
        assert [message.topic for message in late_subscriber.messages] == [f"siamese-edge/{STATION_NAME}/status"]


def test_results_are_printed_without_broker_and_unreadable_file_returns_error(taught_station, tmp_path):
    parts = write_part_images(tmp_path / "parts", taught_station, ["ok", "nok"])
    (parts / "9999.png").write_bytes(b"not an image")
    with DaemonProcess(taught_station, "--camera", parts) as daemon:
        assert daemon.wait() == 0
    assert [json.loads(text)["verdict"] for text in daemon.stdout.splitlines()] == ["ok", "nok", "error"]


def test_directory_playback_waits_for_broker(taught_station, tmp_path):
    configure_station(taught_station)
    parts, broker = write_part_images(tmp_path / "parts", taught_station, ["nok", "ok"]), Broker(tmp_path)
    with DaemonProcess(taught_station, "--camera", parts, "--broker", broker.url) as daemon:
        daemon.wait_for_log(f"The broker at 127.0.0.1:{broker.port} cannot be reached")
        daemon.process.send_signal(signal.SIGSTOP)  # until the subscriber has connected
        with broker, broker.create_subscriber() as scada:
            daemon.process.send_signal(signal.SIGCONT)
            assert daemon.wait() == 0
            scada.wait_for_payload("status", lambda status: not status["online"])
    assert [result["verdict"] for result in scada.get_payloads("result")] == ["nok", "ok"]
    assert daemon.log.count("cannot be reached") == 1


@pytest.fixture
def untaught_station(cli, bundle, tmp_path):
    cli("init", tmp_path / "untaught", "--encoder", bundle.directory)
    return configure_station(tmp_path / "untaught").directory


def test_untaught_station_exits_on_directory_source(cli, untaught_station, taught_station, tmp_path):
    parts = write_part_images(tmp_path / "parts", taught_station, ["ok"])
    completed = cli("run", "--station", untaught_station, "--camera", parts, check=False, timeout=TIMEOUT_S)
    assert (completed.returncode, completed.stdout) == (1, "")
    assert "siamese-edge register" in completed.stderr.splitlines()[-1]


def test_untaught_station_with_page_starts_playback_once_taught(
    cli, untaught_station, taught_station, broker, scada, tmp_path
):
    parts = write_part_images(tmp_path / "parts", taught_station, ["ok"] * 3)
    options = ["--camera", parts, "--broker", broker.url, "--web", find_free_port()]
    with DaemonProcess(untaught_station, *options) as daemon:
        status = scada.wait_for_payload("status", lambda status: status["heartbeat"] > 2)
        assert not status["ready"] and "siamese-edge register" in status["error"]
        assert "siamese-edge register" in daemon.log and not scada.get_payloads("result")
        cli("register", "--station", untaught_station, "--good", parts)
        assert daemon.wait() == 0
    assert scada.wait_for_payload("result", lambda result: result["seq"] == 3)["revision"] == 1


def test_daemon_applies_new_revision_and_exits_cleanly_on_sigterm(cli, configure_mqtt_station, scada, tmp_path):
    station = configure_mqtt_station("ok")
    part = tmp_path / "parts" / "0000.png"
    marked = cv2.circle(read_image(part), (200, 120), 14, (30, 30, 200), -1)
    cv2.imwrite(str(part), marked)
    with DaemonProcess(station.directory) as daemon:
        revision = wait_for_ready(scada)["revision"]
        assert scada.trigger_and_wait(STATION_NAME, 1)["fault"] != "red paint"
        cli("register", "--station", station.directory, "--fault", "red paint", "--box", "184,104,32,32", part)
        scada.wait_for_payload("status", lambda status: status["revision"] == revision + 1)
        result = scada.trigger_and_wait(STATION_NAME, 2)
        assert (result["verdict"], result["fault"], result["revision"]) == ("nok", "red paint", revision + 1)

        second = cli("run", "--station", station.directory, check=False)
        assert second.returncode == 1 and "already running" in second.stderr
        assert daemon.stop() == 0
    assert scada.wait_for_payload("status", lambda status: not status["online"])["error"] == "The station was stopped."
    assert Station.open(station.directory).load_recipe().revision == revision + 1


def test_systemd_receives_extend_timeout_ready_watchdog_and_stopping(configure_mqtt_station, scada):
    address = f"siamese-edge-test-{find_free_port()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{address}")
        systemd.settimeout(TIMEOUT_S)
        with DaemonProcess(configure_mqtt_station("ok").directory, env={"NOTIFY_SOCKET": f"@{address}"}) as daemon:
            notifications = []

            def receive_and_compare(message):
                notifications.append(systemd.recv(4096).decode())
                return notifications[-1] == message

            wait_until(lambda: receive_and_compare("WATCHDOG=1"))
            assert notifications[0].startswith("EXTEND_TIMEOUT_USEC=") and notifications[-2] == "READY=1"
            daemon.process.terminate()
            wait_until(lambda: receive_and_compare("STOPPING=1"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--camera", "missing-source"], "missing-source"),
        (["--broker", "mqtt://me:secret@localhost"], "mqtt.password_file"),
        (["--trigger", "mqtt"], "--broker"),
    ],
)
def test_invalid_option_prints_one_line_with_cause(cli, taught_station, options, cause):
    completed = cli("run", "--station", taught_station, *options, check=False)
    assert (completed.returncode, completed.stdout, len(completed.stderr.splitlines())) == (1, "", 1)
    assert cause in completed.stderr and "secret" not in completed.stderr


def test_startup_failure_is_published_in_status(cli, configure_mqtt_station, scada):
    station = configure_mqtt_station("ok")
    assert cli("run", "--station", station.directory, "--camera", "missing-source", check=False).returncode == 1
    status = scada.wait_for_payload("status")
    assert not status["online"] and not status["ready"] and "missing-source" in status["error"]
