"""Groups the exemplars that show the same physical part, and assigns the groups to cross-validation folds."""

from collections.abc import Sequence

import numpy as np

from ...core.recipe import Exemplar
from ...core.types import Image
from ..memory_bank import IndexArray

FOLD_COUNT = 5
# Two thumbnails are near-duplicates if their RMS difference is within both limits.
DUPLICATE_RMS_THRESHOLD = 2.0  # gray levels
DUPLICATE_MEDIAN_RATIO = 0.2  # of the median over all pairs
# Below it they are duplicates in any case: all else is the sensor's noise.
NOISE_RMS_THRESHOLD = 0.75  # gray levels


def assign_part_indices(exemplars: Sequence[Exemplar], thumbnails: Sequence[Image]) -> IndexArray:
    """Return indices of shape (exemplars,), equal for exemplars with the same `group` and for near-duplicates."""
    keys = [("group", exemplar.group) if exemplar.group else ("id", exemplar.id) for exemplar in exemplars]
    first_index_by_key = {key: index for index, key in reversed(list(enumerate(keys)))}
    part_indices = np.array([first_index_by_key[key] for key in keys])

    pixels = np.array([thumbnail.ravel() for thumbnail in thumbnails], np.float64)
    squared_norms = (pixels * pixels).sum(axis=1)
    squared_distances = np.maximum(squared_norms[:, None] + squared_norms - 2 * pixels @ pixels.T, 0)
    rms_differences = np.sqrt(squared_distances / pixels.shape[1])
    typical_difference = float(np.median(rms_differences))
    max_difference = np.clip(DUPLICATE_MEDIAN_RATIO * typical_difference, NOISE_RMS_THRESHOLD, DUPLICATE_RMS_THRESHOLD)
    # A small defect does not show in a thumbnail, so only exemplars with one label can be duplicates.
    label_indices = np.unique([exemplar.label for exemplar in exemplars], return_inverse=True)[1]
    for is_duplicate in (rms_differences <= max_difference) & (label_indices[:, None] == label_indices):
        part_indices[np.isin(part_indices, part_indices[is_duplicate])] = part_indices[is_duplicate].min()
    return part_indices


def assign_group_ids(exemplars: Sequence[Exemplar], part_indices: IndexArray) -> IndexArray:
    """Return the ids, of shape (exemplars,), of the groups that are held out together: normally the parts.

    If all good exemplars show one part, its images are held out singly. Their scores are then lower than those of
    other parts, which biases the threshold towards rejects.
    """
    is_good = np.array([exemplar.is_good for exemplar in exemplars])
    return np.arange(len(exemplars)) if len(set(part_indices[is_good])) == 1 else part_indices


def assign_folds(exemplars: Sequence[Exemplar], group_ids: IndexArray) -> IndexArray:
    """Return fold indices of shape (exemplars,). Groups are assigned round-robin, stratified by label."""
    fault_by_group = {
        group_id: exemplar.label for exemplar, group_id in zip(exemplars, group_ids) if not exemplar.is_good
    }
    ordered_groups = sorted(set(group_ids), key=lambda group_id: (fault_by_group.get(group_id, ""), group_id))
    fold_by_group = {group_id: index % FOLD_COUNT for index, group_id in enumerate(ordered_groups)}
    return np.array([fold_by_group[group_id] for group_id in group_ids])
