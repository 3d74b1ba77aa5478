"""The mean good patch at each position. It detects a missing or shifted component whose patches look normal."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from ...core.types import Float32Array, Size
from ...utils.parallel import map_in_order
from ..memory_bank import MemoryBank
from .samples import Sample

MIN_TOLERANCE_RATIO = 0.3  # the tolerance where the exemplars do not vary, as a fraction of the bank's RMS norm


@dataclass(frozen=True)
class PositionalModel:
    samples: Sequence[Sample]
    memory_bank: MemoryBank
    sums: Float32Array
    """Shape (tiles, rows, columns, channels): the sum of the samples' embeddings, before whitening."""
    distances: Sequence[Float32Array]
    """For each sample, shape (rows, columns): the distance of each whitened patch from the mean at its position."""

    @classmethod
    def fit(cls, samples: Sequence[Sample], memory_bank: MemoryBank, tile_count: int, grid: Size) -> "PositionalModel":
        """Fit to good `samples`, for `tile_count` tile positions of `grid` patches each."""
        sums = np.zeros((tile_count, grid.height, grid.width, memory_bank.channel_count), np.float32)
        for sample in samples:
            sums[sample.tile_index] += sample.patches
        means = _compute_whitened_means(sums, samples, memory_bank)

        def compute_distances(sample: Sample) -> Float32Array:
            queries = memory_bank.compute_queries(sample.patches).reshape(sums.shape[1:])
            return np.linalg.norm(queries - means[sample.tile_index], axis=2)

        return cls(samples, memory_bank, sums, list(map_in_order(compute_distances, samples)))

    def compute_weights(self, training_mask: NDArray[np.bool_]) -> dict[str, Float32Array]:
        """Return the comparison graph's means and tolerances, from the exemplars in `training_mask` (exemplars,).

        If the mask selects none of the samples, all are used.
        """
        if not any(training_mask[sample.exemplar_index] for sample in self.samples):
            training_mask = np.ones_like(training_mask)
        sums, max_distances = self.sums.copy(), np.zeros(self.sums.shape[:3], np.float32)
        for sample, distances in zip(self.samples, self.distances):
            if training_mask[sample.exemplar_index]:
                np.maximum(max_distances[sample.tile_index], distances, out=max_distances[sample.tile_index])
            else:
                sums[sample.tile_index] -= sample.patches
        training_samples = [sample for sample in self.samples if training_mask[sample.exemplar_index]]
        means = _compute_whitened_means(sums, training_samples, self.memory_bank)
        # The dilation tolerates a shift of one patch more than the exemplars show.
        dilated = np.array([cv2.dilate(tile, np.ones((3, 3), np.uint8)) for tile in max_distances])
        tolerances = np.hypot(dilated, np.float32(MIN_TOLERANCE_RATIO * self.memory_bank.rms_norm))
        return {
            "positional_means": means.reshape(len(means), -1, self.memory_bank.channel_count),
            "positional_tolerances": tolerances.reshape(len(means), -1),
        }


def _compute_whitened_means(sums: Float32Array, samples: Sequence[Sample], memory_bank: MemoryBank) -> Float32Array:
    counts = np.bincount([sample.tile_index for sample in samples], minlength=len(sums)).clip(1).astype(np.float32)
    return memory_bank.compute_queries(sums / counts[:, None, None, None]).reshape(sums.shape)
