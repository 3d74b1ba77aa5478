"""Loads labeled images from a directory or an .npz file, with the preprocessing that inspection uses."""

import csv
import hashlib
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from tqdm import trange

from ...edge.core.errors import UserError
from ...edge.core.types import Image, Size
from ...edge.preprocessing.tiler import convert_to_encoder_input, resize_image
from ...edge.utils.images import list_images, read_image, validate_image
from ...edge.utils.intensity import IntensityMapping, measure_range
from ..config import SplitConfig
from .dataset import ImageSet, Split, split_by_class, split_by_part


def load_split(path: Path, input_size: Size, config: SplitConfig, seed: int) -> Split:
    """Load and split `path`: a directory with one subdirectory per class, or an .npz file in Keras's layout."""
    dataset, test_mask = (_load_directory(path, input_size), None) if path.is_dir() else _load_npz(path, input_size)
    if len(dataset.classes) < 2:
        raise UserError(
            f"{path} holds fewer than two classes. Give a directory with one subdirectory of images per class."
        )
    if config.by == "class":
        return split_by_class(dataset, config)
    return split_by_part(dataset, config, seed, test_mask)


def _load_directory(directory: Path, input_size: Size) -> ImageSet:
    paths = [path for path in list_images(directory) if path.parent != directory]
    class_names = [path.relative_to(directory).parts[0] for path in paths]
    label_by_name = {name: label for label, name in enumerate(dict.fromkeys(class_names))}
    images = _preprocess_images(lambda index: read_image(paths[index]), len(paths), input_size)
    group_by_path = _read_groups(directory / "index.csv")
    group_ids = _assign_group_ids(images, [group_by_path.get(path.resolve()) for path in paths])
    return ImageSet(images, np.array([label_by_name[name] for name in class_names]), group_ids, tuple(label_by_name))


def _read_groups(index_path: Path) -> dict[Path, str | None]:
    """Return the `group` column of index.csv by resolved image path. The file is optional."""
    if not index_path.is_file():
        return {}
    try:
        with index_path.open(newline="", encoding="utf-8-sig") as file:
            return {(index_path.parent / row["path"]).resolve(): row.get("group") for row in csv.DictReader(file)}
    except (KeyError, TypeError, ValueError, csv.Error):
        raise UserError(
            f"{index_path} is not a UTF-8 table with the columns path and group. Correct or remove it."
        ) from None


def _load_npz(path: Path, input_size: Size) -> tuple[ImageSet, np.ndarray]:
    """Return all images, and the (n,) mask of those from `x_test`."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            subsets = [(archive[f"x_{name}"], archive[f"y_{name}"].ravel()) for name in ("train", "test")]
        arrays, class_names = zip(*(pair for x, y in subsets for pair in zip(x, y, strict=True)))
    except (OSError, KeyError, TypeError, ValueError, zipfile.BadZipFile):
        raise UserError(
            f"{path} is neither a directory nor an .npz file with x_train, y_train, x_test and y_test. Check the path."
        ) from None
    bgr_arrays = [array[..., 2::-1] if array.ndim == 3 else array for array in arrays]
    images = _preprocess_images(lambda index: validate_image(bgr_arrays[index], str(path)), len(arrays), input_size)
    classes, labels = np.unique(class_names, return_inverse=True)
    dataset = ImageSet(images, labels, _assign_group_ids(images, [None] * len(images)), tuple(map(str, classes)))
    return dataset, np.arange(len(dataset)) >= len(subsets[0][0])


def _preprocess_images(load_image: Callable[[int], Image], image_count: int, input_size: Size) -> np.ndarray:
    """Return (image_count, height, width, 3) uint8 RGB.

    All uint16 images share one intensity mapping, as the frames of a recipe do. They are loaded twice, to fit the
    mapping and to apply it, so that only one full-size image is in memory at a time.
    """
    images = np.empty((image_count, input_size.height, input_size.width, 3), np.uint8)
    range_by_index = {}
    for index in trange(image_count, desc="reading", leave=False, disable=None):
        image = load_image(index)
        if image.dtype == np.uint8:
            images[index] = convert_to_encoder_input(resize_image(image, input_size))[0]
        else:
            range_by_index[index] = measure_range(image)
    mapping = IntensityMapping.from_ranges(range_by_index.values())
    for index in range_by_index:
        images[index] = convert_to_encoder_input(resize_image(mapping.convert(load_image(index)), input_size))[0]
    return images


def _assign_group_ids(images: np.ndarray, group_names: list[str | None]) -> np.ndarray:
    """Return (n,) ids of the connected components, where equal pixels or an equal group name connect two images."""
    components = DisjointSet(range(len(images)))
    first_index_by_key: dict[bytes | str, int] = {}
    for index, (image, group_name) in enumerate(zip(images, group_names)):
        for key in filter(None, (hashlib.sha256(image.tobytes()).digest(), group_name)):
            components.merge(index, first_index_by_key.setdefault(key, index))
    return np.array([components[index] for index in range(len(images))])
