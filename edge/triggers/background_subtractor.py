"""Background subtraction for the arrival trigger: finds the blobs that differ from the empty scene.

It works on thumbnails: float32 arrays of shape (height, width, channels) with values from 0 to 255 at any bit depth.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from ..cameras.interface import Frame
from ..core.types import Float32Array, Image
from ..utils.intensity import SENSOR_BIT_DEPTHS

_THUMBNAIL_SIDE_PX = 128
_LEARNING_TIME_CONSTANT_S = 2.0
_BLACK_OFFSET = 8
"""Added to pixel values before they are divided, so that noise in dark areas does not dominate the gain estimate."""
_CLOSING_KERNEL = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))
_NEIGHBOR_KERNEL = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class Blob:
    box: Float32Array
    """((left, top), (right, bottom)), as fractions of the frame's width and height."""
    area: float
    """As a fraction of the frame."""
    is_fully_visible: bool
    """False if it touches the frame border: a part that enters or leaves, or an object held by an arm."""
    is_new: bool
    """Many of its edges were absent at the last `mark_foreground_seen`, or were covered by a border blob since."""

    @property
    def center(self) -> Float32Array:
        return self.box.mean(axis=0)


@dataclass(frozen=True)
class Segmentation:
    blobs: tuple[Blob, ...]
    has_motion: bool
    illumination_changed: bool
    """Most of the frame differs from the background, so no blobs can be extracted."""

    @property
    def is_unobstructed(self) -> bool:
        return not self.illumination_changed and all(blob.is_fully_visible for blob in self.blobs)


class BackgroundSubtractor:
    def __init__(self, empty_frame: Frame, min_contrast: float, min_area: float) -> None:
        """`min_contrast` is on the scale of 0 to 255, and `min_area` is a fraction of the frame."""
        self._min_contrast, self._min_area = min_contrast, min_area
        self._white_level = _estimate_white_level(empty_frame)
        self._thumbnail = _create_thumbnail(empty_frame.image, self._white_level)
        self.reset_background()

    def segment_frame(self, frame: Frame) -> Segmentation:
        """Return the foreground blobs of `frame`, and update the background where there are none."""
        self._update_white_level(frame)
        self._thumbnail = thumbnail = _create_thumbnail(frame.image, self._white_level)
        if thumbnail.shape != self._background.shape:
            self.reset_background()
        # The reference is the last frame with motion, because a slow belt moves too little from one frame to the next.
        moved_fraction = (_compute_difference(thumbnail, self._motion_reference) > self._min_contrast).mean()
        has_motion = bool(moved_fraction > self._min_area / 4)
        if has_motion:
            self._motion_reference = thumbnail
        # Automatic exposure and mains flicker scale all pixels by one gain.
        samples = thumbnail[self._background_mask][::7]
        background_samples = self._background[self._background_mask][::7]
        gain = float(np.median((samples + _BLACK_OFFSET) / (background_samples + _BLACK_OFFSET)))
        expected = (self._background + _BLACK_OFFSET) * np.float32(gain) - _BLACK_OFFSET
        changed_mask = _compute_difference(thumbnail, expected) > self._min_contrast
        if not 0.5 < gain < 2 or changed_mask.mean() > 0.92:
            return Segmentation((), has_motion, illumination_changed=True)
        foreground_mask = cv2.morphologyEx(changed_mask.astype(np.uint8), cv2.MORPH_CLOSE, _CLOSING_KERNEL)
        blobs = self._extract_blobs(foreground_mask, thumbnail, expected)
        background_mask = cv2.dilate(foreground_mask, _CLOSING_KERNEL) == 0
        self._background_mask = background_mask if background_mask.mean() > 0.02 else ~changed_mask
        self._seen_mask &= ~background_mask
        learning_rate = np.float32(min(frame.period_s / _LEARNING_TIME_CONSTANT_S, 0.2))
        self._background = expected + (thumbnail - expected) * (learning_rate * background_mask[..., None])
        return Segmentation(blobs, has_motion, illumination_changed=False)

    def reset_background(self) -> None:
        """Use the last frame as the empty scene."""
        self._background = self._motion_reference = self._thumbnail
        self._background_mask = np.ones(self._thumbnail.shape[:2], bool)
        self._seen_mask, self._border_blob_mask = ~self._background_mask, ~self._background_mask

    def absorb_border_blobs(self) -> None:
        """Copy the blobs that touch the border of the last frame into the background."""
        self._background = np.where(self._border_blob_mask[..., None], self._thumbnail, self._background)

    def mark_foreground_seen(self) -> None:
        """Clear `Blob.is_new` for the current foreground in the following frames."""
        self._seen_mask = ~self._background_mask

    def _update_white_level(self, frame: Frame) -> None:
        """The white level never decreases, so that a dark frame stays dark. The stored thumbnails follow its scale."""
        white_level = _estimate_white_level(frame)
        if white_level > self._white_level:
            scale = np.float32(self._white_level / white_level)
            self._background, self._motion_reference = self._background * scale, self._motion_reference * scale
            self._white_level = white_level

    def _extract_blobs(
        self, foreground_mask: NDArray, thumbnail: Float32Array, expected: Float32Array
    ) -> tuple[Blob, ...]:
        """Return the components that are objects. Erases shadows from `foreground_mask` and ghosts from `expected`.

        A ghost is an object that has left but is still in the background model.
        """
        label_count, labels, stats, _ = cv2.connectedComponentsWithStats(foreground_mask)
        height, width = foreground_mask.shape
        self._border_blob_mask[:] = False
        min_area_px = self._min_area * foreground_mask.size
        large_labels = [label for label in range(1, label_count) if stats[label, cv2.CC_STAT_AREA] >= min_area_px]
        if not large_labels:
            return ()
        frame_edges, background_edges = _compute_edges(thumbnail), _compute_edges(expected)
        difference = _compute_difference(thumbnail, expected)
        solid_mask = (_compute_edges(difference) > self._min_contrast) | (difference > 2 * self._min_contrast)
        new_edges = frame_edges - cv2.dilate(background_edges, _NEIGHBOR_KERNEL)  # dilated to tolerate camera shake
        blobs = []
        for label in large_labels:
            component = (labels == label).astype(np.uint8)
            outline = cv2.morphologyEx(component, cv2.MORPH_GRADIENT, _NEIGHBOR_KERNEL) > 0
            # The outline of an object is an edge in the frame. The outline of a ghost is an edge in the background.
            if background_edges[outline].mean() > 1.5 * frame_edges[outline].mean():
                ghost_mask = cv2.dilate(component, _CLOSING_KERNEL) > 0
                expected[ghost_mask] = thumbnail[ghost_mask]
                continue
            if np.percentile(new_edges[outline], 80) < self._min_contrast / 3:  # a shadow or a reflection
                foreground_mask[component > 0] = 0
                continue
            left, top, box_width, box_height, area_px = (int(value) for value in stats[label])
            body_mask = solid_mask & (component > 0)
            is_fully_visible = not (body_mask[[0, -1]].any() or body_mask[:, [0, -1]].any())
            box = (np.array([(left, top), (left + box_width, top + box_height)]) / (width, height)).astype(np.float32)
            if not is_fully_visible:
                self._seen_mask[component > 0] = False
                self._border_blob_mask |= cv2.dilate(component, _CLOSING_KERNEL) > 0
            edge_mask = (new_edges > self._min_contrast / 2) & (component > 0)
            is_new = (edge_mask & ~self._seen_mask).sum() > max(area_px**0.5, edge_mask.sum() / 3)
            blobs.append(Blob(box, area_px / foreground_mask.size, is_fully_visible, bool(is_new)))
        return tuple(blobs)


def _estimate_white_level(frame: Frame) -> int:
    """Return the maximum pixel value of the camera's format, or for a 16-bit file that of the fewest bits that fit."""
    if frame.image.dtype == np.uint8:
        return 255
    bit_depth = frame.bit_depth
    if bit_depth is None:
        max_value = int(frame.image.max())
        bit_depth = next(depth for depth in SENSOR_BIT_DEPTHS if max_value < 2**depth)
    return 2**bit_depth - 1


def _create_thumbnail(image: Image, white_level: int) -> Float32Array:
    height, width = image.shape[:2]
    scale = _THUMBNAIL_SIDE_PX / max(height, width)
    size = (max(round(width * scale), 8), max(round(height * scale), 8))
    # Area averaging of a whole frame takes milliseconds. Subsampling first, then averaging 4 x 4, removes enough noise.
    subsampled = cv2.resize(image, (size[0] * 4, size[1] * 4), interpolation=cv2.INTER_LINEAR)
    thumbnail = cv2.GaussianBlur(cv2.resize(subsampled, size, interpolation=cv2.INTER_AREA), (3, 3), 0)
    return np.atleast_3d(thumbnail).astype(np.float32) * np.float32(255 / white_level)


def _compute_difference(first: Float32Array, second: Float32Array) -> Float32Array:
    """Return the absolute difference, as the maximum over the channels. Shape (height, width)."""
    return np.maximum.reduce(cv2.split(cv2.absdiff(first, second)))


def _compute_edges(thumbnail: Float32Array) -> Float32Array:
    """Return the morphological gradient, as the maximum over the channels. Shape (height, width)."""
    return np.maximum.reduce(cv2.split(cv2.morphologyEx(thumbnail, cv2.MORPH_GRADIENT, _NEIGHBOR_KERNEL)))
