"""Builds an engine, using only the calls that TensorRT 10.3 to 11 have in common."""

# Where TensorRT is not installed, pyright resolves `import tensorrt` to this package.
# pyright: reportAttributeAccessIssue=false

import logging
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

import tensorrt as trt  # pyright: ignore[reportMissingImports]

from ...core.errors import UserError
from ...core.reason_codes import ReasonCode
from ...utils.files import write_atomically
from .network import Network

logger = logging.getLogger(__name__)

MIN_TENSORRT_VERSION = (10, 3)
WORKSPACE_BYTES = 512 << 20  # a Jetson's GPU shares its memory with the CPU
DYNAMIC_AXIS_LENGTHS = (1, 2_000, 1 << 20)  # the minimum, optimum and maximum row count of the memory bank
PROGRESS_INTERVAL_S = 5


class _Logger(trt.ILogger):
    """Records the last errors. A failing TensorRT call returns only None or False, and logs the cause."""

    def __init__(self) -> None:
        trt.ILogger.__init__(self)
        self.errors: deque[str] = deque(maxlen=2)

    def log(self, severity: trt.ILogger.Severity, msg: str) -> None:
        logger.debug("TensorRT: %s", msg)
        if int(severity) <= int(trt.ILogger.Severity.ERROR):
            self.errors.append(" ".join(msg.split())[:300])

    def pop_errors(self) -> str:
        """Return the recorded errors as one line, and clear them."""
        text = "; ".join(self.errors) or "no cause was logged"
        self.errors.clear()
        return text


TENSORRT_LOGGER = _Logger()  # TensorRT keeps the first logger that it receives for the whole process


class _ProgressMonitor(trt.IProgressMonitor):
    """Logs lines instead of drawing a bar, because most builds run under systemd."""

    def __init__(self) -> None:
        trt.IProgressMonitor.__init__(self)
        self._step_counts: dict[str, int] = {}
        self._start_time = self._last_report_time = time.monotonic()

    def phase_start(self, phase_name: str, parent_phase: str | None, num_steps: int) -> None:
        self._step_counts[phase_name] = num_steps

    def step_complete(self, phase_name: str, step: int) -> bool:
        if (now := time.monotonic()) - self._last_report_time >= PROGRESS_INTERVAL_S:
            self._last_report_time = now
            step_count = self._step_counts.get(phase_name)
            logger.info("%5.0f s  %s: %d of %s", now - self._start_time, phase_name, step + 1, step_count)
        return True

    def phase_finish(self, phase_name: str) -> None:
        self._step_counts.pop(phase_name, None)


def check_tensorrt_version() -> None:
    if tuple(map(int, trt.__version__.split(".")[:2])) < MIN_TENSORRT_VERSION:
        raise UserError(
            f"TensorRT {trt.__version__} is older than 10.3. Upgrade to JetPack 6.1 or later.",
            reason_code=ReasonCode.BACKEND_UNAVAILABLE,
        )


def build_plan(network: Network, timing_cache_path: Path) -> bytes:
    """Return the serialized engine. The tactic timings in `timing_cache_path` are updated, and shorten later builds."""
    model = network.prepare_model().SerializeToString()
    plan = _try_build(model, timing_cache_path, strongly_typed=True)
    if plan is None and hasattr(trt.BuilderFlag, "INT8"):
        # Some 10.x releases fail on strongly typed Q/DQ graphs. The Q/DQ nodes still decide what runs in INT8.
        logger.warning("The strongly typed build failed (%s). Trying a weakly typed one.", TENSORRT_LOGGER.pop_errors())
        plan = _try_build(model, timing_cache_path, strongly_typed=False, use_fp16=network.precision != "unchanged")
    if plan is None:
        raise UserError(
            f"TensorRT {trt.__version__} could not build the {network.name} ({TENSORRT_LOGGER.pop_errors()}). "
            "Free memory and try again, or choose another back end in station.yaml.",
            reason_code=ReasonCode.ENGINE_BUILD_FAILED,
        )
    return plan


def _try_build(model: bytes, timing_cache_path: Path, strongly_typed: bool, use_fp16: bool = False) -> bytes | None:
    builder = trt.Builder(TENSORRT_LOGGER)
    graph = builder.create_network(strongly_typed << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(graph, TENSORRT_LOGGER)  # owns the weights until the build ends
    if not parser.parse(model):
        TENSORRT_LOGGER.errors.append(" ".join(str(parser.get_error(0)).split()))
        return None

    config = builder.create_builder_config()
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, WORKSPACE_BYTES)
    config.clear_flag(trt.BuilderFlag.TF32)  # galleries are fitted in full FP32
    if not strongly_typed:
        config.set_flag(trt.BuilderFlag.FP16 if use_fp16 else trt.BuilderFlag.INT8)
    config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED  # lets the engine inspector report layer precisions
    progress_monitor = _ProgressMonitor()  # must outlive the build
    config.progress_monitor = progress_monitor

    input_shapes = {tensor.name: tuple(tensor.shape) for tensor in map(graph.get_input, range(graph.num_inputs))}
    if dynamic_shapes := {name: shape for name, shape in input_shapes.items() if -1 in shape}:
        profile = builder.create_optimization_profile()
        for name, shape in dynamic_shapes.items():
            shapes = ([length if size < 0 else size for size in shape] for length in DYNAMIC_AXIS_LENGTHS)
            profile.set_shape(name, *shapes)
        config.add_optimization_profile(profile)

    timing_cache = config.create_timing_cache(timing_cache_path.read_bytes() if timing_cache_path.exists() else b"")
    if timing_cache is None or not config.set_timing_cache(timing_cache, False):  # damaged, or from another device
        timing_cache = config.create_timing_cache(b"")
        config.set_timing_cache(timing_cache, False)
    plan = builder.build_serialized_network(graph, config)
    if plan is None:
        return None
    if (timings := config.get_timing_cache().serialize()) is not None:
        with suppress(OSError):  # a full disk must not fail the build
            write_atomically(timing_cache_path, bytes(timings))
    return bytes(plan)
