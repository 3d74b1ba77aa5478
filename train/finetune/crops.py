"""Batches of augmented crops from one recipe's tiles: good crops, real faults and synthetic defects."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from ...edge.core.types import GOOD, Size
from ..config import AugmentConfig
from ..data.augmentation import Augmentation
from .dataset import PATCH_STRIDE, TrainingTile
from .synthetic_defects import add_defect

CROP_SIDE_PX = 96
GOOD_CROP_COUNT, FAULT_CROP_COUNT, SYNTHETIC_CROP_COUNT = 8, 6, 2
BATCH_SIZE = GOOD_CROP_COUNT + FAULT_CROP_COUNT + SYNTHETIC_CROP_COUNT
GOOD_LABEL, SYNTHETIC_LABEL = 0, -1
AUGMENT_CONFIG = AugmentConfig(rotate=15, shift=0.15, zoom=0.15, light=0.2, mirror=True, flip=True)


class CropBatch(NamedTuple):
    images: Any
    """(n, CROP_SIDE_PX, CROP_SIDE_PX, 3) uint8 RGB."""
    masks: Any
    """(n, patches) bool: the inspected patches of a good crop, or those that may show the defect of any other."""
    labels: Any
    """(n,) `GOOD_LABEL`, `SYNTHETIC_LABEL`, or a real fault's index counted from 1."""
    group_ids: Any


class _Crop(NamedTuple):
    image: np.ndarray
    pixel_mask: np.ndarray
    label: int
    group_id: int


class CropSampler:
    def __init__(self, tiles: Sequence[TrainingTile]) -> None:
        self.good_tiles = [tile for tile in tiles if tile.label == GOOD]
        fault_names = sorted({tile.label for tile in tiles} - {GOOD})
        self.tiles_by_fault = [[tile for tile in tiles if tile.label == name] for name in fault_names]

    def sample_batch(self, rng: Generator) -> CropBatch:
        """Return `BATCH_SIZE` crops: all real faults without good tiles, and more synthetic ones without faults."""
        crops = [self._sample_good_crop(rng) for _ in range(GOOD_CROP_COUNT if self.good_tiles else 0)]
        if self.tiles_by_fault:
            crops += [self._sample_fault_crop(rng) for _ in range(FAULT_CROP_COUNT if self.good_tiles else BATCH_SIZE)]
        crops += [self._sample_synthetic_crop(rng) for _ in range(len(crops), BATCH_SIZE)]
        return _stack_crops(crops)

    def sample_memory_bank_crops(self, count: int, rng: Generator) -> CropBatch:
        """Return `count` good crops, or fault crops if the recipe has no good tiles."""
        sample_crop = self._sample_good_crop if self.good_tiles else self._sample_fault_crop
        return _stack_crops([sample_crop(rng) for _ in range(count)])

    def _sample_good_crop(self, rng: Generator) -> _Crop:
        return _sample_crop(self.good_tiles[rng.integers(len(self.good_tiles))], GOOD_LABEL, rng)

    def _sample_fault_crop(self, rng: Generator) -> _Crop:
        fault_index = int(rng.integers(len(self.tiles_by_fault)))
        tiles = self.tiles_by_fault[fault_index]
        return _sample_crop(tiles[rng.integers(len(tiles))], 1 + fault_index, rng)

    def _sample_synthetic_crop(self, rng: Generator) -> _Crop:
        good_crop = self._sample_good_crop(rng)
        image, defect_mask = add_defect(good_crop.image, rng)
        return _Crop(image, defect_mask & good_crop.pixel_mask, SYNTHETIC_LABEL, good_crop.group_id)


def _sample_crop(tile: TrainingTile, label: int, rng: Generator) -> _Crop:
    pixel_index = np.searchsorted(tile.cumulative_weights, rng.random() * tile.cumulative_weights[-1])
    row, column = np.unravel_index(pixel_index, tile.mask.shape)
    augmentation = Augmentation.sample(AUGMENT_CONFIG, Size(CROP_SIDE_PX, CROP_SIDE_PX), rng)
    augmentation = augmentation.center_on(int(column), int(row))
    pixel_mask = augmentation.warp_image(tile.mask.view(np.uint8), reflect_border=False) > 0
    return _Crop(augmentation(tile.image), pixel_mask, label, tile.group_id)


def _stack_crops(crops: Sequence[_Crop]) -> CropBatch:
    """Stack the crops and reduce their pixel masks to patch masks."""
    images, pixel_masks, labels, group_ids = map(np.array, zip(*crops))
    grid_side = CROP_SIDE_PX // PATCH_STRIDE
    patch_masks = pixel_masks.reshape(-1, grid_side, PATCH_STRIDE, grid_side, PATCH_STRIDE).max(axis=(2, 4)) > 0
    # Border patches see the convolutions' padding, unlike the same location in a full frame.
    patch_masks[:, [0, -1]] = patch_masks[:, :, [0, -1]] = False
    return CropBatch(images, patch_masks.reshape(len(images), -1), labels, group_ids)
