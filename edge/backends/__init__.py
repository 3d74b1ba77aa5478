"""Implementations of `model.interface.Backend`, one for each kind of processor. Each is imported only when opened."""

from pathlib import Path
from typing import TYPE_CHECKING

from ..config.backend import BackendName
from ..core.errors import UserError
from ..core.reason_codes import ReasonCode

if TYPE_CHECKING:
    from ..model.bundle import Bundle
    from ..model.interface import Backend


def open_backend(name: BackendName, bundle: "Bundle", cache_directory: Path) -> "Backend":
    """Return the back end `name` for `bundle`. If it is not available, raise UserError: there is no fallback."""
    if name == "cpu-int8" or name == "cpu-fp32":
        from .cpu.backend import CpuBackend

        return CpuBackend(name, bundle, cache_directory)
    from .tensorrt.probe import find_gpu_error

    if gpu_error := find_gpu_error():
        raise UserError(
            f"The back end {name} is not available. {gpu_error}", reason_code=ReasonCode.BACKEND_UNAVAILABLE
        )
    from .tensorrt.backend import TensorRtBackend

    return TensorRtBackend(name, bundle, cache_directory)


def select_default_backend() -> BackendName:
    """Return the INT8 back end of the GPU if one is usable, otherwise that of the CPU."""
    from .tensorrt.probe import find_gpu_error

    return "cpu-int8" if find_gpu_error() else "tensorrt-int8"
