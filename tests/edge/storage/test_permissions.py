import os
import stat

import pytest

from siamese_edge.edge.station.station import Station
from tests.support.tiny import create_tiny_station

SETTINGS = """\
mqtt: {broker: "mqtts://scada", username: press, password_file: mqtt-password, certificate_file: ../shared.pem}
web: {certificate: page.crt, key: page.key}
"""


def get_modes(directory, names):
    return {name: stat.S_IMODE((directory / name).stat().st_mode) for name in names}


@pytest.fixture
def _permissive_umask():
    previous_umask = os.umask(0)
    yield
    os.umask(previous_umask)


@pytest.mark.usefixtures("_permissive_umask")
def test_new_station_is_private(tmp_path):
    station = create_tiny_station(tmp_path, good_count=0)
    expected = dict.fromkeys(["station.yaml", "station.db", "station.db-wal", "station.db-shm"], 0o600) | {".": 0o750}
    with station.write_transaction():
        assert get_modes(station.directory, expected) == expected


def test_open_restricts_only_world_accessible_secrets_inside_station(tiny_station):
    directory = tiny_station.directory
    (directory / "station.yaml").write_text(SETTINGS)
    secret_names = ["station.yaml", "station.db", "station.db-wal", "station.db-shm", "mqtt-password"]
    unchanged_modes = {"page.key": 0o640, "page.crt": 0o644, "../shared.pem": 0o644}
    with tiny_station.read_transaction():
        for name, mode in (dict.fromkeys(secret_names, 0o644) | unchanged_modes).items():
            if not (directory / name).exists():
                (directory / name).touch()
            (directory / name).chmod(mode)
        Station.open(directory)
        assert get_modes(directory, secret_names) == dict.fromkeys(secret_names, 0o600)
    assert get_modes(directory, unchanged_modes) == unchanged_modes
