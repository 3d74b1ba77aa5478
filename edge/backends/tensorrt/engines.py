"""TensorRT engines: their cache on disk, loading, and binding to buffers."""

# Where TensorRT is not installed, pyright resolves `import tensorrt` to this package.
# pyright: reportAttributeAccessIssue=false

import hashlib
import json
import logging
import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tensorrt as trt  # pyright: ignore[reportMissingImports]

from ...core.errors import UserError
from ...core.reason_codes import ReasonCode
from ...utils.files import lock_directory, read_cached, write_cached
from ..weak_cache import WeakCache
from .builder import TENSORRT_LOGGER, build_plan
from .device import DeviceBuffer, Gpu
from .network import Network, count_int8_convolutions

logger = logging.getLogger(__name__)

PLAN_FORMAT_VERSION = 2  # increment it with each change to how a plan is built or stored


class Engine:
    """A deserialized plan. Its GPU memory is freed after the last reference to it is gone."""

    def __init__(self, gpu: Gpu, plan: bytes) -> None:
        self.gpu = gpu
        gpu.register_deferred_cleanup(self)
        with gpu:
            self.native: Any = None  # attributes are freed in order, and the engine must go before its runtime
            self._runtime = trt.Runtime(TENSORRT_LOGGER)
            self.native = self._runtime.deserialize_cuda_engine(plan)
            if self.native is None:
                raise UserError(
                    f"TensorRT could not load an engine ({TENSORRT_LOGGER.pop_errors()}). Free memory and try again.",
                    reason_code=ReasonCode.ENGINE_BUILD_FAILED,
                )
            names = [self.native.get_tensor_name(index) for index in range(self.native.num_io_tensors)]
            self.input_names = [name for name in names if self.native.get_tensor_mode(name) == trt.TensorIOMode.INPUT]
            self.output_names = [name for name in names if name not in self.input_names]

    def count_int8_convolutions(self) -> int:
        report = self.native.create_engine_inspector().get_engine_information(trt.LayerInformationFormat.JSON)
        return count_int8_convolutions(json.loads(report, strict=False)["Layers"])


class Binding:
    """An execution context that reads the engine's inputs from `tensors`, by name, and writes its own `outputs`."""

    def __init__(self, engine: Engine, tensors: Mapping[str, DeviceBuffer]) -> None:
        self._engine, native = engine, engine.native
        self._context = native.create_execution_context()
        _require(self._context is not None, "create an execution context")
        self._inputs = {name: tensors[name] for name in engine.input_names}  # TensorRT keeps only their addresses
        for name, buffer in self._inputs.items():
            if buffer.dtype != (dtype := trt.nptype(native.get_tensor_dtype(name))):
                raise TypeError(f"The engine's input {name} has the type {dtype}, not {buffer.dtype}.")
            _require(self._context.set_input_shape(name, buffer.shape), f"set the shape {buffer.shape} for {name}")
        self.outputs = {
            name: DeviceBuffer(
                engine.gpu, tuple(self._context.get_tensor_shape(name)), trt.nptype(native.get_tensor_dtype(name))
            )
            for name in engine.output_names
        }
        for name, buffer in {**self._inputs, **self.outputs}.items():
            _require(self._context.set_tensor_address(name, buffer.address), f"bind {name}")

    def enqueue(self) -> None:
        _require(self._context.execute_async_v3(self._engine.gpu.stream.handle), "run an engine")


def _require(succeeded: bool, action: str) -> None:
    if not succeeded:
        raise RuntimeError(f"TensorRT could not {action}: {TENSORRT_LOGGER.pop_errors()}")


def describe_platform(gpu: Gpu) -> str:
    """Return the TensorRT version, the GPU and the CUDA version, which together decide whether a plan is valid."""
    return f"TensorRT {trt.__version__} on {gpu}"


class EngineCache:
    """Stores plans by network and `platform`, so a copied or upgraded station builds new ones."""

    def __init__(self, gpu: Gpu, directory: Path) -> None:
        self.gpu = gpu
        self.platform = describe_platform(gpu)
        self._directory = directory / _compute_digest(f"{PLAN_FORMAT_VERSION} {self.platform}".encode())
        self._engines: WeakCache[str, Engine] = WeakCache()

    @property
    def is_new(self) -> bool:
        """Whether nothing has been built for this platform, as after an upgrade or a restore."""
        return not self._directory.exists()

    def load(self, network: Network) -> Engine:
        """Return the engine of `network`. A missing one is built, which takes minutes but does not lock the GPU."""
        key = _compute_digest(network.model + repr((sorted(network.input_shapes.items()), network.precision)).encode())
        path = self._directory / f"{key}.plan"
        return self._engines.get_or_create(key, lambda: self._read_engine(path) or self._build_engine(network, path))

    def _build_engine(self, network: Network, path: Path) -> Engine:
        self._directory.mkdir(parents=True, exist_ok=True)
        with lock_directory(self._directory, timeout_s=None):  # concurrent builds would distort the tactic timings
            if engine := self._read_engine(path):
                return engine
            logger.info("Building the %s for %s. This can take some minutes.", network.name, self.platform)
            start_time = time.monotonic()
            plan = build_plan(network, self._directory / "timings")
            engine = Engine(self.gpu, plan)
            try:
                write_cached(path, plan)
            except OSError as error:  # a full disk must not stop inspection
                logger.warning("The %s could not be stored, and will be built again: %s", network.name, error)
            logger.info("Built the %s in %.0f s", network.name, time.monotonic() - start_time)
            for other_platform_directory in set(self._directory.parent.iterdir()) - {self._directory}:
                shutil.rmtree(other_platform_directory, ignore_errors=True)
        return engine

    def _read_engine(self, path: Path) -> Engine | None:
        """TensorRT does not validate a plan, so only one with a correct checksum is passed to it."""
        plan = read_cached(path)
        try:
            return Engine(self.gpu, plan) if plan else None
        except UserError as error:
            logger.warning("%s", error)
            return None


def _compute_digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]
