"""The duration of a recipe switch over MQTT, and the daemon's memory, with full-size images.

    python -m benchmarks.line_switch

The three recipes have different image sizes. A teach command follows the last switch.
"""

import statistics
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from benchmarks.line_soak import read_memory_mb
from siamese_edge.deploy.demo.parts import make_part
from siamese_edge.deploy.stations import init_station
from siamese_edge.edge.core.types import Image, Size
from siamese_edge.edge.station.draft import Draft
from siamese_edge.edge.station.labeled_image import LabeledImage
from tests.support.broker import Broker
from tests.support.daemon import (
    STATION_NAME,
    DaemonProcess,
    build_station_topic,
    configure_station,
    send_command,
    wait_for_ready,
)

IMAGE_SIZES = [Size(1280, 960), Size(1024, 1024), Size(1280, 720)]


def render_part_image(seed: int, label: str, size: Size) -> Image:
    return np.asarray(cv2.resize(make_part(seed, label).image, size), np.uint8)


def measure_recipe_switch(directory: Path, broker: Broker) -> None:
    station = init_station(directory / "station")
    for number, size in enumerate(IMAGE_SIZES, 1):
        draft = (
            Draft.for_new_recipe(station, "benchmark", f"part {number}") if number > 1 else Draft(station, "benchmark")
        )
        labels = ["good"] * 20 + ["scratch", "dent"] * 5
        draft.add_images(LabeledImage(render_part_image(seed, label, size), label) for seed, label in enumerate(labels))
        draft.commit()
    cv2.imwrite(str(directory / "part.jpg"), render_part_image(1000, "stain", IMAGE_SIZES[0]))
    camera, mqtt = {"source": str(directory / "part.jpg"), "loop": True}, {"broker": broker.url, "teaching": True}
    configure_station(station.directory, camera=camera, trigger={"mode": "mqtt"}, mqtt=mqtt)
    with broker.create_subscriber() as subscriber, DaemonProcess(station.directory) as daemon:
        wait_for_ready(subscriber)
        results = [subscriber.trigger_and_wait(STATION_NAME, trigger) for trigger in range(100)]
        print(f"memory while inspecting: {read_memory_mb(daemon)} MB")
        for number in [2, 3, 1] * 10:
            time.sleep(0.3)
            assert send_command(subscriber, "switch_recipe", recipe=number)["done"]
        commands_at, replies_at = (
            [message.timestamp for message in subscriber.messages if message.topic == build_station_topic(kind)]
            for kind in ("command", "reply")
        )
        times_ms = [1000 * (end - start) for start, end in zip(commands_at, replies_at)]
        print(
            f"command to reply: first {times_ms[0]:.0f}, median {statistics.median(times_ms):.0f}, "
            f"maximum {max(times_ms):.0f} ms"
        )
        print(f"memory with {len(IMAGE_SIZES)} recipes used: {read_memory_mb(daemon)} MB")
        assert send_command(subscriber, "teach", result=results[-1]["id"], label="stain")["done"]
        print(f"memory after teaching: {read_memory_mb(daemon)} MB, peak {read_memory_mb(daemon, 'VmHWM')} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory, Broker(Path(temporary_directory)) as mosquitto:
        measure_recipe_switch(Path(temporary_directory), mosquitto)
