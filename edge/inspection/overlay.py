"""Visualization of a result on its frame."""

import cv2
import numpy as np

from ..core.result import Result
from ..core.types import Image, Size
from ..utils.intensity import convert_for_display

MIN_VISIBLE_ANOMALY = 0.7
MIN_PEAK_ANOMALY = 1.2
"""The color scale extends at least to this value, so that the map of an accepted part stays faint."""
MAX_OPACITY = 0.4


def draw_overlay(image: Image, result: Result) -> Image:
    """Return a uint8 BGR copy of a uint8 or uint16 frame with the result's anomaly map and box."""
    image = convert_for_display(image)
    canvas = cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) if image.ndim == 2 else image.copy()
    if result.heat is not None:
        scale = max(MIN_PEAK_ANOMALY, result.heat.max()) - MIN_VISIBLE_ANOMALY
        intensity = ((result.heat - MIN_VISIBLE_ANOMALY) / scale).clip(0, 1).astype(np.float32)
        intensity = cv2.resize(intensity, Size.of(image), interpolation=cv2.INTER_LINEAR)
        colors = cv2.applyColorMap(cv2.convertScaleAbs(intensity, alpha=-255, beta=255), cv2.COLORMAP_AUTUMN)
        opacity = np.minimum(2 * intensity, MAX_OPACITY)
        canvas = cv2.blendLinear(colors, canvas, opacity, 1 - opacity)
    if result.box:
        cv2.rectangle(canvas, result.box, (255, 255, 255), max(2, max(image.shape) // 300))
    return np.asarray(canvas, np.uint8)
