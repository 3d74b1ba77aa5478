"""Synthetic defects, drawn near the center of a good crop. Crops are (side, side, 3) uint8."""

import cv2
import numpy as np
from numpy.random import Generator

VISIBILITY_THRESHOLD = 12
"""A pixel belongs to the defect if some channel changed by more than this many gray levels."""


def add_defect(crop: np.ndarray, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return a copy of `crop` with a scratch, a spot or a displaced region, and the (side, side) mask of the change."""
    defective = (_add_scratch, _add_spot, _add_displacement)[rng.integers(3)](crop, rng)
    return defective, cv2.absdiff(defective, crop).max(axis=2) > VISIBILITY_THRESHOLD


def _add_scratch(crop: np.ndarray, rng: Generator) -> np.ndarray:
    segments = rng.normal(0, 3, 2) + rng.normal(0, 1.5, (rng.integers(2, 8), 2))
    points = _sample_center(crop, rng) + np.cumsum(segments, axis=0) - segments.sum(axis=0) / 2
    mask = np.zeros(crop.shape[:2], np.uint8)
    cv2.polylines(mask, [points.astype(np.int32)], False, 255, int(rng.integers(1, 3)), cv2.LINE_AA)
    return _blend_images(crop, _shift_intensity(crop, rng), mask, blur_sigma=0.6)


def _add_spot(crop: np.ndarray, rng: Generator) -> np.ndarray:
    foreground = _shift_intensity(crop, rng)
    mask = _sample_blob_mask(crop, 2 ** rng.uniform(1, 4), rng)
    return _blend_images(crop, foreground, mask, blur_sigma=rng.uniform(0.5, 2))


def _add_displacement(crop: np.ndarray, rng: Generator) -> np.ndarray:
    """Translate a small region. On an edge this resembles a chip or a burr, and in a pattern a discontinuity."""
    translated = np.roll(crop, rng.integers(4, 14, 2) * rng.choice([-1, 1], 2), axis=(0, 1))
    return _blend_images(crop, translated, _sample_blob_mask(crop, rng.uniform(4, 14), rng), blur_sigma=0.8)


def _sample_center(crop: np.ndarray, rng: Generator) -> np.ndarray:
    return len(crop) / 2 + rng.uniform(-8, 8, 2)


def _sample_blob_mask(crop: np.ndarray, radius_px: float, rng: Generator) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, 9, endpoint=False)
    radii = radius_px * rng.uniform(0.5, 1.3, (9, 1))
    vertices = _sample_center(crop, rng) + radii * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    return cv2.fillPoly(np.zeros(crop.shape[:2], np.uint8), [vertices.astype(np.int32)], 255)


def _shift_intensity(crop: np.ndarray, rng: Generator) -> np.ndarray:
    """Return a float copy of `crop` that is interpolated towards black or white, with Gaussian noise."""
    target = 0 if rng.random() < 0.6 else 255
    return crop + rng.uniform(0.25, 0.7) * (target - crop.astype(np.float32)) + rng.normal(0, 5, (*crop.shape[:2], 1))


def _blend_images(background: np.ndarray, foreground: np.ndarray, mask: np.ndarray, blur_sigma: float) -> np.ndarray:
    alpha = cv2.GaussianBlur(mask, (0, 0), blur_sigma)[..., None] / np.float32(255)
    return np.clip(background * (1 - alpha) + foreground * alpha, 0, 255).astype(np.uint8)
