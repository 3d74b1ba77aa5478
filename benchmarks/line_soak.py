"""A soak test of the installed daemon: 100,000 triggers, then 100,000 more while its broker is down.

    python -m benchmarks.line_soak [--triggers N]

It measures everything except the inspection, so the pretrained encoder runs on 64 x 64 images to keep the run short.
The overhead is the PLC's round trip minus the inspection time, and includes reading the frame.
"""

import argparse
import json
import math
import queue
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from paho.mqtt.client import MQTTMessage

from siamese_edge.deploy.demo.parts import make_part
from siamese_edge.deploy.plc_simulator import ModbusPlcClient, wait_for_ready
from siamese_edge.deploy.pretrained_encoder import get_pretrained_bundle
from siamese_edge.deploy.stations import init_station
from siamese_edge.edge.config.transports import MqttSettings
from siamese_edge.edge.core.types import Image, Size
from siamese_edge.edge.model.bundle import Bundle
from siamese_edge.edge.station.draft import Draft
from siamese_edge.edge.station.labeled_image import LabeledImage
from siamese_edge.edge.station.station import Station
from siamese_edge.edge.storage.history.search import History
from siamese_edge.edge.transports.mqtt.connection import MqttConnection
from tests.support.broker import Broker, find_free_port, wait_until
from tests.support.daemon import DaemonProcess, build_station_topic, configure_station

IMAGE_SIZE = Size(64, 64)
FRAME_COUNT = 200
TEACH_COMMAND_COUNT = 5
MAX_PENDING_MODBUS_TRIGGERS = 8
HISTORY_TIMEOUT_S = 3600
REPLY_TIMEOUT_S = 120


class StoredResult(NamedTuple):
    id: int
    trigger: int | None
    verdict: str


class LineClient:
    """Acts as both PLC and SCADA. It stores little per message, so that it does not distort the measurement."""

    def __init__(self, broker: Broker) -> None:
        self.results: queue.SimpleQueue[tuple[float, dict[str, Any]]] = queue.SimpleQueue()
        """(time of receipt, payload)"""
        self.result_count_by_trigger: Counter[int] = Counter()
        self.history_ids: list[int] = []
        self.replies: list[dict[str, Any]] = []
        self.is_station_ready = False
        topics = [build_station_topic(kind) for kind in ("result", "history", "reply", "compact/status")]
        self.connection = MqttConnection(MqttSettings(broker=broker.url), Path(), "benchmark", topics, self._on_message)

    def _on_message(self, message: MQTTMessage) -> None:
        now, kind, payload = time.perf_counter(), message.topic.rpartition("/")[2], json.loads(message.payload)
        if kind == "result":
            self.result_count_by_trigger[payload["trigger"]] += 1
            self.results.put((now, payload))
        elif kind == "history":
            self.history_ids.append(payload["id"])
        elif kind == "reply":
            self.replies.append(payload)
        else:
            self.is_station_ready = bool(payload["ready"])


def render_part_image(seed: int, label: str) -> Image:
    return np.asarray(cv2.resize(make_part(seed, label).image, IMAGE_SIZE, interpolation=cv2.INTER_AREA), np.uint8)


def create_station(directory: Path, broker: Broker) -> Station:
    bundle = get_pretrained_bundle().copy_to(directory / "encoder")
    Bundle.write(bundle.directory, bundle.manifest.model_copy(update={"input_size": IMAGE_SIZE}), {})
    station = init_station(directory / "station", bundle.directory)
    draft = Draft(station, "benchmark")
    labels = ["good"] * 20 + ["stain"] * 5
    draft.add_images(LabeledImage(render_part_image(seed, label), label) for seed, label in enumerate(labels))
    draft.commit()
    frame_directory = directory / "frames"
    frame_directory.mkdir()
    for seed in range(FRAME_COUNT):
        image = render_part_image(1000 + seed, "good" if seed % 20 else "stain")
        cv2.imwrite(str(frame_directory / f"{seed}.bmp"), image)
    return configure_station(
        station.directory,
        camera={"source": str(frame_directory), "loop": True},
        trigger={"mode": "mqtt", "deadline_ms": 2000},
        mqtt={"broker": broker.url, "teaching": True, "stall_ms": 500},
    )


def read_memory_mb(daemon: DaemonProcess, field: str = "VmRSS") -> int:
    """`field` is a line of /proc/PID/status: VmRSS for the current value, VmHWM for the peak."""
    lines = Path(f"/proc/{daemon.process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 // 10**6


def run_soak(station: Station, broker: Broker, trigger_count: int) -> None:
    """Trigger over MQTT, with evenly spaced teach commands and one restart of the broker."""
    client, overheads_ms, teaching_overheads_ms, memory_mb, teach_count = LineClient(broker), [], [], [], 0
    with client.connection, DaemonProcess(station.directory) as daemon:
        wait_until(lambda: client.is_station_ready)
        for trigger_id in range(1, trigger_count + 1):
            sent_at = time.perf_counter()
            client.connection.publish(build_station_topic("trigger"), str(trigger_id))
            if trigger_id == trigger_count // 2:
                broker.kill()
                time.sleep(2)
                client.is_station_ready = False
                broker.start()
                wait_until(lambda: client.is_station_ready)
            with suppress(queue.Empty):
                while (entry := client.results.get(timeout=3))[1]["trigger"] != trigger_id:
                    pass
                received_at, result = entry
                overheads_ms.append((received_at - sent_at) * 1000 - result["latency_ms"])
                if len(client.replies) < teach_count:
                    teaching_overheads_ms.append(overheads_ms[-1])
                next_teach_trigger = (teach_count + 0.2) * trigger_count / TEACH_COMMAND_COUNT + teach_count
                if teach_count < TEACH_COMMAND_COUNT and trigger_id > next_teach_trigger:
                    label = "good" if result["verdict"] == "ok" else "stain"
                    command = {"command": "teach", "result": result["id"], "label": label}
                    teach_count += client.connection.publish(build_station_topic("command"), json.dumps(command))
            if trigger_id % (trigger_count // 10) == 0:
                memory_mb.append(read_memory_mb(daemon))
        # A command that was sent while the broker restarted gets no reply.
        timeout_at = time.monotonic() + REPLY_TIMEOUT_S
        wait_until(lambda: len(client.replies) == teach_count or time.monotonic() > timeout_at, timeout=math.inf)
        peak_mb = read_memory_mb(daemon, "VmHWM")
        stored_results = drain_history_and_stop(station, client, daemon)
    stored_counts, live_counts = Counter(result.trigger for result in stored_results), client.result_count_by_trigger
    assert set(stored_counts.values()) == set(live_counts.values()) == {1} and set(live_counts) <= set(stored_counts)
    verdict_counts = dict(Counter(result.verdict for result in stored_results))
    print(f"{trigger_count} triggers: {len(stored_counts)} reached the station and have one result each")
    print(f"  {len(live_counts)} results were received live; verdicts: {verdict_counts}")
    print(
        f"  {sum(reply['done'] for reply in client.replies)} of {teach_count} teach commands done, one broker restart"
    )
    for reply in client.replies:
        if not reply["done"]:
            print(f"  rejected: {reply}")
    for name, values_ms in (("all", overheads_ms), ("while teaching", teaching_overheads_ms or [0])):
        median, p99, maximum = np.percentile(values_ms, [50, 99, 100])
        print(f"  overhead beyond inspection, {name}: median {median:.1f}, p99 {p99:.1f}, maximum {maximum:.1f} ms")
    print(f"  memory after each tenth: {memory_mb} MB, peak {peak_mb} MB", flush=True)


def run_broker_outage(station: Station, broker: Broker, trigger_count: int) -> None:
    """Trigger over Modbus while the broker is down, then measure how long the history backlog takes to arrive."""
    port, client, memory_mb = find_free_port(), LineClient(broker), []
    configure_station(station.directory, trigger={"mode": "modbus"}, modbus={"host": "127.0.0.1", "port": port})
    plc = ModbusPlcClient("127.0.0.1", port)
    with client.connection, DaemonProcess(station.directory) as daemon, closing(plc):
        wait_until(lambda: client.is_station_ready)
        broker.kill()
        status = wait_for_ready(plc)
        sent_count = result_count = 0
        while result_count < trigger_count:
            while sent_count < min(result_count + MAX_PENDING_MODBUS_TRIGGERS, trigger_count):
                sent_count += 1
                plc.send_trigger(sent_count, 0)
            result_count = max([result_count, *(result.seq for result in plc.poll_results())])
            if result_count >= (len(memory_mb) + 1) * trigger_count / 10:
                memory_mb.append(read_memory_mb(daemon))
        broker.start()
        started_at = time.perf_counter()
        stored_results = drain_history_and_stop(station, client, daemon, status.boot)
        print(f"broker down for {len(stored_results)} results: memory after each tenth: {memory_mb} MB")
        print(f"  SCADA had received all of them {time.perf_counter() - started_at:.0f} s after the broker's start")


def drain_history_and_stop(
    station: Station, client: LineClient, daemon: DaemonProcess, boot_id: int | None = None
) -> list[StoredResult]:
    """Stop the daemon once `client` has its last history row. Return the stored results, oldest first."""
    history = History(station.database)
    wait_until(
        lambda: client.history_ids[-1:] == [entry.record.id for entry in history.list_entries(limit=1)],
        timeout=HISTORY_TIMEOUT_S,
    )
    assert daemon.stop() == 0
    records = (entry.record for entry in history.iterate_entries() if boot_id in (None, entry.record.boot_id))
    stored_results = [StoredResult(record.id, record.result.trigger, record.result.verdict) for record in records][::-1]
    received_ids = list(dict.fromkeys(client.history_ids))
    assert received_ids == sorted(received_ids), "the history arrived out of order"
    missing_count = len({result.id for result in stored_results} - set(received_ids))
    duplicate_count = len(client.history_ids) - len(received_ids)
    print(f"history topic: {len(received_ids)} results in order, {missing_count} missing, {duplicate_count} duplicated")
    return stored_results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--triggers", type=int, default=100_000)
    count = parser.parse_args().triggers
    with tempfile.TemporaryDirectory() as temporary_directory, Broker(Path(temporary_directory)) as mosquitto:
        benchmark_station = create_station(Path(temporary_directory), mosquitto)
        run_soak(benchmark_station, mosquitto, count)
        run_broker_outage(benchmark_station, mosquitto, count)
