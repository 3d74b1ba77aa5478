"""Measures how much five viewers of the page increase the inspection latency.

The installed daemon inspects generated parts. Intervals without and with viewers alternate, so that a change in the
machine's load affects both. Each viewer is a signed-in thread of this process that polls /api/live.
"""

import argparse
import http.client
import json
import re
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from siamese_edge.deploy.demo.parts import write_parts
from siamese_edge.deploy.demo.scenario import teach_initial_parts
from siamese_edge.deploy.stations import init_station
from siamese_edge.edge.config.loader import SETTINGS_FILE_NAME
from siamese_edge.edge.storage.settings_file import write_settings
from siamese_edge.edge.storage.users import UserStore

INTERVAL_S = 5


def poll_live_state(address: str, token: str, deadline: float) -> int:
    """Poll until the monotonic time `deadline`, and return the number of images received."""
    connection, image_count = http.client.HTTPConnection(address), 0
    while time.monotonic() < deadline:
        connection.request("GET", "/api/live", headers={"Authorization": f"Bearer {token}"})
        image_count += b"data:image/jpeg" in connection.getresponse().read()
    connection.close()
    return image_count


def run_benchmark(work_directory: Path, fps: float, viewers: int, rounds: int) -> None:
    station = init_station(work_directory / "station", profile="fast")
    teach_initial_parts(station)
    camera = station.settings.camera.model_copy(update={"fps": fps, "loop": True})
    write_settings(station.directory / SETTINGS_FILE_NAME, station.settings.model_copy(update={"camera": camera}))
    write_parts(work_directory / "parts", {"good": 47, "scratch": 2, "dent": 1}, seed=1)
    users = UserStore(station.database)
    users.add_user("viewer", "viewer", "benchmark", "benchmark")
    token = users.create_session("viewer", "benchmark", duration_hours=1) or ""
    executable_path = Path(sys.executable).with_name("siamese-edge")
    command = [
        executable_path,
        "run",
        "--station",
        station.directory,
        "--camera",
        work_directory / "parts",
        "--web",
        "0",
    ]
    all_latencies: list[float] = []
    latencies: dict[int, list[float]] = {0: [], viewers: []}
    image_count = 0
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as daemon:
        assert daemon.stdout and daemon.stderr
        try:
            address = next(match[1] for line in daemon.stderr if (match := re.search(r"http://(\S+)/", line)))
            results = (json.loads(line)["latency_ms"] for line in daemon.stdout)
            threading.Thread(target=all_latencies.extend, args=(results,), daemon=True).start()
            poll_live_state(address, token, time.monotonic() + 2)  # warm-up
            for count in [0, viewers] * rounds:
                start_index, deadline = len(all_latencies), time.monotonic() + INTERVAL_S
                with ThreadPoolExecutor(viewers) as pool:
                    image_count += sum(
                        pool.map(poll_live_state, [address] * count, [token] * count, [deadline] * count)
                    )
                time.sleep(max(0, deadline - time.monotonic()))
                latencies[count] += all_latencies[start_index:]
        finally:
            daemon.terminate()
    print("| viewers | parts | median | 99th percentile |\n|---|---|---|---|")
    for count, values in latencies.items():
        print(f"| {count} | {len(values)} | {np.median(values):.1f} ms | {np.percentile(values, 99):.1f} ms |")
    relative_change = np.percentile(latencies[viewers], 99) / np.percentile(latencies[0], 99) - 1
    image_rate = image_count / (viewers * rounds * INTERVAL_S)
    print(f"\nThe 99th percentile changes by {relative_change:+.0%}. Images a second per viewer: {image_rate:.1f}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fps", type=float, default=30)
    parser.add_argument("--viewers", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=12, help=f"each takes {2 * INTERVAL_S} s")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        run_benchmark(Path(temporary_directory), args.fps, args.viewers, args.rounds)
