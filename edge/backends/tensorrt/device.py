"""The GPU's context and single stream, and arrays in its memory."""

import ctypes
import math
import threading
import weakref
from functools import cache, cached_property
from typing import Any

import numpy as np
import pycuda.driver as cuda  # pyright: ignore[reportMissingImports]
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ...core.errors import UserError
from ...core.reason_codes import ReasonCode

MIN_ARCHITECTURE = 75  # the first with INT8 tensor cores that TensorRT 10 supports


class Gpu:
    """`with gpu:` gives the calling thread exclusive use of the GPU. All CUDA calls, frees included, belong inside.

    The context is the primary one, which TensorRT also uses. It is popped at the end of each block, so no thread has
    to pop it at exit.
    """

    def __init__(self) -> None:
        cuda.init()
        device = cuda.Device(0)
        major, minor = device.compute_capability()
        self.name: str = device.name()
        self.architecture: int = 10 * major + minor
        if self.architecture < MIN_ARCHITECTURE:
            raise UserError(
                f"{self.name} (sm_{self.architecture}) is older than sm_{MIN_ARCHITECTURE}. Use a CPU back end.",
                reason_code=ReasonCode.BACKEND_UNAVAILABLE,
            )
        # All Orin modules have the same name and architecture, but differ in this count.
        self.multiprocessor_count: int = device.get_attribute(cuda.device_attribute.MULTIPROCESSOR_COUNT)
        version = cuda.get_driver_version()
        self.cuda_version = f"{version // 1000}.{version % 1000 // 10}"
        self._context = device.retain_primary_context()
        self._lock = threading.RLock()
        self._attributes_by_owner: dict[weakref.ref[Any], dict[str, Any]] = {}
        with self:
            self.stream = cuda.Stream()

    def __enter__(self) -> "Gpu":
        self._lock.acquire()
        try:
            self._context.push()
        except BaseException:
            self._lock.release()
            raise
        # Freeing one owner's attributes may release another owner, such as a matcher's engines.
        while dead_owners := [owner for owner in self._attributes_by_owner if owner() is None]:
            for owner in dead_owners:
                del self._attributes_by_owner[owner]
        return self

    def __exit__(self, *_: object) -> None:
        try:
            cuda.Context.pop()
        finally:
            self._lock.release()

    def __str__(self) -> str:
        return f"{self.name} (sm_{self.architecture}, {self.multiprocessor_count} SMs), CUDA {self.cuda_version}"

    def register_deferred_cleanup(self, owner: object) -> None:
        """Keep the attributes of `owner` until the first `with gpu:` after any thread has deleted it."""
        with self:
            self._attributes_by_owner[weakref.ref(owner)] = vars(owner)

    def synchronize(self) -> None:
        """Wait for all enqueued work, and raise any error that it caused."""
        self.stream.synchronize()


@cache
def open_gpu() -> Gpu:
    """Return the process's one `Gpu`, for device 0."""
    gpu = Gpu()
    # Leaked on purpose: at exit, Python would destroy the context before the engines and buffers that need it.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(gpu))
    return gpu


class DeviceBuffer:
    """A C-contiguous array in GPU memory."""

    def __init__(self, gpu: Gpu, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self.shape, self.dtype = shape, np.dtype(dtype)
        self._gpu = gpu
        self._byte_count = max(1, math.prod(shape)) * self.dtype.itemsize
        self._allocation = cuda.mem_alloc(self._byte_count)
        self.address = int(self._allocation)

    @classmethod
    def from_array(cls, gpu: Gpu, array: NDArray[Any]) -> "DeviceBuffer":
        """Return a copy of a constant `array`. No pinned host memory is allocated for it."""
        buffer, array = cls(gpu, array.shape, array.dtype), np.ascontiguousarray(array)
        cuda.memcpy_htod_async(buffer.address, array, gpu.stream)
        gpu.synchronize()
        return buffer

    @cached_property
    def host_array(self) -> NDArray[Any]:
        """The pinned staging array of `upload` and `download`."""
        return cuda.pagelocked_empty(math.prod(self.shape), self.dtype).reshape(self.shape)

    def upload(self, values: ArrayLike) -> None:
        """Enqueue a copy of `values`, broadcast to `shape`, to the GPU."""
        self.host_array[...] = values
        cuda.memcpy_htod_async(self.address, self.host_array, self._gpu.stream)

    def download(self) -> None:
        """Enqueue a copy to `host_array`, which holds the values after `Gpu.synchronize`."""
        cuda.memcpy_dtoh_async(self.host_array, self.address, self._gpu.stream)

    def read(self) -> NDArray[Any]:
        """Wait for all enqueued work, and return a copy of the values in ordinary host memory."""
        self.download()
        self._gpu.synchronize()
        return self.host_array.copy()

    def copy_from(self, source: "DeviceBuffer") -> None:
        """Enqueue a copy of `source` within GPU memory."""
        if (source.shape, source.dtype) != (self.shape, self.dtype):
            raise ValueError(f"Cannot copy {source.dtype} {source.shape} to {self.dtype} {self.shape}.")
        cuda.memcpy_dtod_async(self.address, source.address, self._byte_count, self._gpu.stream)
