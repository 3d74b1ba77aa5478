"""Runs this directory's GPU tests without a GPU, on Python 3.10 with NumPy 1 and OpenCV 4.8.

PyCUDA, NVRTC and TensorRT's parser and builder are real. The driver and TensorRT's runtime are in emulator/.
"""

from pathlib import Path

import pytest

from tests.support.jetson import REPOSITORY_ROOT, get_emulated_gpu_environment, get_tools_directory, run_command


@pytest.mark.parametrize(
    ("architecture", "file_names"),
    [(87, "test_kernels.py"), (75, "test_kernels.py"), (87, "test_backend.py emulator/driver_state_tests.py")],
)
def test_gpu_tests_pass_on_the_emulator(architecture, file_names, tmp_path, request):
    if "backend" in file_names:
        request.getfixturevalue("bundle")  # built in this process, because the other Python has no TensorFlow
    paths = [Path(__file__).parent / file_name for file_name in file_names.split()]
    options = ("-q", "-p", "no:cacheprovider", f"--basetemp={tmp_path}")
    executable, environment = get_tools_directory() / "venv/bin/pytest", get_emulated_gpu_environment(architecture)
    process = run_command(executable, *options, *paths, env=environment, cwd=REPOSITORY_ROOT)
    assert "skipped" not in process.stdout
    assert "PyCUDA" not in process.stderr  # PyCUDA reports failed cleanups there
