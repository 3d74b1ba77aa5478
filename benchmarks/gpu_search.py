"""The search kernel against an FP32 cuBLAS matrix product followed by an argmin. Needs a GPU.

    python benchmarks/gpu_search.py
    compute-sanitizer --tool racecheck python benchmarks/gpu_search.py --repeats 1

The exit code is 1 if the two disagree, or if the kernel is less than twice as fast.
"""

import argparse
import ctypes
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from siamese_edge.edge.backends.tensorrt.probe import find_gpu_error

PATCH_COUNT, CHANNEL_COUNT, BANK_SIZES, MIN_SPEEDUP = 1_600, 152, (2_000, 20_000), 2.0

# One warp processes each query with coalesced reads, so the kernel is limited by memory bandwidth.
ARGMIN_SOURCE = """
extern "C" __global__ void argmin(const float *products, const float *norms, int *index, int row_count) {
  const int lane = threadIdx.x % 32, query = blockIdx.x * 8 + threadIdx.x / 32;
  float min_distance = 3e38f;
  int nearest = 0;
#pragma unroll 8
  for (int row = lane; row < row_count; row += 32) {
    const float distance = norms[row] - 2 * products[(long long)query * row_count + row];
    if (distance < min_distance) min_distance = distance, nearest = row;
  }
  for (int step = 16; step > 0; step /= 2) {
    const float other = __shfl_xor_sync(~0u, min_distance, step);
    const int row = __shfl_xor_sync(~0u, nearest, step);
    if (other < min_distance || (other == min_distance && row < nearest)) min_distance = other, nearest = row;
  }
  if (lane == 0) index[query] = nearest;
}
"""


def create_cublas_search(gpu: Any, queries: Any, bank: Any) -> tuple[Callable[[], None], Any]:
    """Return the function that enqueues the search, and the buffer that receives the nearest rows' indices."""
    import pycuda.driver as cuda  # pyright: ignore[reportMissingImports]
    from cuda.pathfinder import load_nvidia_dynamic_lib  # pyright: ignore[reportMissingImports]

    from siamese_edge.edge.backends.tensorrt.device import DeviceBuffer
    from siamese_edge.edge.backends.tensorrt.nvrtc import compile_kernels

    with tempfile.TemporaryDirectory() as directory:
        (source := Path(directory, "argmin.cu")).write_text(ARGMIN_SOURCE)
        argmin = cuda.module_from_buffer(compile_kernels(source, gpu.architecture)).get_function("argmin")
    argmin.prepare("PPPi")
    cublas, handle, pointer = (
        ctypes.CDLL(load_nvidia_dynamic_lib("cublas").abs_path),
        ctypes.c_void_p(),
        ctypes.c_void_p,
    )
    assert cublas.cublasCreate_v2(ctypes.byref(handle)) == 0
    assert cublas.cublasSetStream_v2(handle, pointer(gpu.stream.handle)) == 0
    row_count, float_bank = len(bank), bank.astype(np.float32)
    bank_buffer, norms = (
        DeviceBuffer.from_array(gpu, float_bank),
        DeviceBuffer.from_array(gpu, (float_bank**2).sum(axis=1)),
    )
    products, index = (
        DeviceBuffer(gpu, (PATCH_COUNT, row_count), np.float32),
        DeviceBuffer(gpu, (PATCH_COUNT,), np.int32),
    )
    one, zero = ctypes.byref(ctypes.c_float(1)), ctypes.byref(ctypes.c_float(0))

    def enqueue() -> None:
        # cuBLAS is column-major, so the transposed bank times the queries is our row-major (patches, rows).
        a, b, c = (pointer(buffer.address) for buffer in (bank_buffer, queries, products))
        status = cublas.cublasSgemm_v2(
            handle,
            1,
            0,
            row_count,
            PATCH_COUNT,
            CHANNEL_COUNT,
            one,
            a,
            CHANNEL_COUNT,
            b,
            CHANNEL_COUNT,
            zero,
            c,
            row_count,
        )
        assert status == 0
        addresses = (buffer.address for buffer in (products, norms, index))
        argmin.prepared_async_call((PATCH_COUNT // 8, 1), (256, 1, 1), gpu.stream, *addresses, row_count)

    return enqueue, index


def measure_gpu_time_ms(
    gpu: Any, enqueue: Callable[[], None], enqueue_filler: Callable[[], None], repeat_count: int
) -> float:
    """Return the mean GPU time of `enqueue`. `enqueue_filler` hides the launch overhead, as the encoder does."""
    import pycuda.driver as cuda  # pyright: ignore[reportMissingImports]

    enqueue()
    start, end = cuda.Event(), cuda.Event()
    for _ in range(2 * repeat_count):
        enqueue_filler()
    start.record(gpu.stream)
    for _ in range(repeat_count):
        enqueue()
    end.record(gpu.stream)
    gpu.synchronize()
    return end.time_since(start) / repeat_count


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repeats", type=int, default=100)
    repeat_count = parser.parse_args().repeats
    if gpu_error := find_gpu_error():
        print(f"Skipped. {gpu_error}")
        return 0

    from siamese_edge.edge.backends.tensorrt.device import DeviceBuffer, open_gpu
    from siamese_edge.edge.backends.tensorrt.kernels import Kernels, NearestSearch

    rng, passed = np.random.default_rng(0), True
    with open_gpu() as gpu:
        print(f"{gpu}\n\n| patches x bank x channels | kernel, ms | cuBLAS, ms | ratio |\n|---|---|---|---|")
        kernels = Kernels(gpu)
        queries = DeviceBuffer.from_array(gpu, rng.integers(-127, 128, (PATCH_COUNT, CHANNEL_COUNT)).astype(np.float32))
        for row_count in BANK_SIZES:
            bank = rng.integers(-63, 64, (row_count, CHANNEL_COUNT), dtype=np.int8)  # small enough for FP32 to be exact
            search, (enqueue_baseline, index) = (
                NearestSearch(kernels, queries, bank),
                create_cublas_search(gpu, queries, bank),
            )
            kernel_ms, cublas_ms = (
                measure_gpu_time_ms(gpu, enqueue, enqueue_baseline, repeat_count)
                for enqueue in (search.enqueue, enqueue_baseline)
            )
            is_equal = np.array_equal(search.indices.read(), index.read())
            ratio = f"{cublas_ms / kernel_ms:.1f}" if is_equal else "the results differ"
            print(f"| {PATCH_COUNT} x {row_count} x {CHANNEL_COUNT} | {kernel_ms:.3f} | {cublas_ms:.3f} | {ratio} |")
            passed &= is_equal and cublas_ms >= MIN_SPEEDUP * kernel_ms
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
