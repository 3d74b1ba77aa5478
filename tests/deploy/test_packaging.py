"""The package as users install it, outside the checkout. test_install.py covers the oldest libraries."""

import json
import os
import shutil
import sys

from siamese_edge.deploy.demo.parts import write_parts
from tests.support.jetson import OFFLINE_COMMAND_PREFIX, REPOSITORY_ROOT, get_tools_directory, run_command
from tests.support.requirements import require_or_skip


def create_repository_copy(directory):
    """Copy the work tree, with its uncommitted changes, into a new git repository."""
    listing = run_command("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=REPOSITORY_ROOT)
    for name in listing.stdout.split("\0"):
        if (REPOSITORY_ROOT / name).is_file():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY_ROOT / name, directory / name)
    for arguments in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test", "commit", "-m", "test"],
    ):
        run_command("git", *arguments, cwd=directory)
    return directory


def read_files(package):
    paths = (path for path in package.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(package): path.read_bytes() for path in paths}


def test_pip_and_uv_install_same_working_package_from_wheel_or_git_url(bundle, tmp_path):
    require_or_skip(os.geteuid() == 0 and shutil.which("uv"), "uv, and root to disable the network")
    source, venv = create_repository_copy(tmp_path / "source"), tmp_path / "venv"
    url, pip, uv = f"git+{source.as_uri()}", (venv / "bin/pip", "install"), ("uv", "pip", "install", "-p", venv)
    run_command("uv", "venv", "--seed", "-p", sys.executable, venv)
    run_command(*uv, url, cwd=tmp_path)
    package = next(venv.glob("lib/*/site-packages/siamese_edge"))
    installed = read_files(package)
    directories = [
        path.parent for path in source.glob("*/__init__.py") if path.parent.name not in ("tests", "benchmarks")
    ]
    assert set(installed) == {directory.name / path for directory in directories for path in read_files(directory)}, (
        "see setup.cfg"
    )
    assert not [*package.parent.glob("tensorflow*"), *package.parent.glob("iotcore*")]

    run_command("uv", "build", "--wheel", "--out-dir", tmp_path, source)
    wheel = next(tmp_path.glob("*.whl"))
    for install in ((*uv, wheel), (*pip, url), (*pip, wheel)):
        run_command("uv", "pip", "uninstall", "-p", venv, "siamese-edge")
        run_command(*install, cwd=tmp_path)
        assert read_files(package) == installed
    run_command(*uv, f"{wheel}[demo]", cwd=tmp_path)
    shutil.rmtree(source)

    def run_offline(*arguments):
        return run_command(
            *OFFLINE_COMMAND_PREFIX, venv / "bin/siamese-edge", *arguments, cwd=tmp_path, env={"HOME": tmp_path}
        ).stdout

    shutil.copytree(bundle.directory, tmp_path / "copied")
    run_offline("init", "station", "--encoder", "copied", "--profile", "fast")
    run_offline("register", "--station", "station", "--list", write_parts(tmp_path / "parts", {"good": 6, "stain": 2}))
    lines = run_offline("inspect", "--station", "station", "--json", "parts/good-000.png", "parts/stain-006.png")
    assert [json.loads(line)["verdict"] for line in lines.splitlines()] == ["ok", "nok"]
    assert "verdicts were right" in run_offline("demo", "--encoder", "copied")


def test_image_and_api_tests_pass_on_python_3_10_with_numpy_1_and_opencv_4_8(bundle, tmp_path):
    python = get_tools_directory() / "venv/bin/python"
    versions = run_command(
        python, "-c", "import sys, numpy, cv2; print(sys.version_info[1], numpy.__version__, cv2.__version__)"
    )
    assert versions.stdout.split() == ["10", "1.26.4", "4.8.1"]
    options = ("-q", "-p", "no:cacheprovider", f"--basetemp={tmp_path}", "-k", "not example_in_manual")  # it is slow
    run_command(python, "-m", "pytest", *options, "tests/edge/utils/test_images.py", "tests/api", cwd=REPOSITORY_ROOT)
