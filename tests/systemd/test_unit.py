import shutil

import pytest

from tests.support.jetson import REPOSITORY_ROOT, run_command
from tests.support.requirements import require_or_skip


@pytest.fixture
def unit_path(tmp_path):
    """A copy of the unit, instantiated for a station, with an executable that exists on this machine."""
    require_or_skip(shutil.which("systemd-analyze"), "systemd-analyze: apt install systemd")
    text = (REPOSITORY_ROOT / "systemd/siamese-edge@.service").read_text()
    path = tmp_path / "siamese-edge@press-3.service"
    path.write_text(text.replace("/opt/siamese-edge/current/bin/siamese-edge", shutil.which("true")))
    return path


def test_systemd_verifies_unit_without_warning(unit_path):
    assert run_command("systemd-analyze", "verify", "--recursive-errors=no", unit_path).stderr == ""


def test_unit_exposure_is_at_most_3(unit_path):
    assert "OK" in run_command("systemd-analyze", "security", "--offline=true", "--threshold=30", unit_path).stdout


def test_sandbox_hides_neither_camera_nor_gpu(unit_path):
    settings = {line.split("=")[0] for line in unit_path.read_text().splitlines()}
    assert not settings & {"PrivateDevices", "ProtectClock", "PrivateTmp", "DeviceAllow", "DynamicUser", "PrivateUsers"}
