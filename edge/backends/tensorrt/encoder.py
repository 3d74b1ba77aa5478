"""An encoder as a TensorRT engine."""

from dataclasses import dataclass

import numpy as np

from ...core.types import Float32Array
from ...model.interface import TileBatch
from .device import DeviceBuffer
from .engines import Binding, EngineCache
from .network import Network


class GpuEncoder:
    """Has buffers for one tile, so `upload`, `enqueue` and the use of `output` belong in one `with gpu:` block."""

    def __init__(self, engines: EngineCache, network: Network) -> None:
        self.gpu = engines.gpu
        self.gpu.register_deferred_cleanup(self)
        self._network = network
        self._engine = engines.load(network)
        with self.gpu:
            self._input = DeviceBuffer(self.gpu, network.input_shapes["image"], np.uint8)
            self._binding = Binding(self._engine, {"image": self._input})
            self.output = self._binding.outputs["patches"]

    def encode(self, tiles: TileBatch) -> "DeviceEmbeddings":
        if tiles.shape[1:] != self._input.shape[1:]:
            raise ValueError(f"The engine takes tiles of shape {self._input.shape[1:]}, not {tiles.shape[1:]}.")
        return DeviceEmbeddings(self, tiles)

    def upload(self, tile: TileBatch) -> None:
        """Enqueue the copy of one `tile`, of shape (height, width, 3), to the engine's input."""
        self._input.upload(tile)

    def enqueue(self) -> None:
        """Enqueue the engine, which writes `output`, of shape (1, rows, columns, channels)."""
        self._binding.enqueue()

    def count_convolutions(self) -> tuple[int, int]:
        """Return the number of convolutions that the engine runs in INT8, and the number of all convolutions."""
        with self.gpu:
            return self._engine.count_int8_convolutions(), self._network.count_convolutions()


@dataclass(frozen=True)
class DeviceEmbeddings:
    """The embeddings of `tiles`, evaluated lazily by their consumer.

    A `GpuMatcher` encodes and matches one tile at a time on the GPU's stream. The embeddings therefore never reach
    host memory, and a batch of any size needs no allocation.
    """

    encoder: GpuEncoder
    tiles: TileBatch

    def __array__(self, dtype: None = None, copy: bool | None = None) -> Float32Array:
        embeddings = []
        for tile in self.tiles:
            with self.encoder.gpu:
                self.encoder.upload(tile)
                self.encoder.enqueue()
                embeddings.append(self.encoder.output.read())
        return np.concatenate(embeddings)
