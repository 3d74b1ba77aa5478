"""Reads video files and network streams through OpenCV's FFmpeg back end."""

import os

import cv2
import numpy as np

from ..core.errors import UserError
from ..core.types import Image
from ..utils.images import validate_image
from ..utils.jpeg import decode_jpeg

# Lowercase FOURCC codes. Where a container has none, OpenCV may return the first four letters of the codec's name.
_JPEG_CODECS = frozenset({"mjpg", "mjpe", "jpeg"})
_INTER_FRAME_CODECS = frozenset(
    {"h264", "avc1", "avc3", "hevc", "h265", "hvc1", "hev1", "vvc1", "vp80", "vp90", "av01", "h263", "theo"}
    | {"fmp4", "mp4v", "mpeg", "mpg1", "mpg2"}
)
_RAW_PACKET_FORMAT = -1

# FFmpeg's error messages contain the address, password included. OpenCV reads this variable once, at first use.
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")


def decode_jpeg_frame(data: bytes) -> Image | None:
    """Return the uint8 pixels, or None if the data is truncated or corrupt."""
    try:
        return decode_jpeg(data, "The frame")
    except UserError:
        return None


class VideoReader:
    """A `cv2.VideoCapture` that detects damaged Motion JPEG frames.

    FFmpeg fills the missing part of a JPEG with an earlier frame and reports success. JPEG packets are therefore taken
    from it undecoded.
    """

    def __init__(self, address: str, parameters: list[int]) -> None:
        self.capture = cv2.VideoCapture(address, cv2.CAP_FFMPEG, parameters)
        fourcc = int(self.capture.get(cv2.CAP_PROP_FOURCC)) & 0xFFFFFFFF
        codec = fourcc.to_bytes(4, "little").decode("latin-1").lower()
        self.is_inter_frame_coded = codec in _INTER_FRAME_CODECS
        self._is_jpeg = codec in _JPEG_CODECS
        if self._is_jpeg:
            self.capture.set(cv2.CAP_PROP_FORMAT, _RAW_PACKET_FORMAT)

    def retrieve_image(self) -> Image | None:
        """Return the frame of the last `capture.grab()` as uint8 gray or BGR, or None if it is damaged."""
        is_retrieved, data = self.capture.retrieve()
        if not is_retrieved:
            return None
        return decode_jpeg_frame(np.asarray(data).tobytes()) if self._is_jpeg else validate_image(data, "The frame")
