"""Separation of a part from a plain background, by the strength of its edges."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from ..core.types import Float32Array, Image, Size
from .geometry import compute_resize_transform
from .tiler import resize_image

EDGE_MAP_SIDE = 128
"""An edge map has about EDGE_MAP_SIDE² pixels."""
BORDER_RATIO = 1 / 16
"""The width of the image border that is taken as background, as a fraction of each side."""
MIN_BACKGROUND_EDGE = 0.01

# Hysteresis thresholds, each as a multiple of the background's edge strength and a fraction of the part's.
WEAK_EDGE = 3.0, 0.2
STRONG_EDGE = 7.0, 0.5
MIN_COMPONENT_PIXELS = 8
MIN_COMPONENT_RATIO = 0.1
"""A component belongs to the part if it has this fraction of the strong pixels of the largest one."""
EXTENT_QUANTILE = 0.02


def compute_edge_map(image: Image) -> Float32Array:
    """Return a small (rows, columns) map of the largest gradient magnitude over the channels of a uint8 image.

    The gradient is taken of the square root of the levels, so that edges in dark areas count.
    """
    size = Size.of(image)
    scale = EDGE_MAP_SIDE / math.sqrt(size.width * size.height)
    reduced = resize_image(image, Size(*(max(16, round(side * scale)) for side in size)))
    levels = cv2.GaussianBlur(np.sqrt(reduced + np.float32(8)), (0, 0), 1)
    x, y = (cv2.Sobel(levels, cv2.CV_32F, dx, 1 - dx, ksize=1, scale=0.5) for dx in (1, 0))
    squares = x * x + y * y
    return np.sqrt(np.maximum.reduce(cv2.split(squares)))


def measure_edge_strength(edge_map: Float32Array) -> float:
    """Return the typical magnitude of the strongest edges."""
    return float(np.percentile(edge_map, 99.5))


def segment_part(edge_map: Float32Array) -> NDArray[np.bool_] | None:
    """Return the mask of the part's edges, or None if no edges stand out from those of the border."""
    is_border = np.ones(edge_map.shape, np.bool_)
    rows, columns = (int(side * BORDER_RATIO) for side in edge_map.shape)
    is_border[rows:-rows, columns:-columns] = False
    levels = max(np.percentile(edge_map[is_border], 70), MIN_BACKGROUND_EDGE), measure_edge_strength(edge_map)
    is_weak, is_strong = (edge_map > np.multiply(levels, factors).max() for factors in (WEAK_EDGE, STRONG_EDGE))
    closed = cv2.morphologyEx(is_weak.astype(np.uint8), cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8))
    component_count, component_map = cv2.connectedComponents(closed)
    labels = component_map.astype(np.intp)
    strong_counts = np.bincount(labels[is_strong], minlength=component_count)
    is_part = strong_counts >= max(MIN_COMPONENT_PIXELS, MIN_COMPONENT_RATIO * strong_counts.max())
    return is_part[labels] if is_part.any() else None


def spans_image(mask: NDArray[np.bool_]) -> bool:
    """Return whether `mask` touches two opposite borders, as a seam in a continuous material does."""
    return bool((mask[0].any() and mask[-1].any()) or (mask[:, 0].any() and mask[:, -1].any()))


def convert_mask_to_points(mask: NDArray[np.bool_], frame_size: Size) -> NDArray[np.float64]:
    """Return the set pixels of a reduced `mask` as (3, n) homogeneous frame coordinates."""
    rows, columns = np.nonzero(mask)
    return compute_resize_transform(Size.of(mask), frame_size) @ np.array([columns, rows, np.ones(len(rows))])


def find_center(edge_map: Float32Array, edge_strength: float, frame_size: Size) -> NDArray[np.float64] | None:
    """Return (x, y) in frame pixels, the middle of the extent of the strong edges, or None if there are none.

    Soft weights and interpolated quantiles keep it a continuous function of the pixels.
    """
    weights = np.clip(edge_map / edge_strength - 0.25, 0, 0.25)
    if not weights.any():
        return None
    center = [1.0, 1.0, 1.0]
    for axis in range(2):
        cumulative = np.cumsum(weights.sum(axis=axis, dtype=np.float64))
        quantiles = np.multiply((EXTENT_QUANTILE, 1 - EXTENT_QUANTILE), cumulative[-1])
        center[axis] = np.interp(quantiles, cumulative, np.arange(len(cumulative)) + 0.5).mean()
    return (compute_resize_transform(Size.of(edge_map), frame_size) @ center)[:2]
