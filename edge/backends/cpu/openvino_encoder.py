"""Encoders on OpenVINO, for x86-64."""

import hashlib
import sys
import threading
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue

import numpy as np

from ...core.types import Float32Array, Size
from ...model.interface import TileBatch
from ...utils.files import read_cached, write_cached

# OpenVINO's model converter, which is not used here, sends telemetry as soon as it is imported.
sys.modules.setdefault("openvino.tools.ovc", None)  # pyright: ignore[reportArgumentType]
import openvino  # noqa: E402

MAX_CACHED_MODEL_BYTES = 20_000_000  # the cache holds a copy of the weights for each tile size
# By default, OpenVINO computes in 16 bits on some CPUs, and pins every station of a machine to the same core.
PROPERTIES = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
# OpenVINO's Python bindings can deadlock when two threads make their first call at the same time.
_COMPILATION_LOCK = threading.Lock()
# Never freed: that would unload the CPU plugin while terminating threads may still execute its code.
_CORE = openvino.Core()


class OpenVinoEncoder:
    def __init__(self, model: openvino.CompiledModel) -> None:
        self._model = model
        self._idle_requests: SimpleQueue[openvino.InferRequest] = SimpleQueue()

    def encode(self, tiles: TileBatch) -> Float32Array:
        try:
            request = self._idle_requests.get_nowait()
        except Empty:
            request = self._model.create_infer_request()
        embeddings = [request.infer(tile[None])[0] for tile in tiles]
        self._idle_requests.put(request)
        return embeddings[0] if len(embeddings) == 1 else np.concatenate(embeddings)


class OpenVinoRuntime:
    def __init__(self, cache_directory: Path) -> None:
        self.platform = f"OpenVINO {openvino.get_version()} on {_CORE.get_property('CPU', 'FULL_DEVICE_NAME')}"
        self._cache_directory = cache_directory

    def compile_encoder(self, model: bytes, tile_size: Size) -> OpenVinoEncoder:
        """Compile the ONNX `model` for one tile of `tile_size`, and run it once."""
        shape = [1, tile_size.height, tile_size.width, 3]
        with _COMPILATION_LOCK:
            encoder = OpenVinoEncoder(self._load_or_compile(model, shape))
            encoder.encode(np.zeros(shape, np.uint8))
        return encoder

    def _load_or_compile(self, model: bytes, shape: list[int]) -> openvino.CompiledModel:
        """OpenVINO's own cache is not used because it has no checksum, so a damaged weight would go undetected."""
        if len(model) > MAX_CACHED_MODEL_BYTES:
            return _compile_model(model, shape)
        path = self._cache_directory / hashlib.sha256(model + f"{self.platform} {shape}".encode()).hexdigest()[:24]
        if data := read_cached(path):
            with suppress(RuntimeError):  # compiled on a CPU with the same name but another instruction set
                return _CORE.import_model(data, "CPU", PROPERTIES)
        compiled_model = _compile_model(model, shape)
        with suppress(OSError):  # a full disk must not stop inspection
            write_cached(path, compiled_model.export_model().getvalue())
        return compiled_model


def _compile_model(model: bytes, shape: list[int]) -> openvino.CompiledModel:
    parsed_model = _CORE.read_model(model)
    parsed_model.reshape(shape)
    return _CORE.compile_model(parsed_model, "CPU", PROPERTIES)
