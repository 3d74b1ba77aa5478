"""NVIDIA's own compiler and bindings, as far as they work without a GPU."""

import pytest

from tests.support.jetson import BACKEND_DIRECTORY, EMULATOR_DIRECTORY, get_tools_directory, run_command

COMPILE_PROGRAM = """
import sys, pathlib
from siamese_edge.edge.backends.tensorrt.nvrtc import compile_kernels
for source in pathlib.Path(sys.argv[1]).glob("*.cu"):
    for architecture in sys.argv[2:]:
        print(source.name, architecture, compile_kernels(source, int(architecture))[1:4].decode())
"""


def compile_with_nvrtc(library_directory, *architectures):
    tools = get_tools_directory()
    arguments = "-c", COMPILE_PROGRAM, BACKEND_DIRECTORY, *architectures
    return run_command(
        tools / "venv/bin/python", *arguments, env={"LD_LIBRARY_PATH": tools / library_directory}, check=False
    )


@pytest.mark.parametrize(
    ("library_directory", "architectures"),
    [("cuda12/nvidia/cuda_nvrtc/lib", [87]), ("cuda13/nvidia/cu13/lib", [75, 87, 90, 110])],
)
def test_kernels_compile_without_nvcc_for_every_architecture(library_directory, architectures):
    process = compile_with_nvrtc(library_directory, *architectures)
    expected = {f"{name} {architecture} ELF" for name in ("nearest.cu", "faults.cu") for architecture in architectures}
    assert set(process.stdout.splitlines()) == expected, process.stderr


def test_cuda_older_than_the_gpu_is_reported_as_the_cause():
    assert "Install a CUDA that supports this GPU" in compile_with_nvrtc("cuda12/nvidia/cuda_nvrtc/lib", 110).stderr


@pytest.mark.parametrize(
    ("bindings_directory", "expected"),
    [
        ("cuda12", ["10.3.0"]),
        ("cuda13", ["11.4.0.106", "BuilderFlag.FP16", "BuilderFlag.INT8"]),  # used only where they exist
    ],
)
def test_every_tensorrt_name_exists_in_the_real_bindings(bindings_directory, expected):
    tools, script = get_tools_directory(), EMULATOR_DIRECTORY / "list_missing_names.py"
    environment = {"PYTHONPATH": tools / bindings_directory, "LD_LIBRARY_PATH": tools / "placeholders"}
    assert run_command(tools / "venv/bin/python", script, BACKEND_DIRECTORY, env=environment).stdout.split() == expected
