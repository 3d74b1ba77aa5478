"""Deterministic augmentations of an exemplar's tiles."""

from dataclasses import replace
from enum import IntEnum

import cv2
import numpy as np

from ...core.recipe import Exemplar
from ...core.types import Image
from ...preprocessing.brightness import BrightnessNormalizer, compute_intensity_quantiles
from ...preprocessing.preprocessor import Preprocessor
from ...preprocessing.tiler import Tile

GAIN_CHANGE_RANGE = 0.12, 0.25  # relative, in either direction
BLUR_SIGMA_RANGE_PX = 0.2, 0.7
MAX_SHIFT_RATIO = 0.04  # of the tile's side


class Augmentation(IntEnum):
    """All except NONE also change the gain and add a slight blur. The values seed the random generator."""

    NONE = 0
    FLIP_HORIZONTAL = 1
    FLIP_VERTICAL = 2
    FLIP_BOTH = FLIP_HORIZONTAL | FLIP_VERTICAL
    JITTER = 4
    """A small translation, unless the recipe aligns the part."""


FLIPS = Augmentation.FLIP_HORIZONTAL, Augmentation.FLIP_VERTICAL, Augmentation.FLIP_BOTH


def flip_array(array: np.ndarray, augmentation: Augmentation) -> np.ndarray:
    """Apply the flips of `augmentation` to the first two axes (rows, columns) of `array`."""
    row_step = -1 if augmentation & Augmentation.FLIP_VERTICAL else 1
    column_step = -1 if augmentation & Augmentation.FLIP_HORIZONTAL else 1
    return np.ascontiguousarray(array[::row_step, ::column_step])


def augment_tile(tile: Tile, augmentation: Augmentation, preprocessor: Preprocessor, exemplar: Exemplar) -> Image:
    """Return the augmented image of `tile`. The random values depend only on `exemplar.id` and `augmentation`."""
    image = flip_array(tile.image, augmentation)
    if augmentation == Augmentation.NONE or preprocessor.brightness_normalizer is None:
        return image
    rng = np.random.default_rng([*exemplar.id.encode(), augmentation.value])
    image = cv2.convertScaleAbs(image, alpha=1 + rng.choice([-1, 1]) * rng.uniform(*GAIN_CHANGE_RANGE))
    image = cv2.GaussianBlur(image, (5, 5), rng.uniform(*BLUR_SIGMA_RANGE_PX))
    if augmentation == Augmentation.JITTER and not preprocessor.aligner.pose_estimator:
        height, width = image.shape[:2]
        x, y = np.rint(rng.uniform(-MAX_SHIFT_RATIO, MAX_SHIFT_RATIO, 2) * (width, height))
        image = cv2.warpAffine(image, np.array([[1, 0, x], [0, 1, y]]), (width, height), borderMode=cv2.BORDER_REFLECT)
    # Brightness normalization undoes the gain. As in a real frame, the clipping and rounding errors remain.
    normalizer = BrightnessNormalizer.from_quantiles([compute_intensity_quantiles([tile])])
    return normalizer.normalize_tiles([replace(tile, image=image)])[0].image  # pyright: ignore
