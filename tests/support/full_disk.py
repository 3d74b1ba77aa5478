"""Runs a script against a copy of a station on a small tmpfs, in a private mount namespace."""

import subprocess
import sys
from pathlib import Path

from tests.support.requirements import require_or_skip, require_program

REPOSITORY_DIRECTORY = Path(__file__).parents[2]
PRELUDE = """
import contextlib, itertools, shutil, subprocess, sys
from pathlib import Path

disk = Path(sys.argv[2])
subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", disk], check=True)
directory = shutil.copytree(sys.argv[1], disk / "station")

def fill_disk():
    with contextlib.suppress(OSError), (disk / "filler").open("ab", buffering=0) as file:
        for _ in range(5000):
            file.write(bytes(4096))

def free_disk():
    (disk / "filler").unlink()
"""


def run_on_small_disk(script, station_directory, mount_directory):
    """Run `script`, which gets the copy as `directory` and can call `fill_disk()` and `free_disk()`. Return stderr."""
    unshare = [require_program("unshare"), "--map-root-user", "--mount"]
    require_or_skip(subprocess.run([*unshare, "true"]).returncode == 0, "user namespaces")
    mount_directory.mkdir()
    command = [*unshare, sys.executable, "-c", PRELUDE + script, station_directory, mount_directory]
    process = subprocess.run(command, capture_output=True, text=True, cwd=REPOSITORY_DIRECTORY)
    assert process.returncode == 0, process.stderr
    return process.stderr
