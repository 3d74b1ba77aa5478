"""Launches the kernels in nearest.cu and faults.cu. Constructors allocate all memory, and `enqueue` allocates none."""

from pathlib import Path

import numpy as np
import pycuda.driver as cuda  # pyright: ignore[reportMissingImports]
from numpy.typing import NDArray

from ...core.errors import UserError
from ...model.bundle import Metric
from .device import DeviceBuffer, Gpu
from .nvrtc import compile_kernels

THREADS_PER_BLOCK, TILE_ROWS, TILE_CHANNELS = 256, 128, 64  # must equal the constants in nearest.cu
WARPS_PER_BLOCK = THREADS_PER_BLOCK // 32
MAX_CHANNELS = 32_768  # the largest squared distance, 254^2 * MAX_CHANNELS, still fits an int32
METRICS: tuple[Metric, ...] = ("euclidean", "cosine", "l1")

# The parameter types of each kernel: P is a pointer and i an int.
SIGNATURES = {
    "nearest.cu": {"pack_queries": "PPPPiii", "search_tiles": "PPPPi", "unpack_nearest": "PPPPi"},
    "faults.cu": {"compute_fault_distances": "PPPiiii"},
}


def _count_blocks(item_count: int, items_per_block: int) -> int:
    return -(-item_count // items_per_block)


class Kernels:
    """The kernels, compiled for `gpu`."""

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self._functions = {}
        for file_name, signatures in SIGNATURES.items():
            module = cuda.module_from_buffer(compile_kernels(Path(__file__).with_name(file_name), gpu.architecture))
            self._functions |= {name: module.get_function(name).prepare(types) for name, types in signatures.items()}

    def launch(self, name: str, grid: tuple[int, int], *arguments: DeviceBuffer | int) -> None:
        """Enqueue the kernel `name` on a `grid` of (x, y) blocks."""
        values = (argument.address if isinstance(argument, DeviceBuffer) else argument for argument in arguments)
        self._functions[name].prepared_async_call(grid, (THREADS_PER_BLOCK, 1, 1), self.gpu.stream, *values)


class NearestSearch:
    """Finds the nearest row of `memory_bank` (rows, channels) for float32 `queries` (n, channels), rounded to int8.

    The outputs `indices` and `squared_distances` are int32 of shape (n,). The lowest index wins a tie.
    """

    def __init__(self, kernels: Kernels, queries: DeviceBuffer, memory_bank: NDArray[np.int8]) -> None:
        gpu, (query_count, channel_count), row_count = kernels.gpu, queries.shape, len(memory_bank)
        if queries.dtype != np.float32 or memory_bank.shape != (row_count, channel_count) or not row_count:
            raise ValueError(f"Cannot search a memory bank {memory_bank.shape} for {queries.dtype} {queries.shape}.")
        if channel_count > MAX_CHANNELS:
            raise UserError(f"The encoder has {channel_count} channels. Use one with at most {MAX_CHANNELS}.")
        self._kernels, self._queries = kernels, queries
        self._grid = _count_blocks(row_count, TILE_ROWS), _count_blocks(query_count, TILE_ROWS)
        padded_row_count, padded_query_count = (block_count * TILE_ROWS for block_count in self._grid)
        padded_channel_count = _count_blocks(channel_count, TILE_CHANNELS) * TILE_CHANNELS

        squared_norms = np.full(padded_row_count, np.iinfo(np.int32).max, np.int32)
        squared_norms[:row_count] = np.square(memory_bank, dtype=np.int32).sum(axis=1)
        padding = (0, padded_row_count - row_count), (0, padded_channel_count - channel_count)
        self._bank = DeviceBuffer.from_array(gpu, np.pad(memory_bank, padding))
        self._bank_norms = DeviceBuffer.from_array(gpu, squared_norms)
        self._packed_queries = DeviceBuffer(gpu, (padded_query_count, padded_channel_count), np.int8)
        self._query_norms = DeviceBuffer(gpu, (padded_query_count,), np.int32)
        self._best_candidates = DeviceBuffer(gpu, (padded_query_count,), np.int64)
        self.indices = DeviceBuffer(gpu, (query_count,), np.int32)
        self.squared_distances = DeviceBuffer(gpu, (query_count,), np.int32)

    def enqueue(self) -> None:
        launch, packed = self._kernels.launch, self._packed_queries
        norms, candidates = self._query_norms, self._best_candidates
        (query_count, channel_count), (padded_query_count, row_bytes) = self._queries.shape, packed.shape
        pack_grid = padded_query_count // WARPS_PER_BLOCK, 1
        unpack_grid = _count_blocks(query_count, THREADS_PER_BLOCK), 1
        launch(
            "pack_queries", pack_grid, self._queries, packed, norms, candidates, query_count, channel_count, row_bytes
        )
        launch("search_tiles", self._grid, packed, self._bank, self._bank_norms, candidates, row_bytes)
        launch("unpack_nearest", unpack_grid, candidates, norms, self.indices, self.squared_distances, query_count)


class FaultDistances:
    """Computes `distances` (n, faults) from float32 `descriptors` (n, size) to `fault_descriptors` (faults, size)."""

    def __init__(
        self, kernels: Kernels, descriptors: DeviceBuffer, fault_descriptors: NDArray[np.float32], metric: Metric
    ) -> None:
        (query_count, size), fault_count = descriptors.shape, len(fault_descriptors)
        if descriptors.dtype != np.float32 or fault_descriptors.shape != (fault_count, size) or not fault_count:
            raise ValueError(f"Cannot compare {descriptors.dtype} {descriptors.shape} with {fault_descriptors.shape}.")
        self.distances = DeviceBuffer(kernels.gpu, (query_count, fault_count), np.float32)
        self._kernels, self._grid = kernels, (_count_blocks(query_count * fault_count, WARPS_PER_BLOCK), 1)
        faults = DeviceBuffer.from_array(kernels.gpu, fault_descriptors.astype(np.float32))
        self._arguments = descriptors, faults, self.distances, query_count, fault_count, size, METRICS.index(metric)

    def enqueue(self) -> None:
        self._kernels.launch("compute_fault_distances", self._grid, *self._arguments)
