"""Removal of ignored regions from an image.

Ignored pixels are zeroed at full resolution, so that no later stage can depend on them. After resampling, the holes
are filled smoothly from their surroundings: a constant fill would add edges and contrast, and make a blurred or blank
frame pass the image quality check.
"""

from collections.abc import Callable, Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from ..core.types import Box, Float32Array, Image, Size
from .geometry import Affine, compute_corners

Mask = NDArray[np.uint8]
"""(height, width), with the values 0 and 255."""

_SUBPIXEL_BITS = 4
_MAX_COORDINATE = 2**20  # keeps the fixed-point coordinates within int32


def rasterize_boxes(boxes: Sequence[Box], transform: Affine, size: Size, margin_px: int = 0) -> Mask:
    """Return a mask of `size` that is 255 in the `boxes`, each enlarged by `margin_px` and then transformed."""
    mask = np.zeros(size[::-1], np.uint8)
    for box in boxes:
        x, y, width, height = (min(value, _MAX_COORDINATE) for value in box)
        enlarged = Box(x - margin_px, y - margin_px, width + 2 * margin_px, height + 2 * margin_px)
        polygon = (transform @ compute_corners(enlarged))[:2].T
        cv2.fillConvexPoly(mask, np.rint(polygon * 2**_SUBPIXEL_BITS).astype(np.int32), 255, shift=_SUBPIXEL_BITS)
    return mask


def resample_with_inpainting(image: Image, ignore_mask: Mask | None, resample: Callable[[Image], Image]) -> Image:
    """Return `resample(image)`, independent of the pixels where `ignore_mask` is set. `resample` must be linear."""
    if ignore_mask is None:
        return resample(image)
    valid_mask = ~ignore_mask
    resampled = resample(cv2.copyTo(image, valid_mask))  # pyright: ignore[reportArgumentType]
    weights = resample(valid_mask).astype(np.float32) / 255
    filled = _inpaint(resampled.astype(np.float32), weights)
    return np.rint(filled).clip(0, np.iinfo(image.dtype).max).astype(image.dtype)


def _inpaint(weighted_values: Float32Array, weights: Float32Array) -> Float32Array:
    """Pull-push interpolation of (height, width[, 3]) values that are premultiplied by (height, width) `weights`."""
    size = Size.of(weights)
    channel_axis = (..., None) if weighted_values.ndim == 3 else ...
    if max(size) == 1:
        return weighted_values / np.maximum(weights, 1e-6)[channel_axis]
    coarse_values, coarse_weights = cv2.pyrDown(weighted_values), cv2.pyrDown(weights)
    # Saturating the weights makes the fill continuous at the edge of a hole.
    gains = 1 / np.maximum(coarse_weights, 0.25)
    background = cv2.pyrUp(_inpaint(coarse_values * gains[channel_axis], coarse_weights * gains), dstsize=size)
    return weighted_values + (1 - weights)[channel_axis] * background
