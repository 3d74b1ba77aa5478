"""Exhaustive search for a rotated, shifted template by masked normalized cross-correlation, computed with FFTs."""

import cv2
import numpy as np
from numpy.typing import NDArray

from ..core.types import Float32Array, Size
from .geometry import Affine

ANGLE_COUNT = 72


class MaskedTemplateSearch:
    """The correlation at a pose depends only on the image pixels under the template's valid area at that pose."""

    def __init__(self, template: Float32Array, is_valid: NDArray[np.bool_], pivot: tuple[float, float]) -> None:
        """`template` and `is_valid` are (rows, columns). The template is rotated about `pivot` (x, y)."""
        size = Size.of(template)
        self._rotations = [_compute_rotation(pivot, 360 * index / ANGLE_COUNT, size) for index in range(ANGLE_COUNT)]
        templates, masks = (
            np.array([cv2.warpAffine(plane.astype(np.float32), rotation[:2], size) for rotation in self._rotations])
            for plane in (template, is_valid)
        )
        weights = masks / np.maximum(masks.sum(axis=(1, 2), keepdims=True), 1e-6)
        templates -= (weights * templates).sum(axis=(1, 2), keepdims=True)
        templates /= np.sqrt((weights * templates**2).sum(axis=(1, 2), keepdims=True)) + 1e-6
        self._weight_spectra = np.fft.rfft2(weights).conj()
        self._template_spectra = np.fft.rfft2(weights * templates).conj()

    def find_pose(self, image: Float32Array) -> Affine:
        """Return the best transform from the template to an `image` of the same shape, in whole steps and pixels."""
        spectrum = np.fft.rfft2(image)
        covariances = np.fft.irfft2(self._template_spectra * spectrum, image.shape)
        means = np.fft.irfft2(self._weight_spectra * spectrum, image.shape)
        mean_squares = np.fft.irfft2(self._weight_spectra * np.fft.rfft2(image**2), image.shape)
        correlations = covariances / np.sqrt(np.maximum(mean_squares - means**2, 1e-2))
        angle_index, row, column = np.unravel_index(correlations.argmax(), correlations.shape)
        sides = np.array(Size.of(image))
        pose = self._rotations[angle_index].copy()
        pose[:2, 2] += (np.array([column, row]) + sides // 2) % sides - sides // 2  # the correlation is circular
        return pose


def _compute_rotation(pivot: tuple[float, float], angle_degrees: float, size: Size) -> Affine:
    """Rotate about `pivot`, then move it to the center by whole pixels."""
    rotation = np.vstack([cv2.getRotationMatrix2D(pivot, angle_degrees, 1), [0, 0, 1]])
    rotation[:2, 2] += np.rint(np.array(size) / 2 - pivot)
    return rotation
