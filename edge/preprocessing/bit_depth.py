"""The choice of a recipe's 16-to-8-bit mapping, and the check for frames with too few bits."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..core.errors import UserError
from ..core.reason_codes import ReasonCode
from ..utils.intensity import IntensityMapping, IntensityRange
from .image_quality import ImageQuality

MAX_PEAK_RATIO = 10
"""The limit on the ratio of two exemplars' highest values. Beyond it, the darker one keeps too few gray levels."""
MIN_SIGNAL_RATIO = 0.4
"""A frame with two bits fewer than the exemplars has 0.25 times their brightness and contrast."""


@dataclass(frozen=True)
class ExemplarRange:
    """The intensity range of an exemplar's inspected area. It is not measured for 8-bit exemplars."""

    exemplar_id: str
    is_8_bit: bool
    low: int = 0
    high: int = 0


def fit_intensity_mapping(exemplar_ranges: Sequence[ExemplarRange]) -> IntensityMapping:
    """Fit one mapping to all exemplars. Raises UserError if their 16-bit data evidently differs in bit depth."""
    ranges = sorted((item for item in exemplar_ranges if not item.is_8_bit), key=lambda item: item.high)
    if ranges and ranges[-1].high > MAX_PEAK_RATIO * max(ranges[0].high, 255):
        raise UserError(
            f"The exemplar {ranges[-1].exemplar_id} reaches the value {ranges[-1].high}, over {MAX_PEAK_RATIO} times "
            f"the {ranges[0].high} of the exemplar {ranges[0].exemplar_id}. Teach one bit depth and exposure.",
            ReasonCode.IMAGE_BIT_DEPTH_MISMATCH,
        )
    # 8-bit exemplars cover the sensor's whole range, so the 16-bit ones must be mapped likewise.
    return IntensityMapping.from_ranges(
        (IntensityRange(item.low, item.high) for item in ranges), allow_window=len(ranges) == len(exemplar_ranges)
    )


def validate_signal_level(quality: ImageQuality, limits: ImageQuality) -> None:
    """Raise UserError if brightness and contrast are both scaled down, as by a lower bit depth.

    `ImageQuality.validate` compares with the background level, which misses this where the background is black.
    """
    min_brightness = MIN_SIGNAL_RATIO * limits.brightness
    if quality.brightness < min_brightness and quality.contrast < MIN_SIGNAL_RATIO * limits.contrast:
        raise UserError(
            f"The image is too dark: brightness {quality.brightness:.1f} is below the minimum {min_brightness:.1f}. "
            "Check the light and the exposure, and that the bit depth is that of the good exemplars.",
            ReasonCode.IMAGE_TOO_DARK,
        )
