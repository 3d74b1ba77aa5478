"""The image files of stored results: history/<id // 10,000>/<id>.jpg or .png."""

import shutil
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ...core.types import Image
from ..layout import HISTORY_DIRECTORY_NAME

IDS_PER_DIRECTORY = 10_000
JPEG_QUALITY = 95
MAX_JPEG_SIDE_PX = 65_500
_SUFFIXES = (".jpg", ".png")


class EncodedImage(NamedTuple):
    suffix: str
    data: bytes


def encode_image(image: Image) -> EncodedImage:
    """Compress a (height, width) or (height, width, 3) frame at full size and bit depth, so that it can be taught.

    A uint8 frame becomes a JPEG. A frame that JPEG cannot represent, such as a uint16 one, becomes a lossless PNG.
    """
    if image.dtype == np.uint8 and max(image.shape) <= MAX_JPEG_SIDE_PX:
        return EncodedImage(".jpg", cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes())
    return EncodedImage(".png", cv2.imencode(".png", image)[1].tobytes())


class ResultImageStore:
    def __init__(self, station_directory: Path) -> None:
        self.directory = station_directory / HISTORY_DIRECTORY_NAME

    def find_image(self, result_id: int) -> Path | None:
        return next(filter(Path.exists, (self._get_path(result_id, suffix) for suffix in _SUFFIXES)), None)

    def write_image(self, result_id: int, image: EncodedImage) -> None:
        """Raise OSError on failure, and leave no partial file."""
        path = self._get_path(result_id, image.suffix)
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            path.write_bytes(image.data)
        except OSError:
            path.unlink(missing_ok=True)
            raise

    def delete_image(self, result_id: int) -> None:
        if path := self.find_image(result_id):
            path.unlink(missing_ok=True)

    def delete_directories_before(self, result_id: int) -> None:
        """Delete the directories that hold only lower ids, including files whose rows a crash left unwritten."""
        for directory in self.directory.glob("*"):
            if directory.name.isdecimal() and int(directory.name) < result_id // IDS_PER_DIRECTORY:
                shutil.rmtree(directory, ignore_errors=True)

    def _get_path(self, result_id: int, suffix: str) -> Path:
        return self.directory / str(result_id // IDS_PER_DIRECTORY) / f"{result_id}{suffix}"
