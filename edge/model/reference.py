"""A `MatcherSpec` on the CPU: the matcher of the CPU back ends, and the reference for the GPU's."""

from collections.abc import Sequence

import numpy as np

from ..core.types import Float32Array
from .bundle import Metric
from .interface import MatcherSpec, PatchEmbeddings, TileOutput
from .nearest_neighbors import NearestNeighborIndex
from .onnx_session import OnnxSession


def compute_fault_distances(descriptors: Float32Array, fault_descriptors: Float32Array, metric: Metric) -> Float32Array:
    """Return the distances (n, faults) between `descriptors` (n, size) and `fault_descriptors` (faults, size)."""
    if metric == "cosine":
        norm_products = np.outer(np.linalg.norm(descriptors, axis=1), np.linalg.norm(fault_descriptors, axis=1))
        return 1 - np.einsum("qd,fd->qf", descriptors, fault_descriptors) / np.maximum(norm_products, 1e-12)
    return np.linalg.norm(descriptors[:, None] - fault_descriptors, ord=1 if metric == "l1" else 2, axis=2)


class ReferenceMatcher:
    def __init__(self, spec: MatcherSpec) -> None:
        self._spec = spec
        self._projection = OnnxSession(spec.projection_graph)
        self._search_index = NearestNeighborIndex(spec.memory_bank, spec.search_graph)
        self._comparison = OnnxSession(spec.comparison_graph)

    def match(self, embeddings: PatchEmbeddings, tile_indices: Sequence[int]) -> list[TileOutput]:
        tiles = zip(np.asarray(embeddings), tile_indices, strict=True)
        return [self._match_tile(patches, tile_index) for patches, tile_index in tiles]

    def _match_tile(self, patches: Float32Array, tile_index: int) -> TileOutput:
        spec = self._spec
        tensors = {**spec.weights, "patches": patches[None], "tile_index": np.array([tile_index], np.int32)}
        tensors |= self._projection.run(tensors)
        tensors["nearest_index"], tensors["squared_distance"] = self._search_index.find_nearest(tensors["queries"])
        tensors |= self._comparison.run(tensors)
        fault_distances = compute_fault_distances(tensors["descriptor"], spec.fault_descriptors, spec.metric)
        return TileOutput(tensors["patch_distances"], tensors["embedding"], fault_distances)
