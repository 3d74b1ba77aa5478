import logging
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from siamese_edge.deploy.demo.parts import write_parts
from siamese_edge.deploy.pretrained_encoder import get_pretrained_bundle
from siamese_edge.edge.station.station import Station
from tests.support.requirements import require_or_skip
from tests.support.tiny import create_tiny_station

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

COMMAND_PATH = Path(sys.executable).with_name("siamese-edge")


@pytest.fixture(autouse=True)
def _reset_log_handlers(monkeypatch):
    """A command that runs in this process would leave later tests logging to its closed stderr."""
    logger = logging.getLogger("siamese_edge")
    monkeypatch.setattr(logger, "handlers", [])
    monkeypatch.setattr(logger, "propagate", True)


@pytest.fixture(scope="session")
def data_directory():
    """The real image sets, which may not be redistributed."""
    directory = Path(os.environ.get("SIAMESE_EDGE_DATA", Path(__file__).parents[2] / "shared" / "data")).resolve()
    require_or_skip(directory.is_dir(), f"the image sets in {directory}: set SIAMESE_EDGE_DATA")
    return directory


@pytest.fixture(scope="session")
def bundle():
    """The stock encoder, without the transformer that each station would have to copy."""
    return get_pretrained_bundle(include_transformer=False)


@pytest.fixture(scope="session")
def cli():
    """A function that runs the installed command in a subprocess, and returns the CompletedProcess."""

    def run_command(*arguments, check=True, **options):
        process = subprocess.run([COMMAND_PATH, *map(str, arguments)], capture_output=True, text=True, **options)
        assert "Traceback" not in process.stderr, process.stderr
        assert not check or process.returncode == 0, process.stderr
        return process

    return run_command


@pytest.fixture(scope="session")
def _taught_station_template(cli, bundle, tmp_path_factory):
    directory = tmp_path_factory.mktemp("taught")
    cli("init", directory / "station", "--encoder", bundle.directory, "--backend", "cpu-int8", "--profile", "fast")
    list_path = write_parts(directory / "parts", {"good": 20, "scratch": 3, "dent": 3})
    cli("register", "--station", directory / "station", "--list", list_path)
    return directory / "station"


@pytest.fixture
def taught_station(_taught_station_template, tmp_path):
    """The directory of a fresh station with the stock encoder and 20 good generated parts, 3 scratches and 3 dents."""
    return shutil.copytree(_taught_station_template, tmp_path / "station")


@pytest.fixture(scope="session")
def _tiny_station_template(tmp_path_factory):
    return create_tiny_station(tmp_path_factory.mktemp("tiny")).directory


@pytest.fixture
def tiny_station(_tiny_station_template, tmp_path):
    """A fresh Station named "press" with the tiny encoder, and six good parts in revision 1."""
    return Station.open(shutil.copytree(_tiny_station_template, tmp_path / "press"))
