"""Compares the GPU's outputs with the CPU's. Engines are built on the device, so only the device can verify them."""

from functools import cache

import cv2
import numpy as np

from ...core.errors import UserError
from ...core.reason_codes import ReasonCode
from ...core.types import Float32Array, Size
from ...model.bundle import Bundle, Variant
from ...model.interface import Encoder, Matcher, MatcherSpec, TileBatch
from ...model.nearest_neighbors import NearestNeighborIndex
from ...model.onnx_session import OnnxSession
from ...model.reference import ReferenceMatcher, compute_fault_distances
from .device import DeviceBuffer, Gpu
from .kernels import METRICS, FaultDistances, Kernels, NearestSearch

# Relative L2 errors. The first allows for FP16, and for rounding that selects another of two equally near neighbors.
ENGINE_TOLERANCE = 0.05
KERNEL_TOLERANCE = 1e-4
MAX_QUANTIZATION_ERROR_RATIO = 1.5  # the engine's error relative to that of the same INT8 model on the CPU
BUG_REMEDY = "Use the back end cpu-int8, and report this as a bug."


def create_test_tile(size: Size) -> TileBatch:
    """Return a fixed, smooth random image of shape (1, height, width, 3)."""
    coarse = np.random.default_rng(0).integers(0, 256, (12, 12, 3), dtype=np.uint8)
    return np.asarray(cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC), np.uint8)[None]


@cache
def load_kernels(gpu: Gpu) -> Kernels:
    """Compile the CUDA kernels and compare them with the CPU, once for each process."""
    with gpu:
        kernels = Kernels(gpu)
        gpu.register_deferred_cleanup(kernels)
    check_kernels(kernels)
    return kernels


def check_kernels(kernels: Kernels) -> None:
    """Raise UserError if a kernel differs from the CPU, on sizes that are not multiples of the kernels' tiles."""
    gpu, rng = kernels.gpu, np.random.default_rng(0)
    queries = rng.normal(0, 30, (150, 70)).astype(np.float32)
    memory_bank = rng.integers(-63, 64, (200, 70), dtype=np.int8)
    descriptors, fault_descriptors = queries[:3], queries[3:10]
    expected_neighbors = NearestNeighborIndex(memory_bank).find_nearest(queries)

    def is_search_exact() -> bool:
        search = NearestSearch(kernels, DeviceBuffer.from_array(gpu, queries), memory_bank)
        search.enqueue()
        return np.array_equal((search.indices.read(), search.squared_distances.read()), expected_neighbors)

    def measure_fault_distance_error() -> float:
        errors = []
        for metric in METRICS:
            stage = FaultDistances(kernels, DeviceBuffer.from_array(gpu, descriptors), fault_descriptors, metric)
            stage.enqueue()
            expected = compute_fault_distances(descriptors, fault_descriptors, metric)
            errors.append(_compute_relative_error(stage.distances.read(), expected))
        return float(np.max(errors))

    with gpu:  # each function frees its buffers on return, which must happen inside this block
        is_exact, error = is_search_exact(), measure_fault_distance_error()
    _require(is_exact, "the search kernel finds other nearest neighbors than the CPU", BUG_REMEDY)
    _require(
        error <= KERNEL_TOLERANCE,
        f"the fault kernel's distances differ from the CPU's by {error:.2%} (limit {KERNEL_TOLERANCE:.2%})",
        BUG_REMEDY,
    )


def check_encoder(encoder: Encoder, tile_size: Size, bundle: Bundle, variant: Variant) -> None:
    """Raise UserError if the engine is much farther from the FP32 model than its own `variant` is on the CPU."""
    tile = create_test_tile(tile_size)
    variants: set[Variant] = {"fp32", variant}
    on_cpu = {name: OnnxSession(bundle.read_model(name)).run({"image": tile})["patches"] for name in variants}
    quantization_error = _compute_relative_error(on_cpu[variant], on_cpu["fp32"])
    max_error = MAX_QUANTIZATION_ERROR_RATIO * quantization_error + ENGINE_TOLERANCE
    error = _compute_relative_error(np.asarray(encoder.encode(tile)), on_cpu["fp32"])
    _require(
        error <= max_error,
        f"the embeddings of the engine for {tile_size} pixels differ from FP32 by {error:.0%} (limit {max_error:.0%})",
        "Delete the station's cache directory and run `siamese-edge engine`, or choose another back end.",
    )


def check_matcher(matcher: Matcher, spec: MatcherSpec, encoder: Encoder) -> None:
    """Raise UserError if `matcher` differs from the CPU's matcher for `spec`, on the same embeddings."""
    embeddings = encoder.encode(create_test_tile(spec.tile_size))
    # A tile outside the inspection regions has only zero distances, and would verify nothing.
    tile_indices = [int(spec.weights["inspection_masks"].sum(axis=1).argmax())]
    (actual,) = matcher.match(embeddings, tile_indices)
    (expected,) = ReferenceMatcher(spec).match(embeddings, tile_indices)
    for name, expected_values in vars(expected).items():
        error = _compute_relative_error(getattr(actual, name), expected_values)
        _require(
            error <= ENGINE_TOLERANCE,
            f"the matcher's output {name} differs from the CPU's by {error:.0%} (limit {ENGINE_TOLERANCE:.0%})",
            BUG_REMEDY,
        )


def _compute_relative_error(actual: Float32Array, expected: Float32Array) -> float:
    return float(np.linalg.norm(actual - expected) / max(float(np.linalg.norm(expected)), 1e-2))


def _require(condition: bool, mismatch: str, remedy: str) -> None:
    if not condition:
        raise UserError(f"On this GPU, {mismatch}. {remedy}", reason_code=ReasonCode.BACKEND_MISMATCH)
