"""Times the station's commands and the Python API, on small input and on ten times the usual.

    python benchmarks/commands.py [usual] [exemplars] [faults] [frames] [files] [--scale 0.1]

Prints a Markdown table with the wall time, start-up included, and the peak memory of each step. All images are
generated. `--scale` shrinks the large cases, to test the script itself.
"""

import argparse
import csv
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import cv2

from siamese_edge.api import Station
from siamese_edge.deploy.demo.parts import FAULTS, make_part
from siamese_edge.deploy.pretrained_encoder import get_pretrained_bundle
from siamese_edge.edge.utils.images import read_image

DEFAULT_PIXEL_COUNT = 1_000_000

# A process inherits its parent's peak memory, so a small intermediate process runs and measures the command.
MEASURE_SCRIPT = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def write_parts(directory: Path, labels: Sequence[str], pixel_count: int, seed: int) -> list[Path]:
    """Write JPEG files and list.csv. The first word of a label is the name of a generated fault."""
    directory.mkdir(parents=True)
    rows = []
    for index, label in enumerate(labels):
        part = make_part(seed + index, label.split()[0])
        zoom = (pixel_count / part.image[:, :, 0].size) ** 0.5
        cv2.imwrite(str(directory / f"{index}.jpg"), cv2.resize(part.image, None, fx=zoom, fy=zoom))
        rows.append((directory / f"{index}.jpg", label, " ".join(str(int(zoom * side)) for side in part.box or ())))
    with (directory / "list.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("path", "label", "box"), *rows])
    return [row[0] for row in rows]


def measure_command(*arguments: object) -> str:
    command = [
        sys.executable,
        "-c",
        MEASURE_SCRIPT,
        Path(sys.executable).with_name("siamese-edge"),
        *map(str, arguments),
    ]
    seconds, kilobytes = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.split()
    return f"{float(seconds):.2f} s, {int(kilobytes) // 1024} MB"


def time_case(
    work_directory: Path, good_count: int, fault_count: int, images_per_fault: int, pixel_count: int, file_count: int
) -> dict[str, str]:
    faults = [f"{FAULTS[fault_index % len(FAULTS)]} {fault_index}" for fault_index in range(fault_count)]
    write_parts(work_directory / "teach", ["good"] * good_count + faults * images_per_fault, pixel_count, seed=0)
    (extra,) = write_parts(work_directory / "extra", faults[:1], pixel_count, seed=100_000)
    unseen = write_parts(
        work_directory / "unseen",
        ["good"] * 30 + [faults[n % fault_count] for n in range(10)],
        pixel_count,
        seed=200_000,
    )
    (work_directory / "batch").mkdir()
    for index in range(file_count):
        (work_directory / "batch" / f"{index}.jpg").hardlink_to(unseen[index % len(unseen)])

    station = ("--station", work_directory / "station")
    steps = {
        "`init`": ("init", work_directory / "station"),
        "`register`, all exemplars": ("register", *station, "--list", work_directory / "teach" / "list.csv"),
        "`register`, one more": ("register", *station, "--fault", faults[0], extra),
        "`register --show`": ("register", *station, "--show"),
        "`inspect`, one file": ("inspect", *station, "--json", unseen[0]),
        "`inspect`, all files": ("inspect", *station, "--json", work_directory / "batch"),
        "`evaluate`": ("evaluate", *station),
        "`evaluate`, 40 files": ("evaluate", *station, work_directory / "unseen" / "list.csv"),
        "`recipe set --escape-cost`": ("recipe", *station, "set", "--escape-cost", 5),
        "`recipe rollback`": ("recipe", *station, "rollback"),
        "`recipe export`": ("recipe", *station, "export", work_directory / "recipe.zip"),
        "`recipe import`": ("recipe", *station, "import", work_directory / "recipe.zip", "--name", "copy"),
        "`recipe use`": ("recipe", *station, "use", "copy"),
        "`backup`": ("backup", *station, work_directory / "backup.zip"),
        "`restore`": ("restore", work_directory / "backup.zip", work_directory / "spare"),
    }
    table = {
        "exemplars, faults": f"{good_count + fault_count * images_per_fault}, {fault_count}",
        "files, megapixels": f"{file_count}, {pixel_count / 1e6:g}",
    }
    for name, arguments in steps.items():
        table[name] = measure_command(*arguments)
        print(f"{work_directory.name}: {name}: {table[name]}", file=sys.stderr)
    return {**table, **time_api(work_directory / "station", unseen)}


def time_api(directory: Path, files: Sequence[Path]) -> dict[str, str]:
    station, frame = Station(directory), read_image(files[0])
    times = []
    for _ in range(21):
        start = time.perf_counter()
        station.inspect(frame)
        times.append(time.perf_counter() - start)
    start = time.perf_counter()
    station.teach(frame, "good")
    teach_s = time.perf_counter() - start
    return {"API: `inspect` a frame": f"{1000 * median(times):.1f} ms", "API: `teach` a frame": f"{teach_s:.2f} s"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=["usual", "exemplars", "faults", "frames", "files"])
    parser.add_argument("--scale", type=float, default=1.0)
    args = parser.parse_args()
    defaults = {
        "good_count": 20,
        "fault_count": 5,
        "images_per_fault": 5,
        "pixel_count": DEFAULT_PIXEL_COUNT,
        "file_count": 100,
    }
    cases = {
        "usual": {},
        "exemplars": {"good_count": round(1500 * args.scale), "images_per_fault": round(100 * args.scale)},
        "faults": {"fault_count": round(50 * args.scale)},
        "frames": {"pixel_count": round(20 * DEFAULT_PIXEL_COUNT * args.scale)},
        "files": {"file_count": round(10_000 * args.scale)},
    }
    get_pretrained_bundle()  # built once per machine, so not part of `init` here
    columns = {}
    for name in args.cases:
        with tempfile.TemporaryDirectory() as work_directory:
            columns[name] = time_case(Path(work_directory, name), **{**defaults, **cases[name]})
    print(f"| | {' | '.join(columns)} |\n|---|{'---|' * len(columns)}")
    for step in next(iter(columns.values())):
        print(f"| {step} | {' | '.join(column[step] for column in columns.values())} |")


if __name__ == "__main__":
    main()
