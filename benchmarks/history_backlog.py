"""Sends a history backlog to a slow subscriber through Mosquitto, while a PLC keeps triggering on good parts.

    python -m benchmarks.history_backlog [--rows N] [--subscriber-ms MS] [--link-kbit-s RATE]

The broker has its default queue limits. With --link-kbit-s, all connections from the station to the broker share one
emulated link of that rate. --rows 0 gives the error rate without a backlog.
"""

import argparse
import asyncio
import tempfile
import threading
import time
from collections import Counter
from contextlib import closing, suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import yaml
from paho.mqtt.client import Client

from tests.support.broker import Broker, find_free_port
from tests.support.daemon import STATION_NAME, DaemonProcess, wait_for_ready
from tests.support.records import make_record, store_records
from tests.support.tiny import create_tiny_station, make_small_part

TRIGGER_INTERVAL_S = 0.2
STALL_MS = 150
"""The camera is a recording, which has no frame tolerance. This stands in for the stall limit of a live camera."""
MIN_TRIGGER_COUNT = 100
IDLE_TIMEOUT_S = 15
MAX_OVERSLEEP_S = 0.1
SEGMENT_BYTES = 1448
HEADER_BYTES = 66


class SlowLink:
    """A TCP proxy whose clients share one first-in, first-out uplink."""

    def __init__(self, broker_port: int, bits_per_s: float) -> None:
        self.port, self._broker_port, self._bits_per_s = find_free_port(), broker_port, bits_per_s
        self._idle_at = 0.0
        threading.Thread(target=asyncio.run, args=(self._serve(),), daemon=True).start()

    async def _serve(self) -> None:
        await (await asyncio.start_server(self._connect, "127.0.0.1", self.port)).serve_forever()

    async def _connect(self, station_reader: asyncio.StreamReader, station_writer: asyncio.StreamWriter) -> None:
        broker_reader, broker_writer = await asyncio.open_connection("127.0.0.1", self._broker_port)
        await asyncio.gather(
            self._relay(station_reader, broker_writer, is_uplink=True),
            self._relay(broker_reader, station_writer, is_uplink=False),
        )

    async def _relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, is_uplink: bool) -> None:
        loop = asyncio.get_running_loop()
        with suppress(ConnectionError):
            while segment := await reader.read(SEGMENT_BYTES):
                if is_uplink:
                    transmission_s = 8 * (len(segment) + HEADER_BYTES) / self._bits_per_s
                    self._idle_at = max(self._idle_at, loop.time()) + transmission_s
                    loop.call_at(self._idle_at, writer.write, segment)
                else:
                    writer.write(segment)
        loop.call_at(self._idle_at + 0.001, writer.close)


def create_station(directory: Path, broker_port: int, row_count: int) -> Path:
    station = create_tiny_station(directory)
    camera_directory = directory / "camera"
    camera_directory.mkdir()
    for seed in range(2):
        cv2.imwrite(str(camera_directory / f"{seed}.png"), make_small_part(seed))
    settings = {
        "name": STATION_NAME,
        "backend": station.settings.backend,
        "camera": {"source": str(camera_directory), "loop": True},
        "trigger": {"mode": "mqtt"},
        "mqtt": {"broker": f"mqtt://127.0.0.1:{broker_port}", "stall_ms": STALL_MS},
    }
    (station.directory / "station.yaml").write_text(yaml.safe_dump(settings))
    store_records(station.database, map(make_record, range(1, row_count + 1)))
    return station.directory


def delay_messages(delay_s: float, client: Client) -> None:
    """Make `client` take `delay_s` per message on average, even if the scheduler extends single sleeps."""
    handle_message, busy_until = client.on_message, 0.0

    def handle_slowly(*arguments: Any) -> None:
        nonlocal busy_until
        assert handle_message
        busy_until = max(busy_until, time.monotonic() - MAX_OVERSLEEP_S) + delay_s
        time.sleep(max(0.0, busy_until - time.monotonic()))
        handle_message(*arguments)

    client.on_message = handle_slowly


def measure_backlog(broker: Broker, station_directory: Path, row_count: int, subscriber_delay_s: float) -> None:
    prefix = f"siamese-edge/{STATION_NAME}"
    with (
        closing(broker.create_subscriber(f"{prefix}/history", partial(delay_messages, subscriber_delay_s))) as scada,
        closing(broker.create_subscriber(f"{prefix}/status")) as status_subscriber,
        closing(broker.create_subscriber(f"{prefix}/result")) as plc,
        DaemonProcess(station_directory),
    ):
        wait_for_ready(status_subscriber)
        outcomes, round_trips_s, backlog_ids, read_count = Counter(), [], set(), 0
        started_at = progress_at = time.monotonic()
        for trigger_id in count(1):
            sent_at = time.monotonic()
            result = plc.trigger_and_wait(STATION_NAME, trigger_id)
            round_trips_s.append(time.monotonic() - sent_at)
            outcomes[result["reason_code"] or result["verdict"]] += 1
            time.sleep(TRIGGER_INTERVAL_S)
            rows = scada.get_payloads("history")
            if new_ids := {row["id"] for row in rows[read_count:] if row["id"] <= row_count}:
                backlog_ids.update(new_ids)
                progress_at = time.monotonic()
            read_count = len(rows)
            is_finished = len(backlog_ids) == row_count or time.monotonic() - progress_at > IDLE_TIMEOUT_S
            if is_finished and trigger_id >= MIN_TRIGGER_COUNT:
                break
    median_ms, max_ms = 1000 * np.percentile(round_trips_s, [50, 100])
    print(f"backlog: {len(backlog_ids)} of {row_count} rows received in {progress_at - started_at:.0f} s")
    print(f"triggers: {dict(outcomes)}; round trip: median {median_ms:.0f} ms, maximum {max_ms:.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--subscriber-ms", type=float, default=5)
    parser.add_argument("--link-kbit-s", type=float)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, Broker(Path(directory)) as broker:
        port = SlowLink(broker.port, 1000 * args.link_kbit_s).port if args.link_kbit_s else broker.port
        station_directory = create_station(Path(directory), port, args.rows)
        measure_backlog(broker, station_directory, args.rows, args.subscriber_ms / 1000)


if __name__ == "__main__":
    main()
