"""Estimation of a part's translation and rotation relative to the reference exemplar.

Both images are reduced to small foreground maps. An initial pose comes from phase correlation or from the polar profile
around the centroid, and enhanced correlation coefficient (ECC) maximization refines it. Those initial estimates use
every pixel, so a recipe with ignored boxes starts from an exhaustive masked search instead.
"""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial

import cv2
import numpy as np
from numpy.typing import NDArray

from ..core.types import Box, Float32Array, Image, Size
from .geometry import Affine, compute_resize_transform
from .image_quality import convert_to_gray
from .masked_search import MaskedTemplateSearch
from .masking import Mask, rasterize_boxes, resample_with_inpainting
from .tiler import resize_image

MAP_SIDE = 64
"""A foreground map has about MAP_SIDE² pixels."""
MIN_POSE_CORRELATION = 0.5
"""Below it, the part is not in view."""
POLAR_ANGLE_COUNT, POLAR_RING_COUNT = 120, 24
ECC_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 1e-3)

# Margins around the ignored boxes that cover the pose error at each stage, in foreground map pixels.
SEARCH_MARGIN = 4.0
REFINEMENT_MARGINS = (2.0, 1.0)
FINAL_MARGIN = 0.5


@dataclass(frozen=True)
class PoseEstimate:
    pose: Affine
    """Transforms reference pixels to frame pixels."""
    correlation: float
    """The correlation of the aligned foreground maps, at most 1."""
    unaligned_correlation: float
    """The same without alignment."""

    @property
    def angle_degrees(self) -> float:
        return float(np.degrees(np.arctan2(self.pose[1, 0], self.pose[0, 0])))


def compute_foreground_map(image: Image, frame_size: Size, ignore_mask: Mask | None = None) -> Float32Array:
    """Return a small (rows, columns) map of the gray level minus the median level of the image border."""
    scale = _compute_map_scale(frame_size)
    map_size = Size(*(max(8, round(side * scale)) for side in frame_size))
    reduced = resample_with_inpainting(image, ignore_mask, partial(resize_image, size=map_size))
    levels = cv2.GaussianBlur(convert_to_gray(reduced).astype(np.float32), (0, 0), 0.8)
    return levels - np.median(np.concatenate([levels[0], levels[-1], levels[:, 0], levels[:, -1]]))


@dataclass(frozen=True, eq=False)
class PoseEstimator:
    frame_size: Size
    reference_map: Float32Array
    ignored_boxes: tuple[Box, ...] = ()
    """In reference pixels. They move with the part, and their content does not affect the pose."""
    searches_all_angles: bool = True
    """Otherwise only small rotations are found, and a symmetric part is never matched upside down."""

    @classmethod
    def from_reference(cls, image: Image, frame_size: Size, ignored_boxes: tuple[Box, ...] = ()) -> "PoseEstimator":
        to_image = compute_resize_transform(frame_size, Size.of(image))
        mask = _rasterize_with_margin(ignored_boxes, frame_size, to_image, Size.of(image), REFINEMENT_MARGINS[-1])
        return cls(frame_size, compute_foreground_map(image, frame_size, mask), ignored_boxes)

    def estimate_pose(self, image: Image) -> PoseEstimate:
        """Locate the part in a uint8 or uint16 frame."""
        size = Size.of(image)
        frame_map = compute_foreground_map(image, self.frame_size)
        if self.ignored_boxes:
            map_pose, correlation = _create_masked_search(self).find_pose(frame_map), 0.0
            for margin in REFINEMENT_MARGINS:
                mask = self.compute_ignore_mask(self._convert_to_frame_pose(map_pose, size), size, margin)
                frame_map = compute_foreground_map(image, self.frame_size, mask)
                map_pose, correlation = self._refine_pose(frame_map, map_pose)
        else:
            candidates = [np.eye(3), self._estimate_translation(frame_map)]
            if self.searches_all_angles:
                candidates.append(self._estimate_rotation(frame_map))
            initial_pose = max(candidates, key=partial(self._compute_correlation, frame_map))
            map_pose, correlation = self._refine_pose(frame_map, initial_pose)
        unaligned_correlation = self._compute_correlation(frame_map, np.eye(3))
        return PoseEstimate(self._convert_to_frame_pose(map_pose, size), correlation, unaligned_correlation)

    def compute_ignore_mask(self, pose: Affine, size: Size, margin: float = FINAL_MARGIN) -> Mask | None:
        """Return the mask of the ignored boxes in a frame of `size`, or None if there are none."""
        return _rasterize_with_margin(self.ignored_boxes, self.frame_size, pose, size, margin)

    def _convert_to_frame_pose(self, map_pose: Affine, size: Size) -> Affine:
        map_size = Size.of(self.reference_map)
        reference_to_map = np.linalg.inv(compute_resize_transform(map_size, self.frame_size))
        return compute_resize_transform(map_size, size) @ map_pose @ reference_to_map

    def _refine_pose(self, frame_map: Float32Array, map_pose: Affine) -> tuple[Affine, float]:
        """Return the better of `map_pose` and its ECC refinement, with its correlation."""
        correlation = self._compute_correlation(frame_map, map_pose)
        with suppress(cv2.error):  # raised if ECC does not converge
            warp, motion = map_pose[:2].astype(np.float32), cv2.MOTION_EUCLIDEAN
            _, warp = cv2.findTransformECC(self.reference_map, frame_map, warp, motion, ECC_CRITERIA, None, 1)  # pyright: ignore
            refined_pose = np.vstack([warp, [0, 0, 1]])
            if (refined_correlation := self._compute_correlation(frame_map, refined_pose)) > correlation:
                return refined_pose, refined_correlation
        return map_pose, correlation

    def _compute_correlation(self, frame_map: Float32Array, map_pose: Affine) -> float:
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        aligned_map = cv2.warpAffine(frame_map, map_pose[:2], Size.of(frame_map), flags=flags)
        return float(np.nan_to_num(cv2.computeECC(self.reference_map, aligned_map)))

    def _estimate_translation(self, frame_map: Float32Array) -> Affine:
        (x, y), _ = cv2.phaseCorrelate(self.reference_map, frame_map)
        return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]])

    def _estimate_rotation(self, frame_map: Float32Array) -> Affine:
        """Match the centroids, and cross-correlate the rings around them, weighted by radius."""
        reference_centroid, centroid = _compute_centroid(self.reference_map), _compute_centroid(frame_map)
        reference_spectra = _compute_ring_spectra(self.reference_map, reference_centroid)
        cross_spectra = _compute_ring_spectra(frame_map, centroid) * reference_spectra.conj()
        correlations = np.fft.irfft((cross_spectra * np.arange(POLAR_RING_COUNT)).sum(axis=1), POLAR_ANGLE_COUNT)
        angle_degrees = -360 / POLAR_ANGLE_COUNT * int(correlations.argmax())
        map_pose = np.vstack([cv2.getRotationMatrix2D(reference_centroid, angle_degrees, 1), [0, 0, 1]])
        map_pose[:2, 2] += np.subtract(centroid, reference_centroid)
        return map_pose


@lru_cache(maxsize=4)
def _create_masked_search(estimator: PoseEstimator) -> MaskedTemplateSearch:
    frame_size, template = estimator.frame_size, estimator.reference_map
    to_map = compute_resize_transform(frame_size, Size.of(template))
    ignore_mask = estimator.compute_ignore_mask(to_map, Size.of(template), SEARCH_MARGIN)
    return MaskedTemplateSearch(template, np.equal(ignore_mask, 0), _compute_centroid(template))  # pyright: ignore


def _compute_map_scale(frame_size: Size) -> float:
    return MAP_SIDE / math.sqrt(frame_size.width * frame_size.height)


def _rasterize_with_margin(
    boxes: tuple[Box, ...], frame_size: Size, transform: Affine, size: Size, margin: float
) -> Mask | None:
    margin_px = math.ceil(margin / _compute_map_scale(frame_size))
    return rasterize_boxes(boxes, transform, size, margin_px) if boxes else None


def _compute_centroid(foreground_map: Float32Array) -> tuple[float, float]:
    magnitudes = np.abs(foreground_map)
    moments = cv2.moments(np.maximum(magnitudes - 0.25 * magnitudes.max(), 0) + 1e-6)
    return moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]


def _compute_ring_spectra(foreground_map: Float32Array, center: tuple[float, float]) -> NDArray[np.complexfloating]:
    """Return (frequencies, POLAR_RING_COUNT): the Fourier transform along each ring around `center`."""
    flags = cv2.INTER_LINEAR | cv2.WARP_FILL_OUTLIERS
    rings = cv2.warpPolar(foreground_map, (POLAR_RING_COUNT, POLAR_ANGLE_COUNT), center, 0.6 * MAP_SIDE, flags)
    return np.fft.rfft(rings, axis=0)
