"""Encoders on ONNX Runtime, for CPUs other than x86-64, such as a Jetson's."""

import platform

import numpy as np
import onnxruntime

from ...core.types import Float32Array, Size
from ...model.interface import TileBatch
from ...model.onnx_session import OnnxSession


class OnnxRuntimeEncoder:
    def __init__(self, model: bytes) -> None:
        self._session = OnnxSession(model)

    def encode(self, tiles: TileBatch) -> Float32Array:
        return np.concatenate([self._session.run({"image": tile[None]})["patches"] for tile in tiles])


class OnnxRuntime:
    def __init__(self) -> None:
        self.platform = f"ONNX Runtime {onnxruntime.__version__} on {platform.machine()}"

    def compile_encoder(self, model: bytes, tile_size: Size) -> OnnxRuntimeEncoder:
        """A session accepts any `tile_size`. One for each size lets its memory arena be freed with it."""
        return OnnxRuntimeEncoder(model)
