"""Reading a labeled test set: one directory per label, the MVTec AD layout, or a teaching list."""

from pathlib import Path

from ..core.errors import UserError
from ..core.labels import normalize_label
from ..core.types import UNKNOWN
from ..station.labeled_image import LabeledImage
from ..station.teaching_list import read_teaching_list
from ..utils.images import is_os_metadata_file, list_images

MASK_DIRECTORY_NAME = "ground_truth"


def read_labeled_images(path: Path) -> list[LabeledImage]:
    """List the images of a directory or CSV file, without decoding them. Of an MVTec set, only `test/` is used."""
    if not path.is_dir():
        return read_teaching_list(path)
    if (path / "test").is_dir() and any((path / name).is_dir() for name in ("train", MASK_DIRECTORY_NAME)):
        path = path / "test"
    labeled_images = []
    for directory in sorted(path.iterdir()):
        if not directory.is_dir() or is_os_metadata_file(directory.name) or directory.name == MASK_DIRECTORY_NAME:
            continue
        image_paths = list_images(directory)
        if any(file.parent.parent.name in ("train", "test") for file in image_paths if file.parent != directory):
            raise UserError(f"{directory} holds a whole data set, and is not a label. Evaluate that directory itself.")
        labeled_images += [LabeledImage(file, _parse_label(directory.name)) for file in image_paths]
    if not labeled_images:
        raise UserError(f"{path} has no labelled images. Put them in directories named good, and after each fault.")
    return labeled_images


def _parse_label(directory_name: str) -> str:
    """`unknown` cannot be taught, but is a valid ground truth for a fault without a name."""
    return UNKNOWN if directory_name == UNKNOWN else normalize_label(directory_name)
