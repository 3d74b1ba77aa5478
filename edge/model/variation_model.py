"""The mean and the variation of each pixel of an aligned, rigid part.

The encoders are nearly invariant to a shade, and to one piece more or less among similar ones. This model is not.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ..core.types import Float32Array, Image
from ..preprocessing.tiler import Tile

BGR_TO_YCRCB = np.array([[0.114, 0.587, 0.299], [-0.081, -0.419, 0.5], [0.5, -0.331, -0.169]], np.float32)
MIN_STD = np.array([5, 2, 2], np.float32)  # levels of Y, Cr and Cb
ALIGNMENT_ERROR_PX = 0.5  # in reduced pixels
BLUR_SIGMA_PX = 0.8
TOP_K = 16  # reduced pixels


@dataclass(frozen=True, eq=False)
class ReducedTiles:
    """The tiles of one frame at half their size."""

    pixels: Image
    """Shape (tiles * rows, columns, 3): BGR, the tiles one below the other."""
    clipping_level: float
    """The level that a saturated pixel has after brightness normalization, at most 255."""

    @classmethod
    def from_tiles(cls, tiles: Sequence[Tile]) -> "ReducedTiles":
        normalized, raw = np.vstack([tile.image for tile in tiles]), np.vstack([tile.raw_image for tile in tiles])
        pixels = cv2.resize(normalized, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        gain = (sum(cv2.mean(normalized)) + 1) / (sum(cv2.mean(raw)) + 1)
        return cls(cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR) if pixels.ndim == 2 else pixels, 255 * min(gain, 1))  # pyright: ignore

    def smooth(self) -> Float32Array:
        return cv2.GaussianBlur(self.pixels.astype(np.float32), (5, 5), BLUR_SIGMA_PX)


@dataclass(frozen=True, eq=False)
class VariationModel:
    mean: Float32Array
    """Shape (tiles * rows, columns, 3), BGR."""
    inverse_std: Float32Array
    """The same shape, for Y, Cr and Cb."""

    @classmethod
    def fit(cls, good: Sequence[ReducedTiles]) -> "VariationModel":
        mean, mean_square = np.zeros((2, *good[0].pixels.shape), np.float32)
        for tiles in good:
            levels = tiles.smooth()
            mean += levels / len(good)
            mean_square += np.square(cv2.transform(levels, BGR_TO_YCRCB)) / len(good)
        mean_color = cv2.transform(mean, BGR_TO_YCRCB)
        variance = mean_square - np.square(mean_color)
        # Few exemplars underestimate the variance of some pixels, so their neighbors' is a lower bound.
        variance = np.maximum(variance, cv2.blur(variance, (5, 5)))
        squared_gradient = np.square(np.gradient(mean_color, axis=(0, 1))).sum(axis=0)
        return cls(mean, 1 / np.sqrt(variance + ALIGNMENT_ERROR_PX**2 * squared_gradient + MIN_STD**2))

    def compute_deviations(self, tiles: ReducedTiles) -> Float32Array:
        """Return (tiles * rows, columns): each pixel's largest difference from the mean, in standard deviations."""
        # Nothing is known above the clipping level of an overexposed frame.
        level = np.float32(tiles.clipping_level)
        difference = cv2.transform(np.minimum(tiles.smooth(), level) - np.minimum(self.mean, level), BGR_TO_YCRCB)
        return cv2.blur(np.maximum.reduce(cv2.split(np.abs(difference) * self.inverse_std)), (3, 3))


def compute_peak_deviation(deviations: Float32Array) -> float:
    """Return the mean of the `TOP_K` largest values."""
    return float(np.partition(deviations.ravel(), -TOP_K)[-TOP_K:].mean())
