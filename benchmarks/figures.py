"""Prints the accuracy, drift and speed tables of docs/figures.md, in Markdown.

    python -m benchmarks.figures [accuracy] [drift] [speed] [--peer-python PATH]

It needs the image sets in SIAMESE_EDGE_DATA, and the scorer in `bench` beside them. `--peer-python` is the Python of an
environment with `anomalib[openvino]` 2.9. Without it, the tables have no rows for anomalib.
"""

import argparse
import csv
import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable, Generator, Iterable
from contextlib import contextmanager
from pathlib import Path
from statistics import mean, median

import cv2
import numpy as np

from siamese_edge.api import Station
from siamese_edge.edge.core.types import GOOD, Image
from siamese_edge.edge.utils.images import read_image
from siamese_edge.edge.utils.parallel import map_in_order

Episode = dict[str, list[str]]
"""The relative paths under the keys `teach` and `test`."""

DATA_DIRECTORY = Path(os.environ.get("SIAMESE_EDGE_DATA", Path(__file__).parents[2] / "shared" / "data"))
BENCH_DIRECTORY = DATA_DIRECTORY.parent / "bench"
COMMAND = Path(sys.executable).with_name("siamese-edge")
SCORER_OPTIONS = ["", "--init '--profile fast'", "--shots 0 --episodes 1", "--unseen --episodes 2"]
METRICS = ["auroc", "error", "false_rejects", "escapes", "best_error", "naming", "unknown", "teach_s"]
PEERS = ["padim", "dino252", "dino448"]
DRIFT_IMAGE_COUNT = 20  # good test images of each set
SPEED_SETS = ["screw", "ball_screw"]
SPEED_ROUND_COUNT = 2


def shift_image(image: Image) -> Image:
    height, width = image.shape[:2]
    translation = np.array([[1, 0, round(0.02 * width)], [0, 1, round(0.02 * height)]], float)
    return cv2.warpAffine(image, translation, (width, height), borderMode=cv2.BORDER_REFLECT)


DRIFTS: dict[str, Callable[[Image], Image]] = {
    "none": lambda image: image,
    "20% darker": lambda image: cv2.convertScaleAbs(image, alpha=0.8),
    "20% brighter": lambda image: cv2.convertScaleAbs(image, alpha=1.2),
    "blur": lambda image: cv2.GaussianBlur(image, (0, 0), (image.shape[0] * image.shape[1]) ** 0.5 / 640),
    "shift of 2%": shift_image,
}


def print_table(column_names: Iterable[str], rows: dict[str, Iterable[float | None]]) -> None:
    header = ["", *column_names]
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for name, values in rows.items():
        print(f"| {name} | {' | '.join('' if value is None else f'{value:.1f}' for value in values)} |", flush=True)


def run_command(*arguments: object) -> list[str]:
    """Return the lines of the standard output."""
    return subprocess.run(list(map(str, arguments)), capture_output=True, text=True, check=True).stdout.splitlines()


def run_scorer(*options: object) -> dict[str, dict[str, float]]:
    """Return the metrics by set name, and their means under `mean`."""
    *set_lines, mean_line = run_command(sys.executable, BENCH_DIRECTORY / "score.py", "--command", COMMAND, *options)
    return {line.split()[0]: json.loads(line.partition(" ")[2]) for line in set_lines} | {"mean": json.loads(mean_line)}


def list_detection_sets() -> list[Path]:
    """Return the directories of the sets that have good images."""
    return sorted(path.parent for path in DATA_DIRECTORY.glob("*/episodes.json") if (path.parent / GOOD).is_dir())


def load_first_episode(set_directory: Path) -> Episode:
    return json.loads((set_directory / "episodes.json").read_text())[0]


@contextmanager
def create_taught_station(set_directory: Path, episode: Episode, profile: str) -> Generator[Station]:
    with (set_directory / "index.csv").open() as index, tempfile.TemporaryDirectory() as work_directory:
        rows = [
            row | {"path": set_directory / row["path"]}
            for row in csv.DictReader(index)
            if row["path"] in episode["teach"]
        ]
        station_directory, list_path = Path(work_directory, "station"), Path(work_directory, "teach.csv")
        with list_path.open("w", newline="") as file:
            csv.writer(file).writerows([rows[0].keys(), *(row.values() for row in rows)])
        run_command(COMMAND, "init", station_directory, "--profile", profile)
        run_command(COMMAND, "register", "--station", station_directory, "--list", list_path)
        yield Station(station_directory)


def print_accuracy(peer_python: Path | None) -> None:
    for options in SCORER_OPTIONS:
        print(f"\nscore.py {options}")
        print_table(METRICS, {name: map(row.get, METRICS) for name, row in run_scorer(*shlex.split(options)).items()})
    for peer in PEERS if peer_python else ():
        lines = run_command(peer_python, BENCH_DIRECTORY / "peer_accuracy.py", peer, *list_detection_sets())
        rows = {row["set"]: (row["auroc"], row["best_error"]) for row in map(json.loads, lines)}
        print(f"\nanomalib, {peer}")
        print_table(["auroc", "best_error"], {**rows, "mean": map(mean, zip(*rows.values()))})


def measure_false_reject_rates(set_directory: Path, profile: str) -> list[float]:
    """Return a percentage for each of `DRIFTS`."""
    episode = load_first_episode(set_directory)
    with create_taught_station(set_directory, episode, profile) as station:

        def inspect_variants(path: str) -> list[bool]:
            image = read_image(set_directory / path)
            return [station.inspect(apply_drift(image)).verdict != "ok" for apply_drift in DRIFTS.values()]

        good_paths = [path for path in episode["test"] if Path(path).parent.name == GOOD][:DRIFT_IMAGE_COUNT]
        return list(100 * np.mean(list(map_in_order(inspect_variants, good_paths)), axis=0))


def print_drift() -> None:
    for profile in ("fast", "auto"):
        rates = {directory.name: measure_false_reject_rates(directory, profile) for directory in list_detection_sets()}
        print(f"\nFalse rejects, profile {profile}")
        print_table(DRIFTS, {**rates, "mean": map(mean, zip(*rates.values()))})


def measure_latencies_ms(set_directory: Path, peer_python: Path | None) -> dict[str, float]:
    episode, latencies_ms = load_first_episode(set_directory), {}
    for profile in ("fast", "accurate"):
        with create_taught_station(set_directory, episode, profile) as station:
            paths = [set_directory / path for path in episode["test"][:20]]
            latencies_ms[f"`{profile}`, one frame"] = median(station.inspect(path).latency_ms for path in paths)
        metrics = run_scorer(set_directory, "--episodes", 1, "--init", f"--profile {profile}")["mean"]
        latencies_ms[f"`{profile}`, in a batch"] = metrics["image_ms"]
    for peer in PEERS if peer_python else ():
        lines = run_command(peer_python, BENCH_DIRECTORY / "peer_speed.py", peer, set_directory)
        latencies_ms[peer] = json.loads(lines[-1])["image_ms"]
    return latencies_ms


def print_speed(peer_python: Path | None) -> None:
    """Print the minimum of each latency over the rounds, because the speed of a shared machine drifts."""
    columns = [
        [measure_latencies_ms(DATA_DIRECTORY / name, peer_python) for _ in range(SPEED_ROUND_COUNT)]
        for name in SPEED_SETS
    ]
    rows = {row: [min(latencies[row] for latencies in rounds) for rounds in columns] for row in columns[0][0]}
    print_table((f"{name}, ms" for name in SPEED_SETS), rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tables", nargs="*", default=["accuracy", "drift", "speed"])
    parser.add_argument("--peer-python", type=Path, default=os.environ.get("PEER_PYTHON"))
    args = parser.parse_args()
    if "accuracy" in args.tables:
        print_accuracy(args.peer_python)
    if "drift" in args.tables:
        print_drift()
    if "speed" in args.tables:
        print_speed(args.peer_python)


if __name__ == "__main__":
    main()
