"""JPEG decoding that reports truncated and corrupt data.

libjpeg treats missing or corrupt image data as a warning and fills the gap, and OpenCV and Pillow discard the warning.
simplejpeg wraps the same library and raises on the first warning. Some cameras cause a harmless warning in every
image, which would hide a later one, so those images get a separate completeness test.
"""

import io
import re
from collections import defaultdict
from dataclasses import dataclass

import cv2
import numpy as np
import PIL.Image
import simplejpeg

from ..core.errors import UserError
from ..core.reason_codes import ReasonCode
from ..core.types import MAX_PIXELS, Image

START_OF_IMAGE = b"\xff\xd8"
MAX_PADDING_BYTES = 16
"""Webcams align a marker with a few arbitrary bytes. More unused data means that the decoder lost synchronization."""

_END_OF_IMAGE, _START_OF_SCAN, _FIRST_RESTART = 0xD9, 0xDA, 0xD0
_SEQUENTIAL_FRAMES, _PROGRESSIVE_FRAMES = (0xC0, 0xC1, 0xC9), (0xC2, 0xCA)
_COEFFICIENT_COUNT = 64
_MAX_TRAILING_ZERO_BYTES = 4
_SEGMENT_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
_RESTART_MARKER = re.compile(rb"\xff[\xd0-\xd7]")
_UNUSED_BYTES_WARNING = re.compile(r"(\d+) extraneous bytes before marker")
_DAMAGE_WARNING = re.compile(r"corrupt|premature|inconsistent progression", re.IGNORECASE)
_PROBE_BYTES = bytes(range(0x55, 0x95))


@dataclass(frozen=True)
class _Structure:
    component_count: int
    scans: list[slice]
    """The byte range of each scan's entropy-coded data."""
    has_header_padding: bool

    @property
    def is_cmyk(self) -> bool:
        """Each library converts CMYK differently. Image ids depend on the pixels, so OpenCV's conversion is used."""
        return self.component_count == 4


def decode_jpeg(data: bytes, name: str) -> Image:
    """Return the uint8 pixels, (height, width) gray or (height, width, 3) BGR, without the EXIF orientation.

    They equal those of `cv2.imdecode`. Missing Huffman tables, padding and bytes after the image are accepted.
    Raises UserError, with `name` in the message, if image data is missing or corrupt.
    """
    try:
        structure = _parse_structure(data)
        try:
            return _decode_strictly(data, structure)
        except ValueError as warning:
            if _indicates_damage(str(warning), data, structure):
                raise
        return _decode_and_probe(data, structure)
    except (ValueError, OSError) as error:
        raise UserError(
            f"{name} is truncated or damaged ({error}). Copy or save it again.", ReasonCode.IMAGE_DAMAGED
        ) from None


def _parse_structure(data: bytes) -> _Structure:
    """Locate the scans. Raise ValueError unless they cover every coefficient and are followed by an end marker."""
    component_ids, is_progressive, has_header_padding = b"", False, False
    complete_coefficients: defaultdict[int, set[int]] = defaultdict(set)
    scans: list[slice] = []
    offset, in_scan = len(START_OF_IMAGE), False
    while match := _SEGMENT_MARKER.search(data, offset):
        marker = match[0][1]
        if in_scan:
            scans.append(slice(offset, match.start()))
        elif data[offset : match.start()].strip(b"\xff"):
            has_header_padding = True
        if marker == _END_OF_IMAGE:
            # libjpeg gives no warning for a progressive image that ends between two scans.
            if not scans or any(len(complete_coefficients[id]) < _COEFFICIENT_COUNT for id in component_ids):
                raise ValueError("a JPEG scan is missing")
            return _Structure(len(component_ids), scans, has_header_padding)
        offset = match.end() + int.from_bytes(data[match.end() : match.end() + 2], "big")
        payload, in_scan = data[match.end() + 2 : offset], marker == _START_OF_SCAN
        if marker in _SEQUENTIAL_FRAMES + _PROGRESSIVE_FRAMES:
            component_ids, is_progressive = payload[6::3], marker in _PROGRESSIVE_FRAMES
            if int.from_bytes(payload[1:3], "big") * int.from_bytes(payload[3:5], "big") > MAX_PIXELS:
                raise ValueError(f"the JPEG header specifies over {MAX_PIXELS // 10**6} megapixels")
        elif in_scan and len(payload) > 3:
            first, last, bit_positions = payload[-3:] if is_progressive else (0, _COEFFICIENT_COUNT - 1, 0)
            if bit_positions & 0x0F == 0:  # the scan includes the least significant bit
                for component_id in payload[1:-3:2]:
                    complete_coefficients[component_id].update(range(first, last + 1))
    raise ValueError("the JPEG end marker is missing")


def _decode_strictly(data: bytes, structure: _Structure) -> Image:
    """Raise ValueError on libjpeg's first warning."""
    is_gray = structure.component_count == 1
    pixels = simplejpeg.decode_jpeg(data, "GRAY" if is_gray else "BGR", strict=True)
    if structure.is_cmyk:
        return _decode_with_opencv(data)
    return pixels[:, :, 0] if is_gray else pixels


def _decode_leniently(data: bytes, structure: _Structure) -> Image:
    """simplejpeg rejects unusual headers even when it is not strict, and OpenCV prints every warning to stderr."""
    if structure.is_cmyk:
        return _decode_with_opencv(data)
    pixels = np.array(PIL.Image.open(io.BytesIO(data), formats=["JPEG"]))
    return pixels if pixels.ndim == 2 else np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), np.uint8)


def _decode_with_opencv(data: bytes) -> Image:
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_ANYCOLOR | cv2.IMREAD_IGNORE_ORIENTATION)
    if pixels is None:
        raise ValueError("the JPEG header is invalid")
    return np.asarray(pixels, np.uint8)


def _indicates_damage(warning: str, data: bytes, structure: _Structure) -> bool:
    if not (match := _UNUSED_BYTES_WARNING.search(warning)):
        return bool(_DAMAGE_WARNING.search(warning))
    last_scan = data[structure.scans[-1]]
    zero_count = len(last_scan) - len(last_scan.rstrip(b"\0"))
    return int(match[1]) - zero_count > MAX_PADDING_BYTES and not structure.has_header_padding


def _decode_and_probe(data: bytes, structure: _Structure) -> Image:
    """Decode without regard to warnings, and raise ValueError if the decoder reads past the end of a data segment.

    In a copy, every entropy-coded segment is extended with `_PROBE_BYTES`. Only incomplete data decodes differently.
    """
    chunks, offset = [], 0
    for scan in structure.scans:
        scan_data = data[scan].rstrip(b"\xff")
        restart_numbers = [marker[1] - _FIRST_RESTART for marker in _RESTART_MARKER.findall(scan_data)]
        if any(number != index % 8 for index, number in enumerate(restart_numbers)):
            raise ValueError("a JPEG restart interval is missing")
        # Zero bytes are valid Huffman codes, so a zero-filled tail would pass as image data.
        scan_data = scan_data[: len(scan_data.rstrip(b"\0")) + _MAX_TRAILING_ZERO_BYTES]
        extended_data = _RESTART_MARKER.sub(lambda marker: _PROBE_BYTES + marker[0], scan_data) + _PROBE_BYTES
        next_restart = bytes([0xFF, _FIRST_RESTART + len(restart_numbers) % 8])
        chunks += [data[offset : scan.start], extended_data, next_restart, _PROBE_BYTES]
        offset = scan.stop
    pixels = _decode_leniently(data, structure)
    if not np.array_equal(pixels, _decode_leniently(b"".join([*chunks, data[offset:]]), structure)):
        raise ValueError("a JPEG data segment ends early")
    return pixels
