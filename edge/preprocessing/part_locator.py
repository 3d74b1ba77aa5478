"""Finds the part that the good exemplars show on a plain background, so that the tiles cover it and not the belt.

A rigid part is aligned with the reference. A part whose outline varies, such as one that swings on a hook, is only
centered. The rest of the frame gets no tile, and is checked for edges that the good exemplars do not have.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from ..core.types import Box, Float32Array, Image, Size
from .foreground import (
    compute_edge_map,
    convert_mask_to_points,
    find_center,
    measure_edge_strength,
    segment_part,
    spans_image,
)
from .geometry import Affine, compute_resize_transform, get_full_frame_box
from .masking import rasterize_boxes
from .pose import MIN_POSE_CORRELATION, PoseEstimate
from .tiler import Tile

MIN_EXEMPLAR_COUNT = 5
"""Fewer good exemplars do not show how far the part's outline and position vary."""
MIN_RIGID_CORRELATION = 0.85
MIN_WINDOW_AREA_RATIO = 0.04
"""Anything smaller is more likely a feature of a surface that fills the frame."""
WINDOW_MARGIN_RATIO = 0.03
"""Of the frame's mean side, as is `SHIFT_TOLERANCE_RATIO`."""

# The window follows a part up to twice the good exemplars' range plus these tolerances. A part beyond is misaligned.
SHIFT_TOLERANCE_RATIO = 0.05
ROTATION_TOLERANCE_DEGREES = 3.0

# The limit for edges outside the window: a multiple of the good exemplars' strongest, within fractions of the part's.
BACKGROUND_LIMIT_FACTOR = 2.0
BACKGROUND_LIMIT_RANGE = 0.12, 0.6


@dataclass(frozen=True)
class PartObservation:
    """What `PartLocator.fit` needs from one good exemplar."""

    edge_map: Float32Array
    estimate: PoseEstimate


@dataclass(frozen=True, eq=False)
class PartLocator:
    frame_size: Size
    window: Box
    """The part with a margin, in the coordinates that `locate` transforms to the frame. It may overhang the frame."""
    window_to_reference: Affine
    """A rotation that fits the window to a part that lies diagonally in the reference."""
    center: tuple[float, ...]
    """(x, y) of the part in the reference, in pixels."""
    edge_strength: float
    is_rigid: bool
    shift_range: Float32Array | None = None
    """(2, 2): the lowest and the highest (x, y) displacement that is followed, in pixels. None: any."""
    max_rotation_degrees: float = 180.0
    background_limit: float = 0.0

    @classmethod
    def fit(
        cls, observations: Sequence[PartObservation], frame_size: Size, has_free_pose: bool
    ) -> "PartLocator | None":
        """Fit to good exemplars, the reference first. Return None unless each shows a part on a plain background."""
        masks = [mask for one in observations if (mask := segment_part(one.edge_map)) is not None]
        if len(masks) < max(MIN_EXEMPLAR_COUNT, len(observations)) or 2 * sum(map(spans_image, masks)) > len(masks):
            return None
        edge_strength = float(np.median([measure_edge_strength(one.edge_map) for one in observations]))
        centers = [find_center(one.edge_map, edge_strength, frame_size) for one in observations]
        if centers[0] is None or any(center is None for center in centers):
            return None
        correlations = [observation.estimate.correlation for observation in observations[1:]]
        is_rigid = has_free_pose or bool(np.percentile(correlations, 10) >= MIN_RIGID_CORRELATION)
        if is_rigid:
            poses = [observation.estimate.pose for observation in observations]
        else:
            poses = [_compose_pose(centers[0], np.subtract(center, centers[0]), 0) for center in centers]  # pyright: ignore

        points = np.hstack(
            [np.linalg.inv(pose) @ convert_mask_to_points(mask, frame_size) for pose, mask in zip(poses, masks)]
        )
        angle_degrees = cv2.minAreaRect(points[:2].T.astype(np.float32))[2] if has_free_pose else 0
        window_to_reference = _compose_pose(centers[0], np.zeros(2), (angle_degrees + 45) % 90 - 45)
        x_and_y = (np.linalg.inv(window_to_reference) @ points)[:2]
        mean_side = math.sqrt(frame_size.width * frame_size.height)
        low, high = (
            x_and_y.min(axis=1) - WINDOW_MARGIN_RATIO * mean_side,
            x_and_y.max(axis=1) + WINDOW_MARGIN_RATIO * mean_side,
        )
        if np.prod(high - low) < MIN_WINDOW_AREA_RATIO * mean_side**2:
            return None
        window = Box(*map(round, low), *map(round, high - low))
        locator = cls(frame_size, window, window_to_reference, tuple(centers[0].tolist()), edge_strength, is_rigid)
        if not has_free_pose:
            locator = locator._fit_pose_limits(poses, SHIFT_TOLERANCE_RATIO * mean_side)
        background_edge = max(
            _erase_boxes(observation.edge_map, frame_size, [(window, pose @ window_to_reference)]).max()
            for observation, pose in zip(observations, poses)
        )
        limit = np.clip(BACKGROUND_LIMIT_FACTOR * background_edge, *np.multiply(BACKGROUND_LIMIT_RANGE, edge_strength))
        return replace(locator, background_limit=float(limit))

    @property
    def has_free_pose(self) -> bool:
        """Whether the part may lie anywhere and at any angle."""
        return self.shift_range is None

    def locate(self, image: Image, estimate: PoseEstimate | None) -> Affine:
        """Return the transform from window coordinates to the uint8 `image`. A rigid part needs its pose `estimate`.

        Where no part is found, the window stays at the usual position.
        """
        size, pose = Size.of(image), None
        to_image = compute_resize_transform(self.frame_size, size)
        if not self.is_rigid:
            if (center := find_center(compute_edge_map(image), self.edge_strength, self.frame_size)) is not None:
                pose = _compose_pose(self.center, center - self.center, 0)
        elif estimate and estimate.correlation >= MIN_POSE_CORRELATION:
            pose = np.linalg.inv(to_image) @ estimate.pose
        usual_shift = np.zeros(2) if self.shift_range is None else self.shift_range.mean(axis=0)
        shift, angle_degrees = (usual_shift, 0.0) if pose is None else self._decompose_pose(pose)
        if self.shift_range is not None:
            shift = np.clip(shift, *self.shift_range)
        angle_degrees = np.clip(angle_degrees, -self.max_rotation_degrees, self.max_rotation_degrees)
        return to_image @ _compose_pose(self.center, shift, angle_degrees) @ self.window_to_reference

    def measure_background(self, image: Image, tiles: Sequence[Tile]) -> Float32Array:
        """Return a small (rows, columns) map of the edges outside the `tiles`, where 1 is `background_limit`."""
        boxes = [(get_full_frame_box(Size.of(tile.image)), tile.to_frame) for tile in tiles]
        return _erase_boxes(compute_edge_map(image), Size.of(image), boxes) / np.float32(self.background_limit)

    def _fit_pose_limits(self, poses: Sequence[Affine], tolerance_px: float) -> "PartLocator":
        shifts, angles = map(np.array, zip(*map(self._decompose_pose, poses)))
        margin = np.ptp(shifts, axis=0) / 2 + tolerance_px
        return replace(
            self,
            shift_range=np.array([shifts.min(axis=0) - margin, shifts.max(axis=0) + margin], np.float32),
            max_rotation_degrees=2 * float(np.abs(angles).max()) + ROTATION_TOLERANCE_DEGREES,
        )

    def _decompose_pose(self, pose: Affine) -> tuple[NDArray[np.float64], float]:
        """Return the displacement (x, y) of the part's center in pixels, and the rotation in degrees."""
        return (pose @ (*self.center, 1))[:2] - self.center, math.degrees(math.atan2(pose[1, 0], pose[0, 0]))


def _erase_boxes(edge_map: Float32Array, frame_size: Size, boxes: Sequence[tuple[Box, Affine]]) -> Float32Array:
    """Return `edge_map` with zeros inside the boxes, each of which comes with its transform to frame pixels."""
    map_size = Size.of(edge_map)
    for box, to_frame in boxes:
        to_map = compute_resize_transform(frame_size, map_size) @ to_frame
        edge_map = edge_map * (rasterize_boxes([box], to_map, map_size) == 0)
    return edge_map


def _compose_pose(center: Sequence[float] | np.ndarray, shift: np.ndarray, angle_degrees: float) -> Affine:
    """Return the rotation about `center`, clockwise in the image, followed by `shift`."""
    pose = np.vstack([cv2.getRotationMatrix2D((float(center[0]), float(center[1])), -angle_degrees, 1), [0, 0, 1]])
    pose[:2, 2] += shift
    return pose
