"""Exact nearest-neighbor search in a memory bank, in integer arithmetic on the CPU."""

import numpy as np
from numpy.typing import NDArray

from ..core.types import Float32Array
from .onnx_session import OnnxSession

Int32Array = NDArray[np.int32]

QUERY_BLOCK_SIZE = 128  # small enough for a block's dot products with the memory bank to stay in the CPU cache
EXCLUSION_PENALTY = 1 << 29  # exceeds any similarity, and does not overflow an int32
QUERY_ZERO_POINT = 128  # queries are passed as uint8

# The row b nearest to a query q maximizes the similarity q.b - |b|^2 / 2.
SEARCH_GRAPH = """
<ir_version: 8, opset_import: ["": 17]>
search (uint8[Q, C] queries, int32[N] offsets) => (int32[Q, N] similarities) {
    dot_products = MatMulInteger(queries, memory_bank)
    similarities = Sub(dot_products, offsets)
}
"""


def create_search_graph(memory_bank: NDArray[np.int8]) -> bytes:
    """Return the serialized ONNX model that `NearestNeighborIndex` runs for `memory_bank` (rows, channels)."""
    import onnx  # slow to import, and `inspect` needs only the graph stored in the gallery

    model = onnx.parser.parse_model(SEARCH_GRAPH)
    columns = memory_bank[_compute_row_order(memory_bank)].T.copy()
    model.graph.initializer.append(onnx.numpy_helper.from_array(columns, "memory_bank"))
    return model.SerializeToString()


class NearestNeighborIndex:
    def __init__(self, memory_bank: NDArray[np.int8], search_graph: bytes | None = None) -> None:
        """`memory_bank` has shape (rows, channels) and values in [-63, 63]. `search_graph` is created if omitted."""
        self.search_graph = search_graph or create_search_graph(memory_bank)
        self._session = OnnxSession(self.search_graph)
        self._row_order = _compute_row_order(memory_bank)
        rows = memory_bank[self._row_order].astype(np.int32)
        self._squared_norms = (rows * rows).sum(axis=1, dtype=np.int32)
        self._zero_point_terms = QUERY_ZERO_POINT * rows.sum(axis=1, dtype=np.int32)
        self._offsets = self._squared_norms // 2 + self._zero_point_terms

    def find_nearest(
        self, queries: Float32Array, excluded_rows: NDArray[np.bool_] | None = None
    ) -> tuple[Int32Array, Int32Array]:
        """Return the index of each query's nearest row and the squared distance to it, both of shape (queries,).

        `queries` (queries, channels) are first rounded and clipped to [-127, 127]. The lowest index wins a tie.
        Rows that are set in the mask `excluded_rows` (rows,) are skipped.
        """
        rounded = np.rint(queries).clip(-127, 127)
        unsigned = (rounded + QUERY_ZERO_POINT).astype(np.uint8)
        offsets = self._offsets
        if excluded_rows is not None:
            offsets = offsets + EXCLUSION_PENALTY * excluded_rows[self._row_order].astype(np.int32)
        indices, max_similarities = np.empty((2, len(queries)), np.int32)
        for start in range(0, len(queries), QUERY_BLOCK_SIZE):
            block = slice(start, start + QUERY_BLOCK_SIZE)
            similarities = self._session.run({"queries": unsigned[block], "offsets": offsets})["similarities"]
            indices[block] = block_indices = similarities.argmax(axis=1)
            max_similarities[block] = similarities[np.arange(len(block_indices)), block_indices]
        dot_products = max_similarities + offsets[indices] - self._zero_point_terms[indices]
        integers = rounded.astype(np.int32)
        squared_distances = np.einsum("qc,qc->q", integers, integers) - 2 * dot_products + self._squared_norms[indices]
        return self._row_order[indices], squared_distances


def _compute_row_order(memory_bank: NDArray[np.int8]) -> Int32Array:
    """Sort rows with an even squared norm first.

    Integer halving understates an odd squared norm, so such a row can tie with a nearer even one, which must win.
    """
    return np.argsort((memory_bank & 1).sum(axis=1) % 2, kind="stable").astype(np.int32)
