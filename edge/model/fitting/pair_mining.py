"""Mines the projection head's training pairs: exemplar patches, each with its nearest good patch of another group."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ...core.types import Float32Array
from ..memory_bank import IndexArray, MemoryBank
from ..nearest_neighbors import Int32Array, NearestNeighborIndex
from .build_cache import BuildCache
from .samples import Sample

HARD_POSITIVE_FRACTION = 0.25  # of a good tile's patches
MAX_POSITIVE_PAIRS = 24_000
MAX_NEGATIVE_PAIRS_WITH_BOX = 24  # for each tile
NEGATIVE_PAIRS_WITHOUT_BOX = 8


@dataclass(frozen=True)
class NearestNeighborResult:
    """The search of one sample's patches in the memory bank, without the rows of the sample's own group."""

    sample: Sample
    nearest_indices: Int32Array
    """Shape (patches,)."""
    squared_distances: Int32Array
    """Shape (patches,)."""
    group_in_memory_bank: bool
    """Whether the sample's group has rows in the memory bank. If not, the result equals that of a full search."""
    top_k_indices: IndexArray
    """The patches of `sample.patch_mask` that are farthest from the memory bank. They become training pairs."""
    top_k_queries: Float32Array
    """Shape (len(top_k_indices), channels)."""


@dataclass(frozen=True)
class PatchPairs:
    """Patches and their nearest good patches, both of shape (pairs, channels) and divided by the bank's RMS norm."""

    patches: Float32Array
    neighbors: Float32Array
    exemplar_indices: IndexArray
    """Shape (pairs,): the index in the recipe of each patch's exemplar."""
    neighbor_rows: Int32Array
    """Shape (pairs,): the row of each neighbor in the memory bank."""
    is_enabled: NDArray[np.bool_]
    """Shape (pairs,): the pairs that `sample_indices` draws from."""

    def filter_pairs(
        self, exemplar_mask: NDArray[np.bool_], excluded_rows: NDArray[np.bool_] | None = None
    ) -> "PatchPairs":
        """Enable only pairs of the masked exemplars whose neighbor is not excluded. If there are none, keep all."""
        is_enabled = exemplar_mask[self.exemplar_indices]
        if excluded_rows is not None:
            is_enabled &= ~excluded_rows[self.neighbor_rows]
        return replace(self, is_enabled=is_enabled) if is_enabled.any() else self

    def sample_indices(self, shape: tuple[int, int], rng: np.random.Generator) -> IndexArray:
        """Draw indices of enabled pairs, with equal probability for each exemplar whatever its pair count."""
        indices = np.flatnonzero(self.is_enabled)
        weights = 1 / np.bincount(self.exemplar_indices[indices])[self.exemplar_indices[indices]]
        return rng.choice(indices, shape, p=weights / weights.sum())


def search_sample(
    sample: Sample,
    group_id: int,
    memory_bank: MemoryBank,
    search_index: NearestNeighborIndex,
    good_sample_count: int,
    cache: BuildCache,
) -> NearestNeighborResult:
    """Search `sample` without the rows of `group_id`, unless those are all rows. `cache` is keyed by `memory_bank`."""
    own_rows = memory_bank.group_ids == group_id
    excluded_rows = None if own_rows.all() else own_rows
    nearest_indices, squared_distances = cache.get_or_compute(
        tuple[Int32Array, Int32Array],
        [sample.digest, own_rows],
        lambda: search_index.find_nearest(memory_bank.compute_queries(sample.patches), excluded_rows),
    )
    candidates = np.flatnonzero(sample.patch_mask)
    if sample.exemplar.is_good:
        count = max(1, min(int(HARD_POSITIVE_FRACTION * len(candidates)), MAX_POSITIVE_PAIRS // good_sample_count))
    elif sample.exemplar.box:
        count = np.clip(len(candidates) // 2, 2, MAX_NEGATIVE_PAIRS_WITH_BOX)
    else:
        count = NEGATIVE_PAIRS_WITHOUT_BOX
    top_k_indices = candidates[np.argsort(-squared_distances[candidates])[:count]]
    top_k_queries = memory_bank.compute_queries(sample.get_embeddings(top_k_indices))
    return NearestNeighborResult(
        sample, nearest_indices, squared_distances, bool(own_rows.any()), top_k_indices, top_k_queries
    )


def mine_pairs(results: Sequence[NearestNeighborResult], memory_bank: MemoryBank, positive: bool) -> PatchPairs | None:
    """Return the positive pairs (good exemplars) or the negative ones (fault exemplars). None if there are none."""
    selected = [
        result for result in results if result.sample.exemplar.is_good == positive and result.top_k_indices.size
    ]
    if not positive:
        selected = _select_peak_tiles(selected)
    if not selected:
        return None
    rms_norm = np.float32(memory_bank.rms_norm)
    neighbor_rows = np.concatenate([result.nearest_indices[result.top_k_indices] for result in selected])
    return PatchPairs(
        np.concatenate([result.top_k_queries for result in selected]) / rms_norm,
        memory_bank.embeddings[neighbor_rows] / rms_norm,
        np.concatenate([np.full(len(result.top_k_indices), result.sample.exemplar_index) for result in selected]),
        neighbor_rows,
        np.ones(len(neighbor_rows), np.bool_),
    )


def _select_peak_tiles(results: Sequence[NearestNeighborResult]) -> list[NearestNeighborResult]:
    """Keep one tile for each fault exemplar and augmentation, since the other tiles may not show the fault."""
    ascending = sorted(results, key=lambda result: result.squared_distances[result.top_k_indices].max())
    by_image = {(result.sample.exemplar_index, result.sample.augmentation): result for result in ascending}
    return list(by_image.values())
