"""Splits a recipe's exemplars into training tiles, preprocessed as in inspection, and held-out exemplars."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from ...edge.core.recipe import Exemplar
from ...edge.core.types import GOOD, Box, Image, Size
from ...edge.inspection.anomaly_map import find_peak_region
from ...edge.inspection.inspector import Inspector
from ...edge.model.fitting.folds import assign_group_ids, assign_part_indices
from ...edge.model.fitting.samples import create_thumbnail
from ...edge.preprocessing.preprocessor import Preprocessor
from ...edge.preprocessing.tiler import convert_to_encoder_input

HELD_OUT_FRACTION = 0.4
PATCH_STRIDE = 8
"""Pixels per patch of the pretrained encoder, along each axis."""
MAX_TILES_PER_LABEL = 100
"""Bounds the memory use."""


@dataclass(frozen=True)
class TrainingTile:
    image: np.ndarray
    """(height, width, 3) uint8 RGB."""
    label: str
    group_id: int
    """Equal for exemplars of one physical part."""
    mask: np.ndarray
    """(height, width) bool: the inspected pixels of a good tile, or the fault's pixels of a fault tile."""

    @cached_property
    def cumulative_weights(self) -> np.ndarray:
        """(height * width,) cumulative weights for sampling a crop's center. Textured pixels in `mask` weigh most."""
        edges = np.abs(cv2.Laplacian(cv2.GaussianBlur(self.image.mean(axis=2), (0, 0), 1.5), cv2.CV_64F))
        return np.cumsum(self.mask * (cv2.blur(edges, (9, 9)) + 0.01))


@dataclass(frozen=True)
class FineTuneDataset:
    tiles: list[TrainingTile]
    training_ids: list[str]
    held_out_exemplars: list[Exemplar]

    @classmethod
    def from_inspector(
        cls, inspector: Inspector, read_exemplar: Callable[[Exemplar], Image], previous_training_ids: Container[str]
    ) -> "FineTuneDataset":
        """Split the exemplars of `inspector.recipe`.

        `previous_training_ids` trained the live encoder. They would bias the comparison, so none is held out.
        """
        recipe, exemplars = inspector.recipe, inspector.recipe.exemplars
        preprocessor = Preprocessor.from_recipe(recipe, read_exemplar, None)
        thumbnails = [
            create_thumbnail(preprocessor.extract_tiles(read_exemplar(exemplar))[0]) for exemplar in exemplars
        ]
        group_ids = assign_group_ids(exemplars, assign_part_indices(exemplars, thumbnails))
        is_held_out = select_held_out(exemplars, group_ids, previous_training_ids)
        grid_size = Size(*(side // PATCH_STRIDE for side in preprocessor.tiler.tile_size))
        inspection_masks = preprocessor.tiler.compute_inspection_masks(recipe.settings, grid_size) > 0
        tiles, training_ids = [], []
        for index in np.random.default_rng(0).permutation(np.flatnonzero(~is_held_out)):
            exemplar, group_id = exemplars[index], int(group_ids[index])
            training_ids.append(exemplar.id)
            if sum(tile.label == exemplar.label for tile in tiles) >= MAX_TILES_PER_LABEL:
                continue
            image = read_exemplar(exemplar)
            box = None if exemplar.is_good else exemplar.box or _estimate_fault_box(inspector, image)
            for tile in preprocessor.extract_tiles(image)[0]:
                patch_mask = inspection_masks[tile.tile_index]
                if box:
                    patch_mask = patch_mask & tile.compute_patch_mask(box, grid_size)
                if patch_mask.any():
                    mask = patch_mask.reshape(grid_size[::-1]).repeat(PATCH_STRIDE, axis=0).repeat(PATCH_STRIDE, axis=1)
                    tiles.append(TrainingTile(convert_to_encoder_input(tile.image)[0], exemplar.label, group_id, mask))
        return cls(tiles, training_ids, [exemplars[index] for index in np.flatnonzero(is_held_out)])

    @property
    def can_be_evaluated(self) -> bool:
        """Whether 2 good exemplars and 1 fault are held out or, in a recipe without good exemplars, 2 fault labels."""
        labels = [exemplar.label for exemplar in self.held_out_exemplars]
        if GOOD in labels or any(tile.label == GOOD for tile in self.tiles):
            return 2 <= labels.count(GOOD) < len(labels)
        return len(set(labels)) > 1


def select_held_out(exemplars: Sequence[Exemplar], group_ids: np.ndarray, excluded_ids: Container[str]) -> np.ndarray:
    """Return an (n,) mask of `HELD_OUT_FRACTION` of each label's groups, avoiding groups with one of `excluded_ids`."""
    labels = np.array([exemplar.label for exemplar in exemplars])
    excluded_groups = {group_id for exemplar, group_id in zip(exemplars, group_ids) if exemplar.id in excluded_ids}
    held_out_groups: set[int] = set()
    for label in sorted(set(labels), key=lambda label: (label == GOOD, label)):
        label_groups = np.random.default_rng(0).permutation(np.unique(group_ids[labels == label])).tolist()
        candidates = [group_id for group_id in label_groups if group_id not in excluded_groups]
        candidates.sort(key=lambda group_id: group_id not in held_out_groups)  # a group can span several labels
        held_out_groups.update(candidates[: round(HELD_OUT_FRACTION * len(label_groups))])
    return np.isin(group_ids, list(held_out_groups))


def _estimate_fault_box(inspector: Inspector, image: Image) -> Box | None:
    """Return the peak region of the anomaly map, or None if the recipe has no good exemplars."""
    if not any(exemplar.is_good for exemplar in inspector.recipe.exemplars):
        return None
    anomaly_map = inspector.inspect(image).heat
    return None if anomaly_map is None else find_peak_region(anomaly_map, Size.of(image))
