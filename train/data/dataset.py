"""Labeled images in memory, and their split into training, validation and test sets."""

from dataclasses import dataclass

import numpy as np

from ...edge.core.errors import UserError
from ..config import SplitConfig


@dataclass(frozen=True)
class ImageSet:
    images: np.ndarray
    """(n, height, width, 3) uint8 RGB, at the network's input size."""
    labels: np.ndarray
    """(n,) indices into `classes`."""
    group_ids: np.ndarray
    """(n,) equal for images of one physical part, and for duplicates of one image."""
    classes: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, selection: np.ndarray) -> "ImageSet":
        """`selection` is an index array or a boolean mask."""
        return ImageSet(self.images[selection], self.labels[selection], self.group_ids[selection], self.classes)

    def __add__(self, other: "ImageSet") -> "ImageSet":
        return ImageSet(
            np.concatenate([self.images, other.images]),
            np.concatenate([self.labels, other.labels]),
            np.concatenate([self.group_ids, other.group_ids]),
            self.classes,
        )

    @property
    def class_names(self) -> list[str]:
        """The names of the classes that have at least one image in this set."""
        return [self.classes[label] for label in np.unique(self.labels)]


@dataclass(frozen=True)
class EmbeddedSubset:
    """The embeddings of a subset of an `ImageSet`."""

    embeddings: np.ndarray
    """(n, channels)"""
    labels: np.ndarray
    indices: np.ndarray
    """(n,) indices into the `ImageSet`."""


@dataclass(frozen=True)
class Split:
    train: ImageSet
    validation: ImageSet
    test: ImageSet


def split_by_class(dataset: ImageSet, config: SplitConfig) -> Split:
    """Use the last classes for the test set and the preceding ones for validation, at least 2 for each set."""
    class_count = len(dataset.classes)
    first_test_label = class_count - max(2, round(config.test * class_count))
    first_validation_label = first_test_label - max(2, round(config.validation * class_count))
    if first_validation_label < 2:
        raise UserError(
            f"{class_count} classes are too few for split.by=class, which needs 2 or more each for training, "
            "validation and test. Add --set split.by=part."
        )
    _require_group_count(dataset, 2)
    subset_indices = np.digitize(dataset.labels, [first_validation_label, first_test_label])
    return Split(*(dataset[subset_indices == index] for index in range(3)))


def split_by_part(dataset: ImageSet, config: SplitConfig, seed: int, test_mask: np.ndarray | None = None) -> Split:
    """Split so that every class occurs in all three sets and no group id occurs in two.

    `test_mask`, (n,) bool, selects a predefined test set.
    """
    _require_group_count(dataset, 3)
    rng = np.random.default_rng(seed)
    class_sizes = np.bincount(dataset.labels)
    shot_counts = np.full_like(class_sizes, config.shots or 0)
    if test_mask is not None:
        test, rest = dataset[test_mask], dataset[~np.isin(dataset.group_ids, dataset.group_ids[test_mask])]
        if config.shots:
            rest = rest[_sample_groups(rest, shot_counts, rng, min_selected=2, min_remaining=0)]
    elif config.shots:
        mask = _sample_groups(dataset, shot_counts, rng, min_selected=2, min_remaining=1)
        test, rest = dataset[~mask], dataset[mask]
    else:
        mask = _sample_groups(dataset, np.round(config.test * class_sizes), rng, min_selected=1, min_remaining=2)
        test, rest = dataset[mask], dataset[~mask]
    validation_counts = np.round(config.validation * np.bincount(rest.labels, minlength=len(class_sizes)))
    mask = _sample_groups(rest, validation_counts, rng, min_selected=1, min_remaining=1)
    split = Split(rest[~mask], rest[mask], test)
    if missing := set(dataset.classes) - (set(split.train.class_names) & set(split.validation.class_names)):
        raise UserError(
            f"The class {min(missing)} has no part left for training or for validation, and each needs 1 or more. "
            "Add images of other parts."
        )
    return split


def _sample_groups(
    dataset: ImageSet, target_counts: np.ndarray, rng: np.random.Generator, min_selected: int, min_remaining: int
) -> np.ndarray:
    """Return an (n,) mask of whole groups that holds about `target_counts[label]` images of each class.

    Per class, at least `min_selected` groups are selected and at least `min_remaining` are not.
    """
    is_selected = np.zeros(dataset.group_ids.max() + 1, bool)
    for label in np.unique(dataset.labels):
        group_ids, group_sizes = np.unique(dataset.group_ids[dataset.labels == label], return_counts=True)
        order = rng.permutation(len(group_ids))
        # A group can span several classes. Those already selected for another class count first.
        order = order[np.argsort(~is_selected[group_ids[order]], kind="stable")]
        group_count = int(np.searchsorted(np.cumsum(group_sizes[order]), target_counts[label])) + 1
        is_selected[group_ids[order[: min(max(group_count, min_selected), len(group_ids) - min_remaining)]]] = True
    return is_selected[dataset.group_ids]


def _require_group_count(dataset: ImageSet, min_count: int) -> None:
    for label, name in enumerate(dataset.classes):
        if (count := len(np.unique(dataset.group_ids[dataset.labels == label]))) < min_count:
            raise UserError(f"The class {name} has images of only {count} different part(s). Give {min_count} or more.")
