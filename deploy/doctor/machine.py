"""Checks of the machine: library versions, GPU, power mode and CPU cores."""

import math
import platform
import re
from importlib.metadata import version
from pathlib import Path

import cv2
import numpy as np

from ...edge.backends.tensorrt.probe import find_gpu_error
from .check_result import CheckResult


def is_jetson() -> bool:
    return Path("/etc/nv_tegra_release").exists()


def check_versions() -> CheckResult:
    versions = {
        "siamese-edge": version("siamese-edge"),
        "Python": platform.python_version(),
        "NumPy": np.__version__,
        "OpenCV": cv2.__version__,
        "ONNX Runtime": version("onnxruntime"),
    }
    return CheckResult("versions", "ok", ", ".join(" ".join(item) for item in versions.items()), versions)


def check_gpu(backend_name: str | None) -> CheckResult:
    """Compare the CUDA kernels with the CPU matcher. `backend_name` is the station's, or None without a station."""
    is_required = backend_name is not None and backend_name.startswith("tensorrt")
    if gpu_error := find_gpu_error():
        if is_required or is_jetson():
            return CheckResult("gpu", "failed" if is_required else "warning", gpu_error)
        return CheckResult("gpu", "ok", "No usable GPU. The CPU back ends need none.", {"cause": gpu_error})

    from ...edge.backends.tensorrt.checks import load_kernels
    from ...edge.backends.tensorrt.device import open_gpu
    from ...edge.backends.tensorrt.engines import describe_platform

    device = open_gpu()
    if backend_name and not is_required:
        message = f"{describe_platform(device)} is unused. Set `backend: tensorrt-int8` in station.yaml to use it."
        return CheckResult("gpu", "warning", message)
    load_kernels(device)  # raises if a kernel differs from the CPU matcher
    return CheckResult("gpu", "ok", f"{describe_platform(device)}. The kernels agree with the CPU matcher.")


def check_power_mode(root: Path = Path("/")) -> CheckResult:
    """Compare the power mode with the module's fastest. Reads nvpmodel's files, because its command may need root."""
    try:
        status, config = ((root / path).read_text() for path in ("var/lib/nvpmodel/status", "etc/nvpmodel.conf"))
    except OSError:
        status = config = ""
    definitions = re.findall(r"^< POWER_MODEL ID=(\d+) NAME=(\S+) >", config, re.MULTILINE)
    mode_names = {int(mode_id): name for mode_id, name in definitions}  # the ids differ between modules
    match = re.search(r"pmode:(\d+)", status)
    if not match or int(match[1]) not in mode_names:
        return CheckResult("power", "warning", "The power mode cannot be read. Query it with `sudo nvpmodel -q`.")
    name = mode_names[int(match[1])]
    fastest_id = max(mode_names, key=lambda mode_id: _parse_power_limit(mode_names[mode_id]))
    if _parse_power_limit(name) >= _parse_power_limit(mode_names[fastest_id]):
        return CheckResult("power", "ok", f"{name}, the fastest mode.", {"mode": name})
    remedy = f"If the supply and cooling allow {mode_names[fastest_id]}, run `sudo nvpmodel -m {fastest_id}`."
    return CheckResult("power", "warning", f"{name} limits the clock rates. {remedy}", {"mode": name})


def check_cores(root: Path = Path("/")) -> CheckResult:
    """Warn about offline cores, with which ONNX Runtime on Arm reads out of bounds (its issues 24092 and 24221)."""
    online, present = ((root / "sys/devices/system/cpu" / name).read_text().strip() for name in ("online", "present"))
    if online == present:
        return CheckResult("cores", "ok", "All are online.")
    message = (
        f"Only {online} of {present} are online, which can crash ONNX Runtime. Choose a power mode with all cores."
    )
    return CheckResult("cores", "warning", message)


def _parse_power_limit(mode_name: str) -> float:
    """Return the limit in watts: infinity for a MAXN mode, and 0 if the name states none."""
    match = re.search(r"(\d+)W", mode_name)
    return math.inf if "MAXN" in mode_name else int(match[1]) if match else 0
