"""Compiles CUDA C with NVRTC, a library of the CUDA runtime, so that the service needs no nvcc."""

import ctypes
from functools import cache
from pathlib import Path

from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib  # pyright: ignore[reportMissingImports]

from ...core.errors import UserError
from ...core.reason_codes import ReasonCode


@cache
def _load_library() -> ctypes.CDLL:
    try:
        return ctypes.CDLL(load_nvidia_dynamic_lib("nvrtc").abs_path)
    except DynamicLibNotFoundError:
        raise UserError(
            "CUDA's NVRTC library is missing. On a Jetson, install nvidia-jetpack; elsewhere, nvidia-cuda-nvrtc.",
            reason_code=ReasonCode.BACKEND_UNAVAILABLE,
        ) from None


def compile_kernels(source_path: Path, architecture: int) -> bytes:
    """Return a cubin for one `architecture`, such as 87. Unlike PTX, it loads on a driver older than the compiler."""
    nvrtc, program, name = _load_library(), ctypes.c_void_p(), source_path.name
    status = nvrtc.nvrtcCreateProgram(ctypes.byref(program), source_path.read_bytes(), name.encode(), 0, None, None)
    options = (ctypes.c_char_p * 2)(f"--gpu-architecture=sm_{architecture}".encode(), b"--std=c++17")

    def get_output(output_name: str) -> bytes:
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{output_name}Size")(program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{output_name}")(program, buffer)
        return buffer.raw

    try:
        if status or nvrtc.nvrtcCompileProgram(program, len(options), options):
            log = " ".join(get_output("ProgramLog").rstrip(b"\0").decode().split())
            raise UserError(
                f"{name} does not compile for sm_{architecture} ({log}). Install a CUDA that supports this GPU.",
                reason_code=ReasonCode.BACKEND_UNAVAILABLE,
            )
        return get_output("CUBIN")
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
