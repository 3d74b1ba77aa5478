"""The image quality check. A dark, saturated, blank or blurred image could hide a fault, so it gets no score."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace

import cv2
import numpy as np

from ..core.errors import UserError
from ..core.reason_codes import ReasonCode
from ..core.types import Image
from .tiler import Tile

SATURATION_LEVEL = 250
BLANK_CONTRAST = 0.3

# Fractions of the lowest exemplar value. They let ordinary drift through, for the score to judge.
MIN_BRIGHTNESS_RATIO = 0.35
MIN_CONTRAST_RATIO = 0.25
MIN_SHARPNESS_RATIO = 0.5
MIN_EDGE_SHARPNESS_RATIO = 0.5


def convert_to_gray(image: Image) -> Image:
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)  # pyright: ignore[reportReturnType]


@dataclass(frozen=True)
class ImageQuality:
    brightness: float
    """The mean gray level, 0-255."""
    background: float
    """The lower of the median and mean gray level. For a part on a dark belt, this is the belt's level."""
    contrast: float
    """The standard deviation of the gray levels at 1/4 scale, which suppresses sensor noise."""
    saturation: float
    """The fraction of pixels at or above `SATURATION_LEVEL`."""
    sharpness: float
    """The standard deviation of the Laplacian at 1/2 scale over that at 1/8 scale. Independent of the exposure.

    It detects slight blur. Under strong blur both terms are noise, and it rises again.
    """
    edge_sharpness: float
    """The standard deviation of the Laplacian at 1/4 scale over `brightness`. It keeps falling under strong blur."""

    @classmethod
    def from_image(cls, image: Image) -> "ImageQuality":
        """Measure a uint8 gray or BGR image of at least 8 x 8 pixels."""
        half = _halve_image(convert_to_gray(image))
        quarter = _halve_image(half)
        eighth = _halve_image(quarter)
        brightness, contrast = (value.item() for value in cv2.meanStdDev(quarter))
        fine, medium, coarse = (
            cv2.meanStdDev(cv2.Laplacian(level, cv2.CV_16S))[1].item() for level in (half, quarter, eighth)
        )
        return cls(
            brightness=brightness,
            background=min(brightness, float(np.median(eighth))),
            contrast=contrast,
            saturation=float((half >= SATURATION_LEVEL).mean()),
            sharpness=fine / (coarse + 1e-3),
            edge_sharpness=medium / (brightness + 1),
        )

    @classmethod
    def from_tiles(cls, tiles: Sequence[Tile]) -> "ImageQuality":
        """Measure a frame's tiles before brightness normalization."""
        return cls.from_image(np.vstack([convert_to_gray(tile.raw_image) for tile in tiles]))

    @classmethod
    def compute_limits(cls, qualities: Sequence["ImageQuality"]) -> "ImageQuality":
        """Return the highest saturation and the lowest of every other value. Pass `Recipe.baseline_exemplars` only."""
        minima = np.array([astuple(quality) for quality in qualities]).min(axis=0)
        return replace(cls(*minima.tolist()), saturation=max(quality.saturation for quality in qualities))

    @property
    def is_blank(self) -> bool:
        return self.contrast < BLANK_CONTRAST

    def validate(self, limits: "ImageQuality", expect_part: bool = True) -> None:
        """Raise UserError if a value is too far outside `limits`. A blank image passes unless `expect_part` is set."""
        if self.brightness < (min_brightness := MIN_BRIGHTNESS_RATIO * limits.background):
            raise UserError(
                f"The image is too dark: brightness {self.brightness:.1f} is below the minimum {min_brightness:.1f}. "
                "Check the light, the lens cap, the exposure and the bit depth.",
                ReasonCode.IMAGE_TOO_DARK,
            )
        # On a dark belt only the part saturates, so a lower limit applies if the brightness has doubled too.
        is_overexposed = limits.saturation < 0.01 and self.brightness > 2 * limits.brightness
        if self.saturation > (max_saturation := 0.25 if is_overexposed else 0.6 + 0.4 * limits.saturation):
            raise UserError(
                f"The image is saturated: {self.saturation:.0%} of its pixels are white, and the maximum is "
                f"{max_saturation:.0%}. Check the light, the exposure and the bit depth.",
                ReasonCode.IMAGE_SATURATED,
            )
        if self.contrast < (min_contrast := max(BLANK_CONTRAST, MIN_CONTRAST_RATIO * limits.contrast)):
            if expect_part:
                raise UserError(
                    f"The image is blank: contrast {self.contrast:.1f} is below the minimum {min_contrast:.1f}. "
                    "Check the light, and that the camera sees the part.",
                    ReasonCode.IMAGE_BLANK,
                )
        elif self.sharpness < (min_sharpness := MIN_SHARPNESS_RATIO * limits.sharpness):
            raise UserError(
                f"The image is blurred: sharpness {self.sharpness:.2f} is below the minimum {min_sharpness:.2f}. "
                "Check the focus and clean the lens.",
                ReasonCode.IMAGE_BLURRED,
            )
        min_edge_sharpness = MIN_EDGE_SHARPNESS_RATIO * limits.edge_sharpness
        if expect_part and self.edge_sharpness < min_edge_sharpness:  # an empty belt has few edges even in focus
            raise UserError(
                f"The image is blurred: edge sharpness {self.edge_sharpness:.3f} is below the minimum "
                f"{min_edge_sharpness:.3f}. Check the focus, the lens and the exposure.",
                ReasonCode.IMAGE_BLURRED,
            )


def _halve_image(image: Image) -> Image:
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)  # pyright: ignore[reportReturnType]
