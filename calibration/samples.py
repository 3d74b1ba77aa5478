"""Calibration images for a bundle that belongs to no station: generated ones, or tiles of image files."""

import math
from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from ..edge.core.recipe import RecipeSettings
from ..edge.core.types import Image, Size
from ..edge.preprocessing.tiler import Tiler
from ..edge.utils.images import expand_directories, read_image
from ..edge.utils.intensity import IntensityMapping

GENERATED_IMAGE_COUNT = 32
GENERATED_SIDE_PX = 320
MAX_FILE_COUNT = 128


def generate_images() -> Iterator[Image]:
    """Yield seeded uint8 images of random shapes with varying blur and noise. Every second one is grayscale."""
    rng, side = np.random.default_rng(0), GENERATED_SIDE_PX
    for index in range(GENERATED_IMAGE_COUNT):
        image = np.full((side, side, 3), rng.integers(0, 256, 3), np.uint8)
        for _ in range(rng.integers(5, 40)):
            color = rng.integers(0, 256, 3).tolist()
            vertices = rng.integers(0, side, 2) + rng.integers(-80, 80, (rng.integers(2, 6), 2))
            cv2.fillPoly(image, [vertices.astype(np.int32)], color, cv2.LINE_AA)
            cv2.circle(image, rng.integers(0, side, 2).tolist(), int(rng.integers(2, 40)), color, -1)
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.4, 2.5))
        noisy = np.clip(image + rng.normal(0, rng.uniform(0, 12), image.shape), 0, 255).astype(np.uint8)
        yield cv2.cvtColor(noisy, cv2.COLOR_BGR2GRAY) if index % 2 else noisy


def read_samples(paths: Sequence[str], input_size: Size | None) -> Iterator[Image]:
    """Yield the uint8 tiles that a default recipe would extract from at most `MAX_FILE_COUNT` evenly spaced files.

    `paths` are files or directories. `input_size` is the encoder's, if it has a fixed one. All uint16 images share
    one intensity mapping, as the frames of a recipe do.
    """
    files = expand_directories(paths)
    files = files[:: math.ceil(len(files) / MAX_FILE_COUNT)]
    mapping = IntensityMapping.from_images(map(read_image, files))
    for image in map(read_image, files):
        tiler = Tiler.from_sizes([Size.of(image)], RecipeSettings(), input_size)
        yield from (tile.image for tile in tiler.extract_tiles(mapping.convert(image)))
