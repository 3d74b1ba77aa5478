"""Affine transforms between the pixel coordinates of frames, tiles and patch grids."""

import numpy as np
from numpy.typing import NDArray

from ..core.types import Box, Size

Affine = NDArray[np.float64]
"""A (3, 3) matrix that transforms columns (x, y, 1). Pixel centers have integer coordinates."""


def get_full_frame_box(size: Size) -> Box:
    return Box(0, 0, *size)


def compute_box_transform(size: Size, box: Box) -> Affine:
    """Return the transform that stretches an image of `size` over `box`."""
    scale_x, scale_y = box.w / size.width, box.h / size.height
    return np.array([[scale_x, 0, box.x + (scale_x - 1) / 2], [0, scale_y, box.y + (scale_y - 1) / 2], [0, 0, 1]])


def compute_resize_transform(source_size: Size, target_size: Size) -> Affine:
    """Return the transform that resizes an image of `source_size` to `target_size`."""
    return compute_box_transform(source_size, get_full_frame_box(target_size))


def compute_corners(box: Box) -> NDArray[np.float64]:
    """Return the outer corners of `box` as (3, 4) homogeneous columns."""
    x, y = box.x - 0.5, box.y - 0.5
    return np.array([[x, x + box.w, x + box.w, x], [y, y, y + box.h, y + box.h], [1, 1, 1, 1]])


def compute_bounding_box(points: NDArray[np.float64], image_size: Size) -> Box:
    """Return the box around (3, n) homogeneous `points`, clipped to the image and at least 1 x 1 pixel."""
    low = np.floor(points[:2].min(axis=1) + 0.5 + 1e-6).clip(0, np.array(image_size) - 1)
    high = np.ceil(points[:2].max(axis=1) + 0.5 - 1e-6).clip(low + 1, image_size)
    return Box(*map(int, low), *map(int, high - low))
