"""The installer, staged in a directory, on an emulated JetPack 6: Python 3.10, NumPy 1, OpenCV 4.8, emulated GPU."""

import json
import os
import stat
import zipfile
from pathlib import Path

import pytest

from siamese_edge.deploy.demo.parts import write_parts
from tests.support.jetson import (
    OFFLINE_COMMAND_PREFIX,
    REPOSITORY_ROOT,
    get_emulated_gpu_environment,
    get_tools_directory,
    run_command,
)
from tests.support.requirements import require_or_skip

INSTALLER_PATH = REPOSITORY_ROOT / "deploy/install.py"
WANTS_DIRECTORY = "etc/systemd/system/multi-user.target.wants"


def create_root(directory):
    (directory / "etc").mkdir(parents=True)
    (directory / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
    (directory / "etc/group").write_text("root:x:0:\nvideo:x:44:\n")
    return directory


def create_pip_home(directory):
    """Return a home directory with pip's settings, and the file without which PyCUDA's setup.py sleeps for 10 s."""
    directory.mkdir()
    for name in (".cache", ".config", ".pip"):
        if (Path.home() / name).exists():
            (directory / name).symlink_to(Path.home() / name)
    (directory / ".aksetup-defaults.py").touch()
    return directory


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def get_modification_times(root):
    return {path: path.lstat().st_mtime_ns for path in root.rglob("*") if "__pycache__" not in path.parts}


def test_packed_archive_installs_offline_runs_upgrades_and_uninstalls(bundle, tmp_path):
    require_or_skip(os.geteuid() == 0, "root, to create a user under the staging directory")
    python, root = get_tools_directory() / "system/bin/python", create_root(tmp_path / "root")
    prefix, station = root / "opt/siamese-edge", root / "var/lib/siamese-edge/press-3"
    command, env = root / "usr/local/bin/siamese-edge", {**get_emulated_gpu_environment(), "PIP_COMPILE": "0"}
    options = ("--jetpack=6.2", "--machine=x86_64", "--encoder", bundle.directory)
    run_command(
        python,
        INSTALLER_PATH,
        "--pack",
        tmp_path / "plant.tar",
        *options,
        env={"HOME": create_pip_home(tmp_path / "home")},
    )
    run_command("tar", "xf", "plant.tar", cwd=tmp_path)

    def install(*arguments, env=env, check=True):
        script = tmp_path / "siamese-edge/install.py"
        return run_command(*OFFLINE_COMMAND_PREFIX, python, script, "--root", root, *arguments, env=env, check=check)

    modification_times = get_modification_times(root)
    assert "useradd" in install("press-3", "--dry-run").stdout
    assert get_modification_times(root) == modification_times

    install("press-3")
    assert "video:x:44:siamese-edge" in (root / "etc/group").read_text()
    assert (root / WANTS_DIRECTORY / "siamese-edge@press-3.service").is_symlink()
    assert "backend: tensorrt-int8" in (station / "station.yaml").read_text()
    assert station.stat().st_uid != 0
    packages = {path.name.lower().split("-")[0] for path in prefix.glob("current/lib/python3.10/site-packages/*")}
    assert "onnx" in packages
    assert not packages & {"numpy", "cv2", "tensorrt", "tensorflow", "iotcore"}
    assert "*:ef0500:*" in (root / "etc/udev/rules.d/70-siamese-edge.rules").read_text()
    assert "net.core.rmem_max" in (root / "etc/sysctl.d/70-siamese-edge.conf").read_text()
    assert get_mode(station / "station.yaml") == get_mode(station / "station.db") == 0o600
    assert not [path for path in station.rglob("*") if path.is_file() and get_mode(path) & stat.S_IRWXO]
    secrets_directory = root / "etc/siamese-edge"
    assert get_mode(station) == get_mode(secrets_directory) == 0o750
    assert (secrets_directory.stat().st_uid, secrets_directory.stat().st_gid) == (0, station.stat().st_gid)

    # Without the emulator on its path, the installed command runs on the CPU with the oldest supported libraries.
    def run_installed(*arguments, check=True):
        return run_command(*OFFLINE_COMMAND_PREFIX, command, *arguments, cwd=tmp_path, check=check)

    run_installed("init", "cpu", "--encoder", prefix / "encoder", "--profile", "fast")
    run_installed("register", "--station", "cpu", "--list", write_parts(tmp_path / "parts", {"good": 6, "stain": 2}))
    lines = run_installed("run", "--station", "cpu", "--camera", "parts").stdout.splitlines()
    assert [json.loads(line)["verdict"] for line in lines] == ["ok"] * 6 + ["nok"] * 2
    assert "Install the `demo` extra" in run_installed("demo", check=False).stderr

    settings, release = (station / "station.yaml").read_text() + "# mine\n", (prefix / "current").resolve()
    (station / "station.yaml").write_text(settings)
    output = install("press-3", "press-4").stdout
    assert "pip" not in output and "backup" not in output
    assert (root / WANTS_DIRECTORY / "siamese-edge@press-4.service").is_symlink()

    # Simulate an upgrade from an older release. If the GPU probe fails, that release stays in use.
    run_command("cp", "-al", release, prefix / "releases/older")
    run_command("ln", "-sfn", "releases/older", prefix / "current")
    refused = install(env={"PYTHONPATH": env["PYTHONPATH"]}, check=False)
    assert "The GPU cannot be used" in refused.stderr
    assert (prefix / "current").resolve() != release
    install()
    assert (prefix / "current").resolve() == release
    backup_path = next(root.glob("var/backups/siamese-edge/press-3-*.zip"))
    assert not get_mode(backup_path) & stat.S_IRWXO
    with zipfile.ZipFile(backup_path) as backup:
        assert backup.read("station.yaml").decode() == settings

    install("--uninstall")
    assert not (prefix.exists() or command.is_symlink())
    assert list(root.glob("etc/**/*siamese-edge*")) == [secrets_directory]
    assert (station / "station.yaml").read_text() == settings


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["../etc"], "cannot name a service"),
        (["press-3"], "needs --encoder"),
        (["press-3", "--encoder", "/"], "not a calibrated encoder bundle"),
        ([], "lacks tensorrt"),
    ],
)
def test_invalid_installation_fails_with_one_line(tmp_path, arguments, cause):
    process = run_command(
        get_tools_directory() / "system/bin/python",
        INSTALLER_PATH,
        "--dry-run",
        "--root",
        create_root(tmp_path),
        *arguments,
        check=False,
    )
    assert process.returncode == 1
    assert cause in process.stderr and process.stderr.count("\n") == 1
