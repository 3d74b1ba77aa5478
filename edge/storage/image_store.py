"""Content-addressed storage for the images of exemplars and check parts. A file's name is the hash of its pixels."""

import hashlib
import re
import time
from collections.abc import Container, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from ..core.errors import UserError
from ..core.reason_codes import ReasonCode
from ..core.recipe import Exemplar
from ..core.types import Image
from ..utils.files import PARTIAL_SUFFIX, read_cached, write_atomically, write_cached
from ..utils.images import SUFFIX_BY_FORMAT, decode_image, decode_raw_samples, detect_suffix, read_image_bytes
from ..utils.parallel import map_in_order

ID_PATTERN = "[0-9a-f]{16}"
DRAFT_RETENTION_S = 24 * 3600
"""How long an image that no revision references is kept, because an uncommitted draft may still need it."""

_VERSION_1_BIT_DEPTHS = (8, 10, 12, 16)


def compute_image_id(image: Image) -> str:
    """Hash the pixels. The id is independent of the file format, and of whether gray has one channel or three."""
    if image.ndim == 3 and _is_gray(image[::16, ::16]) and _is_gray(image):
        image = image[:, :, 0]
    digest = hashlib.sha256(repr(image.shape).encode())
    digest.update(np.ascontiguousarray(image).data)
    return digest.hexdigest()[:16]


@dataclass(frozen=True)
class ImageStore:
    directory: Path
    cache_directory: Path | None = None
    """Where `verify_images` records the checksums of verified files, so that it need not decode them again."""

    def store_image(self, image: Image, original: bytes | None = None) -> str:
        """Store `original`, the file that `image` was decoded from, or else a PNG. Return the id.

        Storing an image again repairs a damaged copy.
        """
        id = self.find_id(image, original)
        path = self._find_path(id)
        if path and not self._find_error(id):
            path.touch()  # restarts the retention period
        else:
            data = original or cv2.imencode(".png", image)[1].tobytes()
            write_atomically(path or self.directory / f"{id}{detect_suffix(data)}", data)
            self._mark_verified(id, hashlib.sha256(data).digest())
        return id

    def find_id(self, image: Image, original: bytes | None = None) -> str:
        """Return `compute_image_id(image)`, unless the same uint16 pixels are stored under a version-1 id."""
        id = compute_image_id(image)
        if image.dtype == np.uint16:
            version_1_id = _compute_version_1_id(decode_raw_samples(original, "The image") if original else image)
            try:
                if compute_image_id(self.read_image(version_1_id)) == id:
                    return version_1_id
            except UserError as error:
                if error.reason_code == ReasonCode.EXEMPLAR_DAMAGED:
                    return version_1_id
        return id

    def get_path(self, id: str) -> Path:
        """Return the path of a stored file, without verifying it. Raises UserError if it is missing."""
        if path := self._find_path(id):
            return path
        raise UserError(
            f"The image {id} is missing from {self.directory}. Teach it again, remove it, or restore a backup.",
            ReasonCode.EXEMPLAR_MISSING,
        )

    def read_image(self, id: str) -> Image:
        """Return the pixels. Raises UserError if the file is missing or its pixels do not hash to `id`."""
        path = self.get_path(id)
        return _decode_verified(id, read_image_bytes(path), path)

    def read_exemplar(self, exemplar: Exemplar) -> Image:
        return self.read_image(exemplar.id)

    def verify_images(self, ids: Iterable[str]) -> None:
        """Raise the UserError of the first image that is missing or damaged."""
        for error in self.find_damaged(ids).values():
            raise error

    def find_damaged(self, ids: Iterable[str]) -> dict[str, UserError]:
        """Return an error that names the file for each id whose image is missing or damaged."""
        unique_ids = list(dict.fromkeys(ids))
        return {id: error for id, error in zip(unique_ids, map_in_order(self._find_error, unique_ids)) if error}

    def delete_unreferenced(self, referenced_ids: Container[str]) -> None:
        """Delete partial files, and images outside `referenced_ids`, that are older than `DRAFT_RETENTION_S`."""
        for path in self.directory.glob("*"):
            is_unreferenced = re.fullmatch(ID_PATTERN, path.stem) and path.stem not in referenced_ids
            if is_unreferenced or path.suffix == PARTIAL_SUFFIX:
                with suppress(FileNotFoundError):
                    if path.stat().st_mtime < time.time() - DRAFT_RETENTION_S:
                        path.unlink()
                        if self.cache_directory:
                            (self.cache_directory / path.stem).unlink()

    def _find_error(self, id: str) -> UserError | None:
        try:
            path = self.get_path(id)
            data = read_image_bytes(path)
            checksum = hashlib.sha256(data).digest()
            if not self.cache_directory or read_cached(self.cache_directory / id) != checksum:
                _decode_verified(id, data, path)
                self._mark_verified(id, checksum)
        except UserError as error:
            return error
        return None

    def _mark_verified(self, id: str, checksum: bytes) -> None:
        if self.cache_directory:
            with suppress(OSError):  # verification must also work on a full disk
                write_cached(self.cache_directory / id, checksum, durable=False)

    def _find_path(self, id: str) -> Path | None:
        if not re.fullmatch(ID_PATTERN, id):
            return None
        paths = (self.directory / f"{id}{suffix}" for suffix in SUFFIX_BY_FORMAT.values())
        return next(filter(Path.is_file, paths), None)


def _decode_verified(id: str, data: bytes, path: Path) -> Image:
    with suppress(UserError):
        image = decode_image(data, str(path))
        if compute_image_id(image) == id:
            return image
    with suppress(UserError):
        samples = decode_raw_samples(data, str(path))
        if _compute_version_1_id(samples) == id:
            return samples if samples.dtype == np.uint8 else decode_image(data, str(path))
    raise UserError(
        f"{path} is damaged: its pixels do not match its hash. Teach the image again, remove it, or restore a backup.",
        ReasonCode.EXEMPLAR_DAMAGED,
    )


def _compute_version_1_id(samples: Image) -> str:
    """Version-1 stations hashed an 8-bit conversion, from the lowest bit depth that holds the image's maximum."""
    maximum = int(samples.max())
    bit_depth = next(depth for depth in _VERSION_1_BIT_DEPTHS if maximum < 2**depth)
    return compute_image_id((samples >> (bit_depth - 8)).astype(np.uint8))


def _is_gray(image: Image) -> bool:
    return np.array_equal(image[:, :, 0], image[:, :, 1]) and np.array_equal(image[:, :, 0], image[:, :, 2])
