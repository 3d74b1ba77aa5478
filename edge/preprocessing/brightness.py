"""Compensation of illumination drift by one gain per frame. The gain is limited, because a dark part may be faulty."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from ..core.types import Float32Array
from .image_quality import convert_to_gray
from .tiler import Tile

MAX_DRIFT_RATIO = 1.3
"""The largest brightness change that is compensated, as a factor on top of the good exemplars' own variation."""
QUANTILE_COUNT = 32
SATURATION_RAMP = 235, 255
"""Levels count as saturated gradually over this range. A step would let an invisible change flip a verdict."""


def compute_intensity_quantiles(tiles: Sequence[Tile]) -> Float32Array:
    """Return (QUANTILE_COUNT,) evenly spaced quantiles of the gray levels, in ascending order."""
    pixels = np.sort(np.concatenate([convert_to_gray(tile.image[::6, ::6]).ravel() for tile in tiles]), kind="stable")
    return pixels[np.arange(1, 2 * QUANTILE_COUNT, 2) * len(pixels) // (2 * QUANTILE_COUNT)].astype(np.float32)


@dataclass(frozen=True, eq=False)
class BrightnessNormalizer:
    reference_quantiles: Float32Array
    """(QUANTILE_COUNT,): the median of the good exemplars' intensity quantiles."""
    max_gain: float
    """The gain is clipped to the range from 1 / max_gain to max_gain."""

    @classmethod
    def from_quantiles(cls, exemplar_quantiles: Sequence[Float32Array]) -> "BrightnessNormalizer":
        """Fit to the `compute_intensity_quantiles` results of good exemplars."""
        reference_quantiles = np.median(exemplar_quantiles, axis=0)
        gains = np.array([_compute_gain(quantiles, reference_quantiles) for quantiles in exemplar_quantiles])
        return cls(reference_quantiles, MAX_DRIFT_RATIO * float(max(gains.max(), 1 / gains.min())))

    def normalize_tiles(self, tiles: Sequence[Tile]) -> list[Tile]:
        """Apply one gain to all tiles of a frame."""
        quantiles = compute_intensity_quantiles(tiles)
        gain = np.clip(_compute_gain(quantiles, self.reference_quantiles), 1 / self.max_gain, self.max_gain)
        # Saturated pixels were brighter than their value, so a gain below 1 must not take them below the reference.
        saturations, levels = _compute_saturation(quantiles), np.arange(256)
        deficit = saturations @ (self.reference_quantiles - gain * quantiles) / max(saturations @ saturations, 1)
        corrected = gain * levels + max(deficit, 0) * _compute_saturation(levels)
        lookup_table = np.rint(corrected).clip(max=255).astype(np.uint8)
        return [replace(tile, image=cv2.LUT(tile.image, lookup_table)) for tile in tiles]


def _compute_gain(quantiles: Float32Array, reference_quantiles: Float32Array) -> float:
    weights = 1 - _compute_saturation(np.maximum(quantiles, reference_quantiles))
    return float((weights @ reference_quantiles + 1) / (weights @ quantiles + 1))


def _compute_saturation(levels: np.ndarray) -> np.ndarray:
    return np.interp(levels, SATURATION_RAMP, (0, 1))
