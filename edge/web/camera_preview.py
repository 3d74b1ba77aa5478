"""The camera preview of the set-up, with its meters for focus, brightness and overexposure."""

import cv2

from ..core.schemas.http_responses import CameraPreview
from ..core.types import Image, Size
from ..preprocessing.image_quality import ImageQuality, convert_to_gray
from ..utils.intensity import IntensityMapping, IntensityRange, measure_range
from .rendering import STREAM_MAX_SIDE_PX, downscale_image, encode_data_url, render_jpeg

FOCUS_WINDOW_PX = 512
"""The side of the central square in which focus is measured, at full resolution."""


class CameraPreviewer:
    def __init__(self) -> None:
        self._observed_range: IntensityRange | None = None
        """The lowest and highest value of all uint16 frames previewed without a recipe's mapping."""

    def create_preview(self, frame: Image, mapping: IntensityMapping | None) -> CameraPreview:
        """Measure and encode a uint8 or uint16 frame. `mapping` is the recipe's, or None if it is not taught."""
        size = Size.of(frame)
        image = downscale_image(frame, STREAM_MAX_SIDE_PX / max(size))
        mapping = mapping or self._fit_mapping(image)
        quality = ImageQuality.from_image(mapping.convert(image))
        return CameraPreview(
            image_url=encode_data_url(render_jpeg(image, mapping, STREAM_MAX_SIDE_PX)),
            size=size,
            sharpness=_measure_focus(frame, mapping),
            brightness=quality.brightness / 255,
            saturated_fraction=quality.saturation,
        )

    def _fit_mapping(self, image: Image) -> IntensityMapping:
        """Fit a mapping to all frames so far, so that the meters fall when the light is reduced."""
        if image.itemsize == 1:
            return IntensityMapping()
        frame_range = measure_range(image)
        low, high = self._observed_range or frame_range
        self._observed_range = IntensityRange(min(low, frame_range.low), max(high, frame_range.high))
        return IntensityMapping.from_ranges([self._observed_range])


def _measure_focus(frame: Image, mapping: IntensityMapping) -> float:
    """Return the edge strength of the frame's center at full resolution, relative to its brightness.

    `ImageQuality.sharpness` does not suit a focus meter: it is a ratio that rises again under strong defocus.
    """
    left, top = (max(0, (side - FOCUS_WINDOW_PX) // 2) for side in Size.of(frame))
    center = convert_to_gray(mapping.convert(frame[top : top + FOCUS_WINDOW_PX, left : left + FOCUS_WINDOW_PX]))
    edges = cv2.Laplacian(cv2.GaussianBlur(center, (3, 3), 0), cv2.CV_32F)  # the blur suppresses sensor noise
    return float(edges.std() / (center.mean() + 1))
