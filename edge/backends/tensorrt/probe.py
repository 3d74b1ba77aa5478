"""Tests whether this machine can run the TensorRT back end."""

from ...core.errors import UserError


def find_gpu_error() -> str | None:
    """Return None if the GPU is usable. Otherwise return one line with the cause and the remedy."""
    try:
        from .device import open_gpu

        open_gpu()
        from .builder import check_tensorrt_version

        check_tensorrt_version()
    except UserError as error:
        return str(error)
    except Exception as error:  # without a driver the import itself fails, with a type that depends on the release
        cause = str(error).partition("\n")[0]
        return (
            f"The GPU cannot be used ({cause}). It needs NVIDIA's driver, TensorRT and PyCUDA: on a Jetson, install "
            "nvidia-jetpack and run deploy/install.py."
        )
    return None
