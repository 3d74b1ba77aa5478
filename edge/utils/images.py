"""Image file decoding and discovery, shared by teaching, training, calibration and inspection.

Images are always decoded at full size and bit depth, so that the same pixels give the same score in every format.
"""

import io
import os
import re
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
import PIL.Image
from numpy.typing import NDArray

from ..core.errors import UserError
from ..core.reason_codes import ReasonCode
from ..core.types import MAX_PIXELS, Image
from .jpeg import START_OF_IMAGE, decode_jpeg

IMAGE_SUFFIXES = frozenset(
    {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm", ".pnm"}
)
SUFFIX_BY_FORMAT = {"JPEG": ".jpg", "PNG": ".png", "BMP": ".bmp", "PPM": ".pnm", "TIFF": ".tif", "WEBP": ".webp"}
"""The supported formats, by their names in Pillow."""

_LARGE_FILE_BYTES = 2**24
_EXIF_ORIENTATION_TAG = 0x0112
_OPENCV_FLAGS = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
_NETPBM_HEADER = re.compile(rb"P[2356](?:(?:\s|#[^\r\n]*[\r\n])+(\d+)){3}")  # width, height and maxval

# Pillow warns about large images, which are rejected below, and about invalid metadata, which is not used.
warnings.filterwarnings("ignore", module=r"PIL\.")


def read_image(path: Path | str) -> Image:
    """Read and decode an image file. See `decode_image`."""
    return decode_image(read_image_bytes(path), str(path))


def read_image_bytes(path: Path | str) -> bytes:
    """Return the content of an image file. The header of a large file is validated before the rest is read."""
    try:
        with Path(path).open("rb") as file:
            if os.fstat(file.fileno()).st_size > _LARGE_FILE_BYTES:
                _read_header(file, str(path))
                file.seek(0)
            return file.read()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.", ReasonCode.IMAGE_UNREADABLE) from None


def decode_image(data: bytes, name: str) -> Image:
    """Return the uint8 or uint16 pixels, (height, width) gray or (height, width, 3) BGR, in display orientation.

    Alpha is dropped. Values are unscaled, except that a 16-bit PGM or PPM file is scaled from its `maxval` to the full
    16 bits. Raises UserError, with `name` in the message, for an unsupported, truncated or corrupt file.
    """
    header = _parse_header(data, name)
    pixels = decode_jpeg(data, name) if data.startswith(START_OF_IMAGE) else _decode_with_opencv(data, name)
    image = validate_image(_apply_exif_orientation(pixels, header), name)
    if image.dtype == np.uint16 and (match := _NETPBM_HEADER.match(data)):
        scaled = (image.astype(np.uint32) << 16) // (int(match[1]) + 1)
        return scaled.clip(max=2**16 - 1).astype(np.uint16)
    return image


def decode_raw_samples(data: bytes, name: str) -> Image:
    """Like `decode_image`, but without `maxval` scaling and the JPEG integrity check. Version-1 ids hash these."""
    header = _parse_header(data, name)
    return validate_image(_apply_exif_orientation(_decode_with_opencv(data, name), header), name)


def validate_image(pixels: object, name: str) -> Image:
    """Return a gray, BGR or BGRA array of uint8 or uint16 as a contiguous `Image` with the same values."""
    if not isinstance(pixels, np.ndarray):  # OpenCV returns None when it has no image
        raise UserError(
            f"{name} is {type(pixels).__name__}, not a NumPy array. Check the camera or the path.",
            ReasonCode.IMAGE_UNSUPPORTED,
        )
    channel_count = pixels.shape[2] if pixels.ndim == 3 else 1
    if pixels.ndim not in (2, 3) or channel_count not in (1, 3, 4) or not pixels.size:
        raise UserError(
            f"{name} has the shape {pixels.shape}. Pass (height, width) gray or (height, width, 3) BGR.",
            ReasonCode.IMAGE_UNSUPPORTED,
        )
    if pixels.dtype.kind != "u" or pixels.dtype.itemsize > 2:
        raise UserError(
            f"{name} has pixels of type {pixels.dtype}, whose range is unknown. Convert them to uint8 or uint16.",
            ReasonCode.IMAGE_UNSUPPORTED,
        )
    if pixels.shape[0] * pixels.shape[1] > MAX_PIXELS:
        raise _create_too_large_error(name)
    if pixels.ndim == 3:
        pixels = pixels[:, :, 0] if channel_count == 1 else pixels[:, :, :3]
    return np.ascontiguousarray(pixels, np.uint8 if pixels.dtype.itemsize == 1 else np.uint16)


def detect_suffix(data: bytes) -> str:
    """Return the file suffix for the content of a valid image file."""
    return SUFFIX_BY_FORMAT.get(_parse_header(data, "The image").format or "", ".jpg")  # a phone's JPEG may be "MPO"


def list_images(directory: Path | str) -> list[Path]:
    """List image files recursively in natural order (2.png before 10.png), without hidden files and directories."""
    image_paths = []

    def raise_user_error(error: OSError) -> None:
        raise UserError(f"Cannot list {error.filename}: {error.strerror}. Check the path.")

    for parent, subdirectories, names in os.walk(directory, onerror=raise_user_error):
        subdirectories[:] = [name for name in subdirectories if not is_os_metadata_file(name)]
        paths = (Path(parent, name) for name in names if not is_os_metadata_file(name))
        image_paths += [path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES]
    return sorted(image_paths, key=_get_natural_sort_key)


def expand_directories(paths: Iterable[Path | str]) -> list[str]:
    """Replace each directory in `paths` with its images. Other paths are returned as given."""
    file_paths = []
    for path in paths:
        if not os.path.isdir(path):  # noqa: PTH112 (Path treats "" as the current directory, and may raise)
            file_paths.append(str(path))
        elif image_paths := list_images(path):
            file_paths += map(str, image_paths)
        else:
            raise UserError(f"{path} holds no images. They must be PNG, JPEG, BMP, TIFF, WebP or PGM files.")
    return file_paths


def is_os_metadata_file(name: str) -> bool:
    """Return whether `name` is hidden, or is a file or directory that Windows, macOS or a file server creates."""
    return name.startswith(".") or name.lower() in ("thumbs.db", "desktop.ini", "__macosx", "@eadir")


def _get_natural_sort_key(path: Path) -> list[str | int]:
    return [int(token) if index % 2 else token for index, token in enumerate(re.split(r"([0-9]+)", str(path)))]


def _parse_header(data: bytes, name: str) -> PIL.Image.Image:
    if not data:
        raise UserError(f"{name} is empty. Copy or save it again.", ReasonCode.IMAGE_DAMAGED)
    return _read_header(io.BytesIO(data), name)


def _read_header(stream: BinaryIO, name: str) -> PIL.Image.Image:
    try:
        header = PIL.Image.open(stream, formats=list(SUFFIX_BY_FORMAT))
    except PIL.Image.DecompressionBombError:
        raise _create_too_large_error(name) from None
    except Exception:  # each of Pillow's parsers raises its own exception types
        raise UserError(
            f"{name} is not a whole PNG, JPEG, BMP, TIFF, WebP or PGM image. Save it in one of these formats.",
            ReasonCode.IMAGE_UNSUPPORTED,
        ) from None
    if header.width * header.height > MAX_PIXELS:
        raise _create_too_large_error(name)
    return header


def _decode_with_opencv(data: bytes, name: str) -> NDArray:
    # libpng would print its own message about a truncated file.
    is_truncated_png = data.startswith(b"\x89PNG") and data.rfind(b"IEND") < 0
    try:
        pixels = None if is_truncated_png else cv2.imdecode(np.frombuffer(data, np.uint8), _OPENCV_FLAGS)
    except cv2.error:
        pixels = None
    if pixels is None:
        raise UserError(f"{name} is truncated or damaged. Copy or save it again.", ReasonCode.IMAGE_DAMAGED)
    return pixels


def _apply_exif_orientation(pixels: NDArray, header: PIL.Image.Image) -> NDArray:
    """OpenCV's own EXIF support differs between releases and is disabled, except in its TIFF decoder."""
    if "exif" not in header.info or header.format == "TIFF":
        return pixels
    try:
        orientation = header.getexif().get(_EXIF_ORIENTATION_TAG)
    except Exception:  # image viewers also ignore invalid EXIF data
        return pixels
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels


def _create_too_large_error(name: str) -> UserError:
    return UserError(
        f"{name} has over {MAX_PIXELS // 10**6} megapixels. Crop it or scale it down.", ReasonCode.IMAGE_TOO_LARGE
    )
