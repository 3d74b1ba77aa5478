"""The protocols that a back end implements. Every method may be called from any thread."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ..core.errors import UserError
from ..core.types import Float32Array, Size
from .bundle import Bundle, EncoderKind, Metric

TileBatch = NDArray[np.uint8]
"""RGB tiles of shape (batch, height, width, 3)."""


class BackendError(UserError):
    """An encoder or matcher raised an exception. A CUDA error is permanent, so the process should restart."""


@dataclass(frozen=True)
class MatcherSpec:
    """The computation from one tile's patch embeddings to its `TileOutput`, with the weights of one scorer.

    1. `projection_graph` maps the encoder's `patches` to `queries`, of shape (patches, channels).
    2. The search rounds the queries to [-127, 127] and finds the nearest row of `memory_bank` for each:
       `nearest_index` and `squared_distance`, both int32 of shape (patches,).
    3. `comparison_graph` takes those tensors and `tile_index`, int32 of shape (1,). It returns `patch_distances`,
       `embedding` and `descriptor`.
    4. The distance from `descriptor` to each row of `fault_descriptors` is computed in `metric`.

    All other graph inputs are in `weights`. Teaching changes neither the graphs nor any shape, except for the row
    counts of the memory bank and the fault descriptors, so it never needs a new TensorRT engine.
    """

    encoder_kind: EncoderKind
    """The encoder whose embeddings the weights were fitted on."""
    tile_size: Size
    projection_graph: bytes
    comparison_graph: bytes
    search_graph: bytes
    """Step 2 for the CPU. It is stored because importing `onnx` to create it would delay the start of `inspect`."""
    weights: Mapping[str, Float32Array]
    memory_bank: NDArray[np.int8]
    """Shape (rows, channels), within [-63, 63] so that a CPU without VNNI cannot overflow."""
    fault_descriptors: Float32Array
    """Shape (fault exemplars, descriptor size). One dummy row if the recipe has no fault exemplar."""
    metric: Metric


@dataclass(frozen=True)
class TileOutput:
    """A matcher's output for one tile."""

    patch_distances: Float32Array
    """Shape (3, patches): the nearest-neighbor, projection-head and positional distance of each patch."""
    embedding: Float32Array
    """Shape (1, 2 * channels): the mean patch embedding of the most anomalous region, then that of the tile."""
    fault_distances: Float32Array
    """Shape (1, fault exemplars): the distance from the tile's descriptor to each fault descriptor."""


class PatchEmbeddings(Protocol):
    """The float32 embeddings of a batch, of shape (batch, rows, columns, channels), in the back end's memory.

    `np.asarray` gives them in host memory. A matcher of the same back end reads them without that copy.
    """

    def __array__(self) -> Float32Array: ...


class Encoder(Protocol):
    """A network compiled for one tile size. Its memory is freed with the last reference to it."""

    def encode(self, tiles: TileBatch) -> PatchEmbeddings: ...


class Matcher(Protocol):
    """A loaded `MatcherSpec`. Its memory is freed with the last reference to it."""

    def match(self, embeddings: PatchEmbeddings, tile_indices: Sequence[int]) -> list[TileOutput]:
        """Return one output for each tile of the batch. `tile_indices` holds the `Tile.tile_index` of each."""
        ...


class Backend(Protocol):
    """Creates encoders and matchers on one processor. It raises UserError instead of returning an incorrect one."""

    name: str
    bundle: Bundle
    fingerprint: str
    """Changes with the primary encoder's model, the runtime's version and the processor. It omits the transformer."""

    def load_encoder(self, kind: EncoderKind, tile_size: Size) -> Encoder:
        """Return the bundle's encoder `kind`, compiled for `tile_size`. Concurrent users share one instance."""
        ...

    def create_matcher(self, spec: MatcherSpec) -> Matcher: ...
