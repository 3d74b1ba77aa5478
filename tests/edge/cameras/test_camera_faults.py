"""Camera faults, through the daemon and Mosquitto. Good and faulty parts alternate to expose stale verdicts."""

import itertools
from contextlib import contextmanager

import cv2
import numpy as np

from siamese_edge.edge.station.station import Station
from tests.support.broker import Broker, wait_until
from tests.support.cameras import PASSWORD, GigeCamera, MjpegCamera, RtspCamera, in_network_namespace, truncate_jpeg
from tests.support.daemon import STATION_NAME, DaemonProcess, configure_station, wait_for_ready

PASS_CODE = 1


def load_part_images(station_directory):
    """Return an image for each of the verdicts "ok" and "nok"."""
    station = Station.open(station_directory)
    exemplars = {exemplar.label: exemplar for exemplar in reversed(station.load_recipe().exemplars)}
    return {"ok": station.read_exemplar(exemplars["good"]), "nok": station.read_exemplar(exemplars["dent"])}


class ProductionLine:
    """Puts parts in front of the camera and triggers the station."""

    def __init__(self, subscriber, camera, images):
        self.subscriber, self.camera, self.images = subscriber, camera, images
        self.trigger_ids = itertools.count(1)

    def inspect_image(self, image):
        self.camera.scene = image
        return self.subscriber.trigger_and_wait(STATION_NAME, next(self.trigger_ids))

    def assert_verdicts_match_parts(self):
        """End with a good part in view. Errors are retried: CPU load and a reconnecting camera can cause them."""
        for expected in ("nok", "ok"):
            verdicts = (self.inspect_image(self.images[expected])["verdict"] for _ in itertools.count())
            assert wait_until(lambda: (verdict := next(verdicts)) != "error" and verdict, "a verdict") == expected  # noqa: B023

    def assert_only_errors(self):
        """End with a good part in view, so that `assert_verdicts_match_parts` detects a stale frame."""
        results = [self.inspect_image(self.images[verdict]) for verdict in ("nok", "ok") * 2]
        assert [result["verdict"] for result in results] == ["error"] * 4

    def wait_for_alert(self, kind, raised=True):
        self.subscriber.wait_for_next_payload(
            "status", lambda status: any(alert["alert"] == kind for alert in status["alerts"]) == raised
        )
        if raised:
            self.subscriber.wait_for_payload("alert", lambda alert: alert["alert"] == kind and alert["raised"])


@contextmanager
def run_line(station_directory, camera, images, mode="mqtt"):
    is_hardware = mode == "hardware"
    # Hardware results are compared one by one, so CPU load must not cause an additional outage.
    station = configure_station(station_directory, camera={"timeout_ms": 10_000} if is_hardware else {})
    station.set_mode("live", "test")
    source = camera.source if is_hardware else camera.url
    with Broker(station_directory.parent) as broker, broker.create_subscriber() as subscriber:
        with DaemonProcess(station_directory, "--camera", source, "--broker", broker.url, "--trigger", mode) as daemon:
            wait_for_ready(subscriber)
            line = ProductionLine(subscriber, camera, images)
            yield line
            assert daemon.stop() == 0
        if not is_hardware:
            answered_ids = [result["trigger"] for result in subscriber.get_payloads("result")]
            assert answered_ids == list(range(1, next(line.trigger_ids)))
        assert PASSWORD not in daemon.log + daemon.stdout
        assert not any(PASSWORD.encode() in message.payload for message in subscriber.messages)


def test_suspended_disconnected_or_resized_stream_passes_no_part_and_recovers(taught_station, tmp_path):
    images = load_part_images(taught_station)
    with RtspCamera(tmp_path, images["ok"]) as camera, run_line(taught_station, camera, images) as line:
        line.assert_verdicts_match_parts()
        for inject_fault, clear_fault in ((camera.suspend, camera.resume), (camera.stop, camera.start)):
            inject_fault()
            line.assert_only_errors()
            line.wait_for_alert("camera")
            clear_fault()
            line.assert_verdicts_match_parts()
            line.wait_for_alert("camera", raised=False)

        camera.stop()
        camera.scene = small_image = cv2.resize(images["ok"], None, fx=0.5, fy=0.5)
        camera.start()
        wait_until(lambda: line.inspect_image(small_image)["reason_code"] == "camera_resolution_changed")
        assert line.subscriber.get_payloads("result")[-1]["verdict"] == "error"
        line.subscriber.wait_for_payload("status", lambda status: "resolution" in (status["camera_error"] or ""))
        camera.stop()
        camera.scene = images["ok"]
        camera.start()
        line.assert_verdicts_match_parts()


def test_repeated_or_truncated_jpegs_pass_no_part(taught_station):
    images = load_part_images(taught_station)
    with MjpegCamera(images["ok"], fps=15) as camera, run_line(taught_station, camera, images) as line:
        line.assert_verdicts_match_parts()
        camera.repeats_frame = True
        line.assert_only_errors()
        wait_until(lambda: line.inspect_image(images["ok"])["reason_code"] == "camera_frozen")
        camera.repeats_frame = False
        line.assert_verdicts_match_parts()
        camera.transform_jpeg = truncate_jpeg
        line.assert_only_errors()
        wait_until(lambda: line.inspect_image(images["ok"])["reason_code"] == "frame_damaged")
        camera.transform_jpeg = bytes
        line.assert_verdicts_match_parts()


def test_dark_saturated_or_blurred_frames_raise_an_alert_without_a_trigger_and_pass_no_part(taught_station, tmp_path):
    images = load_part_images(taught_station)
    degradations = {
        "image_too_dark": lambda image: image // 16,
        "image_saturated": lambda image: cv2.convertScaleAbs(image, alpha=12),
        "image_blurred": lambda image: cv2.GaussianBlur(image, (0, 0), 5),
    }
    with RtspCamera(tmp_path, images["ok"]) as camera, run_line(taught_station, camera, images) as line:
        for reason_code, degrade in degradations.items():
            line.assert_verdicts_match_parts()
            line.wait_for_alert("picture", raised=False)
            camera.scene = degrade(images["ok"])
            line.wait_for_alert("picture")
            results = [line.inspect_image(degrade(images[verdict])) for verdict in ("nok", "ok")]
            assert [result["verdict"] for result in results] == ["error"] * 2
            wait_until(lambda: line.inspect_image(camera.scene)["reason_code"] == reason_code)  # noqa: B023


@in_network_namespace
def test_hardware_trigger_passes_only_good_parts_whose_frame_arrived(taught_station, tmp_path):
    images = load_part_images(taught_station)
    good, faulty = images["ok"], images["nok"]
    with GigeCamera(tmp_path, good) as camera, run_line(taught_station, camera, images, "hardware") as line:

        def send_part(image, command="pulse", result_count=1):
            expected_count = len(line.subscriber.get_payloads("result")) + result_count
            camera.set_image(image)
            camera.send_command(command)
            wait_until(lambda: len(line.subscriber.get_payloads("result")) >= expected_count, "the part's result")

        send_part(good)
        send_part(faulty, "lost-pulse", result_count=0)
        send_part(good, result_count=2)
        camera.stop()
        line.wait_for_alert("camera")
        camera.start()
        line.wait_for_alert("camera", raised=False)
        send_part(faulty)
        send_part(np.zeros_like(good))
        send_part(faulty)
        send_part(good)
        results = line.subscriber.get_payloads("result")
    expected = [(1, "ok"), (2, "error"), (3, "ok"), (None, "error"), (4, "nok"), (5, "error"), (6, "nok"), (7, "ok")]
    assert [(result["trigger"], result["verdict"]) for result in results] == expected, results
    assert [result["code"] == PASS_CODE for result in results] == [verdict == "ok" for _, verdict in expected]


def test_arrival_mode_gives_one_result_for_the_bolt_in_a_real_video(taught_station, data_directory, cli):
    completed = cli(
        "run", "--station", taught_station, "--camera", data_directory / "video/bolts.gif", "--trigger", "arrival"
    )
    (line,) = completed.stdout.splitlines()
    assert '"trigger": 1,' in line
    assert '"verdict": "ok"' not in line
