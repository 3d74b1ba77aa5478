"""The memory bank: a coreset of good patch embeddings, in a partially whitened space and quantized to int8."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..core.types import Float32Array

IndexArray = NDArray[np.intp]

MEMORY_BANK_SIZE = 1024
WHITENING_EXPONENT = -0.125  # applied to the variances: -0.5 would whiten fully
MAX_QUANTIZED_VALUE = 63  # 7 bits, which leaves an int8 query twice the range of the memory bank
CORESET_BATCH_SIZE = 64
CORESET_CANDIDATE_COUNT = 6 * CORESET_BATCH_SIZE


@dataclass(frozen=True)
class MemoryBank:
    whitening: Float32Array
    """Shape (channels, channels). `patches @ whitening + bias` is in the units of `embeddings`."""
    bias: Float32Array
    """Shape (channels,)."""
    embeddings: NDArray[np.int8]
    """Shape (rows, channels)."""
    group_ids: IndexArray
    """Shape (rows,): the physical part that each row came from."""
    rms_norm: float
    """The root mean square of the whitened patches' L2 norms, in the units of `embeddings`."""

    @classmethod
    def fit(
        cls, patches: Float32Array, group_ids: IndexArray, rng: np.random.Generator, size: int = MEMORY_BANK_SIZE
    ) -> "MemoryBank":
        """Whiten the good `patches` (n, channels) and select a coreset of `size` rows. `group_ids` has shape (n,)."""
        mean = patches.mean(axis=0)
        centered = patches - mean
        whitening = _compute_whitening(centered)
        whitened = centered @ whitening
        scale = np.float32(MAX_QUANTIZED_VALUE / max(np.abs(whitened).max(), 0.05 * np.abs(mean).max(), 1e-9))
        selected = select_coreset(whitened, size, rng)
        embeddings = np.rint(whitened[selected] * scale).astype(np.int8)
        rms_norm = max(1.0, float(scale * np.sqrt((whitened**2).sum(axis=1).mean())))
        return cls(whitening * scale, -(mean @ whitening) * scale, embeddings, group_ids[selected], rms_norm)

    @property
    def channel_count(self) -> int:
        return len(self.bias)

    def compute_queries(self, patches: Float32Array) -> Float32Array:
        """Map encoder outputs (..., channels) to unrounded queries (n, channels) in the units of `embeddings`."""
        return patches.reshape(-1, self.channel_count) @ self.whitening + self.bias


def _compute_whitening(centered: Float32Array) -> Float32Array:
    """Return a partial ZCA whitening matrix. Full whitening would amplify noise in the low-variance directions."""
    patch_count, channel_count = centered.shape
    variances, eigenvectors = np.linalg.eigh((centered.T @ centered).astype(np.float64))
    regularization = 1e-4 + channel_count / patch_count  # small eigenvalues are unreliable with few patches
    relative_variances = np.maximum(variances, 0) / max(variances.mean(), 1e-12) + regularization
    return ((eigenvectors * relative_variances**WHITENING_EXPONENT) @ eigenvectors.T).astype(np.float32)


def select_coreset(points: Float32Array, size: int, rng: np.random.Generator) -> IndexArray:
    """Return the indices of `size` of the `points` (n, channels), or of all if there are few.

    This is greedy k-center selection in batches: each batch is chosen among the candidates that are farthest from all
    points selected so far.
    """
    if len(points) <= max(size, CORESET_CANDIDATE_COUNT):
        return np.arange(len(points))
    squared_norms = np.einsum("pc,pc->p", points, points)
    min_distances = np.full(len(points), np.inf, np.float32)  # squared, to the nearest selected point
    batch = list(rng.choice(len(points), CORESET_BATCH_SIZE, replace=False))
    selected = list(batch)
    while len(selected) < size:
        batch_distances = squared_norms + (squared_norms[batch, None] - 2 * points[batch] @ points.T).min(axis=0)
        min_distances = np.minimum(min_distances, batch_distances)
        candidates = np.argpartition(-min_distances, CORESET_CANDIDATE_COUNT)[:CORESET_CANDIDATE_COUNT]
        pairwise_distances = (
            squared_norms[candidates, None] + squared_norms[candidates] - 2 * points[candidates] @ points[candidates].T
        )
        candidate_distances, batch = min_distances[candidates], []
        for _ in range(CORESET_BATCH_SIZE):
            farthest = candidate_distances.argmax()
            batch.append(candidates[farthest])
            candidate_distances = np.minimum(candidate_distances, pairwise_distances[farthest])
        selected += batch
    return np.array(selected[:size])
