"""Converts the uncompressed buffers of GenICam, Video4Linux and GStreamer to images."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from ...core.types import Image
from ...utils.images import validate_image


@dataclass(frozen=True)
class PixelFormat:
    channel_count: int = 1
    """The number of values per pixel in the buffer."""
    conversion: int | None = None
    """The `cv2.cvtColor` code that gives BGR. None for gray and BGR buffers."""
    bit_depth: int = 8
    """Above 8, each value is in the low bits of a little-endian uint16."""
    has_chroma_planes: bool = False
    """YUV 4:2:0: the luma plane is followed by half as many rows of chroma."""

    def convert_buffer(self, data: NDArray[np.uint8], width: int, height: int, stride: int = 0) -> Image | None:
        """Return a gray or BGR copy of the 1-D array `data`, with unscaled values, or None if it is too short.

        `stride` is the number of bytes from one row to the next, or 0 for rows without padding.
        """
        dtype = np.dtype(np.uint8 if self.bit_depth == 8 else "<u2")
        row_size = width * self.channel_count * dtype.itemsize
        row_count, stride = height * 3 // 2 if self.has_chroma_planes else height, stride or row_size
        if data.size < row_count * stride:
            return None
        rows = data[: row_count * stride].reshape(row_count, stride)[:, :row_size]
        pixels = rows.view(dtype).reshape(row_count, width, self.channel_count)
        converted = pixels.copy() if self.conversion is None else cv2.cvtColor(pixels, self.conversion)
        return validate_image(converted, "The camera's frame")


MONO8, MONO10, MONO12, MONO14, MONO16 = (PixelFormat(bit_depth=bit_depth) for bit_depth in (8, 10, 12, 14, 16))
BGR8 = PixelFormat(3)
BGRX8 = PixelFormat(4, cv2.COLOR_BGRA2BGR)
RGB8 = PixelFormat(3, cv2.COLOR_RGB2BGR)
YUYV = PixelFormat(2, cv2.COLOR_YUV2BGR_YUYV)
UYVY = PixelFormat(2, cv2.COLOR_YUV2BGR_UYVY)
NV12 = PixelFormat(1, cv2.COLOR_YUV2BGR_NV12, has_chroma_planes=True)
NV21 = PixelFormat(1, cv2.COLOR_YUV2BGR_NV21, has_chroma_planes=True)
I420 = PixelFormat(1, cv2.COLOR_YUV2BGR_I420, has_chroma_planes=True)
YV12 = PixelFormat(1, cv2.COLOR_YUV2BGR_YV12, has_chroma_planes=True)
# These are named after the first row of the pattern, as in GenICam and Video4Linux. OpenCV uses the second row.
BAYER_GR8 = PixelFormat(1, cv2.COLOR_BayerGB2BGR)
BAYER_RG8 = PixelFormat(1, cv2.COLOR_BayerBG2BGR)
BAYER_GB8 = PixelFormat(1, cv2.COLOR_BayerGR2BGR)
BAYER_BG8 = PixelFormat(1, cv2.COLOR_BayerRG2BGR)
