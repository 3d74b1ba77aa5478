"""A substitute for a Jetson: the tools that .ci/jetson-tools installs, and a GPU emulated on the CPU."""

import hashlib
import os
import re
import subprocess
from pathlib import Path

from filelock import FileLock

from siamese_edge.edge.core.types import Size
from siamese_edge.edge.model.bundle import Bundle
from tests.support.requirements import require_or_skip

REPOSITORY_ROOT = Path(__file__).parents[2]
BACKEND_DIRECTORY = REPOSITORY_ROOT / "edge/backends/tensorrt"
EMULATOR_DIRECTORY = REPOSITORY_ROOT / "tests/edge/backends/tensorrt/emulator"
OFFLINE_COMMAND_PREFIX = ("unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh")  # needs root
COMPILER_FLAGS = ("-std=c++20", "-O2", "-shared", "-fPIC", "-fsanitize=undefined", "-fsanitize-undefined-trap-on-error")


def get_tools_directory():
    directory = REPOSITORY_ROOT / ".jetson-tools"
    require_or_skip((directory / "done").exists(), "the Jetson toolchain: run .ci/jetson-tools")
    return directory


def run_command(*command, env=None, check=True, **options):
    """Run `command` with `env` added to this process's environment, and capture its output."""
    environment = {**os.environ, **{name: str(value) for name, value in (env or {}).items()}}
    process = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True, **options)
    assert not check or process.returncode == 0, (
        f"{command} exited with {process.returncode}:\n{process.stdout}\n{process.stderr}"
    )
    return process


def create_small_bundle(bundle, directory):
    """Copy `bundle` with a small fixed input size, since the emulator needs seconds for a tile of the default size."""
    return Bundle.write(
        bundle.copy_to(directory).directory, bundle.manifest.model_copy(update={"input_size": Size(128, 96)}), {}
    )


def get_emulated_gpu_environment(architecture=87):
    """Return the environment variables with which the Python in the tools directory uses the emulated GPU."""
    module_paths = EMULATOR_DIRECTORY, get_tools_directory() / "rtx", os.environ.get("PYTHONPATH")
    nvrtc = get_tools_directory() / "cuda12/nvidia/cuda_nvrtc/lib"
    return {
        "LD_LIBRARY_PATH": f"{_build_driver(architecture)}:{nvrtc}",
        "PYTHONPATH": os.pathsep.join(str(path) for path in module_paths if path),
    }


def _build_driver(architecture):
    """Compile the emulated libcuda if its sources have changed, and return its directory."""
    sources = sorted(
        [*BACKEND_DIRECTORY.glob("*.cu"), EMULATOR_DIRECTORY / "threads.h", EMULATOR_DIRECTORY / "driver.cpp"]
    )
    digest = hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:12]
    directory = get_tools_directory() / f"emulator-{architecture}-{digest}"
    with FileLock(directory.with_suffix(".lock")):
        if not (directory / "libcuda.so.1").exists():
            directory.mkdir(exist_ok=True)
            # PyCUDA links the whole driver. Functions that the emulator lacks return CUDA_ERROR_NOT_SUPPORTED.
            pycuda = next(get_tools_directory().glob("system/lib/python3.10/site-packages/pycuda/_driver*.so"))
            names = re.findall(r"\bcu[A-Z]\w+", run_command("nm", "-Du", pycuda).stdout)
            stubs = [f'extern "C" __attribute__((weak)) int {name}() {{ return 801; }}' for name in names]
            (directory / "stubs.cpp").write_text("\n".join(stubs))
            files = EMULATOR_DIRECTORY / "driver.cpp", directory / "stubs.cpp"
            run_command(
                "g++",
                *COMPILER_FLAGS,
                f"-D__CUDA_ARCH__={architecture}0",
                f"-I{BACKEND_DIRECTORY}",
                *files,
                "-o",
                directory / "new",
            )
            (directory / "new").rename(directory / "libcuda.so.1")
    return directory
