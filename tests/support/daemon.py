"""Runs a station's daemon for a test: as the installed command, or on a thread where a test needs its objects."""

import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from siamese_edge.edge.config.loader import SETTINGS_FILE_NAME
from siamese_edge.edge.config.station import StationSettings
from siamese_edge.edge.runtime.daemon import Daemon
from siamese_edge.edge.station.station import Station
from siamese_edge.edge.storage.settings_file import write_settings
from siamese_edge.edge.transports.registry import select_transports
from tests.support.broker import TIMEOUT_S, wait_until

EXECUTABLE_PATH = Path(sys.executable).with_name("siamese-edge")
STATION_NAME = "press-3"
LONG_TIMEOUT_SETTINGS = {
    "trigger": {"deadline_ms": 30_000, "frame_tolerance_ms": 30_000},
    "mqtt": {"stall_ms": 30_000},
    "alerts": {"clear_after_s": 0.2},
}
"""Keeps the load on a test machine from turning verdicts into errors."""


def build_station_topic(kind):
    return f"siamese-edge/{STATION_NAME}/{kind}"


def configure_station(station_directory, **sections):
    """Rewrite station.yaml with the keys in `sections` changed, and return the station."""
    values = Station.open(station_directory).settings.model_dump() | {"name": STATION_NAME}
    for changes in (LONG_TIMEOUT_SETTINGS, sections):
        for section, keys in changes.items():
            values[section] = values[section] | keys
    write_settings(station_directory / SETTINGS_FILE_NAME, StationSettings.model_validate(values))
    return Station.open(station_directory)


def write_part_images(output_directory, station_directory, verdicts):
    """Write a slightly noisy copy of a good or a faulty exemplar for each verdict. Return `output_directory`."""
    station, rng = Station.open(station_directory), np.random.default_rng(0)
    output_directory.mkdir()
    for index, verdict in enumerate(verdicts):
        exemplars = [exemplar for exemplar in station.load_recipe().exemplars if exemplar.is_good == (verdict == "ok")]
        image = station.read_exemplar(exemplars[index % len(exemplars)])
        noisy = np.clip(image + rng.normal(0, 0.7, image.shape).round(), 0, 255).astype(np.uint8)
        cv2.imwrite(str(output_directory / f"{index:04}.png"), noisy)
    return output_directory


class DaemonProcess:
    """`siamese-edge run`. `prefix` is a wrapper command, such as `unshare`."""

    def __init__(self, station_directory, *options, env=None, prefix=()):
        self._stdout_path, self._log_path = (
            Path(f"{station_directory}-{id(self)}.{suffix}") for suffix in ("out", "log")
        )
        with self._stdout_path.open("w") as stdout, self._log_path.open("w") as log:
            arguments = [*prefix, EXECUTABLE_PATH, "run", "--station", station_directory, *options]
            self.process = subprocess.Popen(
                list(map(str, arguments)), stdout=stdout, stderr=log, env=os.environ | (env or {})
            )

    @property
    def stdout(self):
        return self._stdout_path.read_text()

    @property
    def log(self):
        return self._log_path.read_text()

    def wait_for_log(self, text):
        wait_until(lambda: text in self.log or self.process.poll() is not None, f"{text!r} in the log")
        assert text in self.log

    def wait(self):
        return self.process.wait(2 * TIMEOUT_S)

    def stop(self):
        self.process.terminate()
        return self.wait()

    def __enter__(self):
        return self

    def __exit__(self, error, *_):
        self.process.kill()
        self.process.wait()
        if error:
            print(self.log)
        assert "Traceback" not in self.log, self.log


@contextmanager
def run_daemon_in_thread(station, source=None):
    with Daemon(station, select_transports(station.settings), source) as daemon:
        thread = threading.Thread(target=daemon.run, kwargs={"wait_for_teaching": True}, daemon=True)
        thread.start()
        try:
            wait_until(lambda: daemon.status.heartbeat, "the first heartbeat")
            yield daemon
        finally:
            daemon.stop()
            thread.join(TIMEOUT_S)


def wait_for_ready(scada):
    return scada.wait_for_next_payload("status", lambda status: status["ready"])


def wait_for_alert(scada, kind, raised=True):
    return scada.wait_for_payload("alert", lambda alert: (alert["alert"], alert["raised"]) == (kind, raised))


def send_command(scada, name, **fields):
    """Publish a command and return its reply."""
    command_id = len(scada.get_payloads("reply"))
    scada.publish(build_station_topic("command"), {"id": command_id, "command": name, **fields})
    return scada.wait_for_payload("reply", lambda reply: reply["id"] == command_id, skip=command_id)
