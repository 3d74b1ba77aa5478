"""The mapping from 10 to 16-bit pixel values to the 8 bits that encoders and displays use.

A uint16 array does not say how many bits the sensor has. A mapping is therefore fitted once, to a set of reference
images, and applied unchanged to every frame, so that an underexposed frame stays dark.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from ..core.types import Image

SENSOR_BIT_DEPTHS = (8, 10, 12, 14, 16)
WINDOW_STEP_COUNT = 8
"""A window starts at a multiple of its width / WINDOW_STEP_COUNT, so that one more image rarely changes it."""
CLIPPING_TOLERANCE = 1 / 8
"""How far a value may lie outside the window without counting as clipped, as a fraction of the window's width."""


class IntensityRange(NamedTuple):
    low: int
    high: int


def measure_range(image: Image, mask: NDArray[np.uint8] | None = None) -> IntensityRange:
    """Return the lowest and highest value after a 3 x 3 median filter, which removes hot and dead pixels.

    `mask` is (height, width). Pixels where it is 0 have no influence.
    """
    values = cv2.medianBlur(image, 3)
    if mask is not None:
        values = values[cv2.erode(mask, np.ones((3, 3), np.uint8)) > 0]
    return IntensityRange(int(values.min()), int(values.max())) if values.size else IntensityRange(0, 0)


@dataclass(frozen=True)
class IntensityMapping:
    """Maps a uint16 value to `(value - black_level) >> shift`, clipped to 0-255. The default maps all 16 bits."""

    black_level: int = 0
    shift: int = 8
    is_windowed: bool = False
    """Whether only part of the sensor's range is mapped. 8-bit images are then not comparable with mapped ones."""

    @classmethod
    def from_ranges(cls, ranges: Iterable[IntensityRange], allow_window: bool = True) -> "IntensityMapping":
        """Fit the mapping to the `measure_range` results of uint16 images.

        The sensor's bit depth is the lowest that holds all values. If they span at most a quarter of its range, as in
        thermal images, a window of two to four times their span is mapped instead.
        """
        ranges = list(ranges)
        if not ranges:
            return cls()
        low, high = min(item.low for item in ranges), max(item.high for item in ranges)
        bit_depth = next(depth for depth in SENSOR_BIT_DEPTHS if high < 2**depth)
        window_bits = max(8, math.ceil(math.log2(2 * (high - low + 1))))
        if window_bits >= bit_depth or not allow_window:
            return cls(0, bit_depth - 8)
        width = 2**window_bits
        step = width // WINDOW_STEP_COUNT
        black_level = round((low + high - width) / 2 / step) * step
        return cls(min(max(black_level, 0), 2**bit_depth - width), window_bits - 8, is_windowed=True)

    @classmethod
    def from_images(cls, images: Iterable[Image]) -> "IntensityMapping":
        """Fit the mapping to the uint16 images among `images`, in one pass."""
        return cls.from_ranges(measure_range(image) for image in images if image.dtype == np.uint16)

    @classmethod
    def from_image(cls, image: Image) -> "IntensityMapping":
        return cls.from_images([image])

    @property
    def white_level(self) -> int:
        """The highest uint16 value that is not clipped."""
        return self.black_level + (256 << self.shift) - 1

    def convert(self, image: Image) -> Image:
        """Return a uint8 image of the same shape. A uint8 image is returned unchanged."""
        if image.dtype == np.uint8:
            return image
        values = np.clip(image, self.black_level, self.white_level)
        values -= self.black_level
        values >>= self.shift
        return values.astype(np.uint8)

    def is_clipped(self, value_range: IntensityRange) -> bool:
        """Return whether `convert` would cut a significant part off these uint16 values."""
        tolerance = CLIPPING_TOLERANCE * (256 << self.shift)
        return value_range.low < self.black_level - tolerance or value_range.high > self.white_level + tolerance


def convert_for_display(image: Image, mapping: IntensityMapping | None = None) -> Image:
    """Return a uint8 image of the same shape. Without a recipe's `mapping`, one is fitted to `image` alone."""
    return (mapping or IntensityMapping.from_image(image)).convert(image)
