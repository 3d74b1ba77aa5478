"""A `MatcherSpec` on the GPU: two TensorRT engines and two CUDA stages, on one stream."""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from ...model.interface import MatcherSpec, PatchEmbeddings, TileBatch, TileOutput
from .device import DeviceBuffer
from .encoder import DeviceEmbeddings, GpuEncoder
from .engines import Binding, EngineCache
from .kernels import FaultDistances, Kernels, NearestSearch
from .network import Network


class GpuMatcher:
    """Allocates and binds all buffers at construction, so that `match` allocates no GPU memory."""

    def __init__(
        self, engines: EngineCache, kernels: Kernels, spec: MatcherSpec, patches_shape: tuple[int, ...]
    ) -> None:
        """`patches_shape` is that of the encoder's output for one tile: (1, rows, columns, channels)."""
        self._gpu = gpu = engines.gpu
        gpu.register_deferred_cleanup(self)
        self._stages: dict[str, Callable[[], None]] = {}  # `doctor` reports these names
        with gpu:
            self._tensors = tensors = {
                name: DeviceBuffer.from_array(gpu, array) for name, array in spec.weights.items()
            }
            tensors["patches"] = DeviceBuffer(gpu, patches_shape, np.float32)
            tensors["tile_index"] = DeviceBuffer(gpu, (1,), np.int32)

        def add_graph_stage(stage: str, name: str, model: bytes) -> None:
            shapes = {key: buffer.shape for key, buffer in tensors.items() if key not in spec.weights}
            engine = engines.load(Network(name, model, shapes))  # outside `with gpu:`, since a build takes long
            with gpu:
                binding = Binding(engine, tensors)
            self._stages[stage] = binding.enqueue
            tensors.update(binding.outputs)

        add_graph_stage("project", "projection graph", spec.projection_graph)
        with gpu:
            search = NearestSearch(kernels, tensors["queries"], spec.memory_bank)
        self._stages["search"] = search.enqueue
        tensors |= {"nearest_index": search.indices, "squared_distance": search.squared_distances}
        add_graph_stage("compare", "comparison graph", spec.comparison_graph)
        with gpu:
            faults = FaultDistances(kernels, tensors["descriptor"], spec.fault_descriptors, spec.metric)
        self._stages["faults"] = faults.enqueue
        self._outputs = tensors["patch_distances"], tensors["embedding"], faults.distances

    def match(self, embeddings: PatchEmbeddings, tile_indices: Sequence[int]) -> list[TileOutput]:
        assert isinstance(embeddings, DeviceEmbeddings), "the embeddings must come from the same back end"
        outputs = []
        for tile, tile_index in zip(embeddings.tiles, tile_indices, strict=True):
            with self._gpu:
                for enqueue in self._list_stages(embeddings.encoder, tile, tile_index).values():
                    enqueue()
                self._gpu.synchronize()
                outputs.append(TileOutput(*(buffer.host_array.copy() for buffer in self._outputs)))
        return outputs

    def measure_stage_times(self, embeddings: DeviceEmbeddings, repeat_count: int) -> dict[str, float]:
        """Return each stage's median time in milliseconds for the first tile, with a synchronization after each."""
        stages = self._list_stages(embeddings.encoder, embeddings.tiles[0], 0)
        times_ms: dict[str, list[float]] = defaultdict(list)
        with self._gpu:
            for name, enqueue in list(stages.items()) * repeat_count:
                start_time = time.perf_counter()
                enqueue()
                self._gpu.synchronize()
                times_ms[name].append(1000 * (time.perf_counter() - start_time))
        return {name: statistics.median(times) for name, times in times_ms.items()}

    def _list_stages(self, encoder: GpuEncoder, tile: TileBatch, tile_index: int) -> dict[str, Callable[[], None]]:
        """Return the functions that enqueue all work for one tile, in order."""

        def upload_inputs() -> None:
            encoder.upload(tile)
            self._tensors["tile_index"].upload(tile_index)

        def encode_tile() -> None:
            encoder.enqueue()
            self._tensors["patches"].copy_from(encoder.output)

        def download_outputs() -> None:
            for buffer in self._outputs:
                buffer.download()

        return {"upload": upload_inputs, "encoder": encode_tile, **self._stages, "download": download_outputs}
