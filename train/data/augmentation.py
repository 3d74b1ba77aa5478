"""Random geometric and photometric transforms that preserve an image's class."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from ...edge.core.types import Size
from ..config import AugmentConfig


@dataclass(frozen=True)
class Augmentation:
    """One sampled transform, reusable for both images of a pair, or for an image and its mask."""

    matrix: np.ndarray
    """(2, 3) affine transform from input pixels to output pixels."""
    gain: float
    offset: float
    """In gray levels."""
    output_size: Size

    @classmethod
    def sample(cls, config: AugmentConfig, output_size: Size, rng: np.random.Generator) -> "Augmentation":
        """Sample each parameter uniformly within the limits of `config`."""
        angle, zoom, shift_x, shift_y, gain, offset, mirror, flip = rng.uniform(-1, 1, 8)
        matrix = cv2.getRotationMatrix2D((0, 0), angle * config.rotate, 1 + zoom * config.zoom)
        matrix[:, 0] *= -1 if config.mirror and mirror < 0 else 1
        matrix[:, 1] *= -1 if config.flip and flip < 0 else 1
        center = (np.array(output_size) - 1) / 2
        matrix[:, 2] = center - matrix[:, :2] @ center + np.array([shift_x, shift_y]) * output_size * config.shift
        return cls(matrix, 1 + gain * config.light, 64 * offset * config.light, output_size)

    def center_on(self, x: int, y: int) -> "Augmentation":
        """Return the same transform for the crop centered on pixel (x, y) of a larger image."""
        matrix = self.matrix.copy()
        matrix[:, 2] -= matrix[:, :2] @ (np.array([x, y]) - np.array(self.output_size) // 2)
        return replace(self, matrix=matrix)

    def warp_image(self, image: np.ndarray, reflect_border: bool = True) -> np.ndarray:
        """Apply only the geometric transform. Without `reflect_border`, pixels outside `image` become 0."""
        border_mode = cv2.BORDER_REFLECT_101 if reflect_border else cv2.BORDER_CONSTANT
        return cv2.warpAffine(image, self.matrix, self.output_size, borderMode=border_mode)

    def __call__(self, image: np.ndarray) -> np.ndarray:
        """Warp a uint8 image, then apply `gain` and `offset` with saturation."""
        warped = self.warp_image(image)
        return cv2.addWeighted(warped, self.gain, warped, 0, self.offset)
