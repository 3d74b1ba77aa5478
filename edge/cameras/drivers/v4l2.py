"""Bindings for the Video4Linux capture API (linux/videodev2.h) on 64-bit Linux. Every method may raise `OSError`.

OpenCV's back end is not used, because it hides a buffer's error flag and length. It returns an incomplete frame with
the remainder of an earlier one.
"""

import errno
import fcntl
import math
import mmap
import os
import select
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ctypes import Structure, c_char, c_int32, c_int64, c_uint32, c_uint64, sizeof
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from ...core.types import Size

CID_GAIN = 0x00980913
CID_EXPOSURE_AUTO, CID_EXPOSURE_ABSOLUTE = 0x009A0901, 0x009A0902
CID_FOCUS_ABSOLUTE, CID_FOCUS_AUTO = 0x009A090A, 0x009A090C
EXPOSURE_MANUAL = 1

_BUFFER_COUNT = 4
_MAX_ENUMERATION_LENGTH = 256
_BUF_TYPE_VIDEO_CAPTURE = _MEMORY_MMAP = _FRMSIZE_TYPE_DISCRETE = 1
_BUF_FLAG_ERROR = 0x40
# The sequence numbers of the VIDIOC_* requests.
_ENUM_FMT, _G_FMT, _S_FMT, _REQBUFS, _QUERYBUF, _QBUF, _DQBUF, _STREAMON = 2, 4, 5, 8, 9, 15, 17, 18
_S_PARM, _G_CTRL, _S_CTRL, _ENUM_FRAMESIZES, _ENUM_FRAMEINTERVALS = 22, 27, 28, 74, 75

_Argument = TypeVar("_Argument", bound=Structure | c_int32)


def _declare_uint32(names: str) -> list[tuple[str, Any]]:
    return [(name, c_uint32) for name in names.split()]


class _FormatDescription(Structure):
    _fields_ = (
        *_declare_uint32("index type flags"),
        ("description", c_char * 32),
        ("pixelformat", c_uint32),
        ("unused", c_uint32 * 4),
    )


class _FrameSize(Structure):
    _fields_ = (*_declare_uint32("index pixelformat type width height"), ("unused", c_uint32 * 6))


class _FrameInterval(Structure):
    _fields_ = (*_declare_uint32("index pixelformat width height type numerator denominator"), ("unused", c_uint32 * 6))


class _Format(Structure):
    _fields_ = (*_declare_uint32("type padding width height pixelformat field bytesperline"), ("unused", c_uint32 * 45))


class _StreamParameters(Structure):
    _fields_ = (*_declare_uint32("type capability capturemode numerator denominator"), ("unused", c_uint32 * 46))


class _RequestBuffers(Structure):
    _fields_ = (*_declare_uint32("count type memory"), ("unused", c_uint32 * 2))


class _Buffer(Structure):
    _fields_ = (
        *_declare_uint32("index type bytesused flags field"),
        ("seconds", c_int64),
        ("microseconds", c_int64),
        ("timecode", c_uint64 * 2),
        *_declare_uint32("sequence memory offset padding length"),
        ("unused", c_uint32 * 2),
    )


class _Control(Structure):
    _fields_ = (("id", c_uint32), ("value", c_int32))


class ImageFormat(NamedTuple):
    fourcc: str
    size: Size
    stride: int
    """The number of bytes from one row to the next."""


class CapturedBuffer(NamedTuple):
    data: NDArray[np.uint8]
    """The bytes that the kernel wrote for this frame. It is a view of memory that the kernel will reuse."""
    has_error: bool
    timestamp_s: float


class V4l2Device:
    def __init__(self, path: str) -> None:
        self._descriptor = os.open(path, os.O_RDWR | os.O_NONBLOCK)
        self._buffers: list[mmap.mmap] = []

    def close(self) -> None:
        """Streaming stops once the buffers are unmapped, which happens when their last reference is dropped."""
        self._buffers.clear()
        os.close(self._descriptor)

    def list_fourccs(self) -> list[str]:
        entries = self._enumerate(_ENUM_FMT, _FormatDescription, type=_BUF_TYPE_VIDEO_CAPTURE)
        return [_decode_fourcc(entry.pixelformat) for entry in entries]

    def list_frame_sizes(self, fourcc: str) -> list[Size]:
        """Return the discrete sizes. The list is empty for a device with a continuous range."""
        entries = self._enumerate(_ENUM_FRAMESIZES, _FrameSize, pixelformat=_encode_fourcc(fourcc))
        return [Size(entry.width, entry.height) for entry in entries if entry.type == _FRMSIZE_TYPE_DISCRETE]

    def get_max_fps(self, fourcc: str, size: Size) -> float:
        """Return infinity if the device does not list its frame intervals."""
        code = _encode_fourcc(fourcc)
        entries = self._enumerate(_ENUM_FRAMEINTERVALS, _FrameInterval, pixelformat=code, **size._asdict())
        return max((entry.denominator / entry.numerator for entry in entries if entry.numerator), default=math.inf)

    def get_format(self) -> ImageFormat:
        return _convert_format(self._call_ioctl(_G_FMT, _Format(type=_BUF_TYPE_VIDEO_CAPTURE)))

    def set_format(self, fourcc: str, size: Size) -> ImageFormat:
        """Return the format that the device chose, which is the nearest one that it supports."""
        request = _Format(type=_BUF_TYPE_VIDEO_CAPTURE, pixelformat=_encode_fourcc(fourcc), **size._asdict())
        return _convert_format(self._call_ioctl(_S_FMT, request))

    def set_fps(self, fps: float) -> None:
        """Request the nearest supported rate. A device with a fixed rate keeps it."""
        parameters = _StreamParameters(type=_BUF_TYPE_VIDEO_CAPTURE, numerator=1000, denominator=round(fps * 1000))
        with suppress(OSError):
            self._call_ioctl(_S_PARM, parameters)

    def get_control(self, control_id: int) -> int:
        return self._call_ioctl(_G_CTRL, _Control(control_id)).value

    def set_control(self, control_id: int, value: int) -> None:
        self._call_ioctl(_S_CTRL, _Control(control_id, value))

    def start_streaming(self) -> None:
        request = self._call_ioctl(_REQBUFS, _RequestBuffers(_BUFFER_COUNT, _BUF_TYPE_VIDEO_CAPTURE, _MEMORY_MMAP))
        for index in range(request.count):
            buffer = self._call_ioctl(_QUERYBUF, _Buffer(index, _BUF_TYPE_VIDEO_CAPTURE, memory=_MEMORY_MMAP))
            self._buffers.append(mmap.mmap(self._descriptor, buffer.length, offset=buffer.offset))
            self._call_ioctl(_QBUF, buffer)
        self._call_ioctl(_STREAMON, c_int32(_BUF_TYPE_VIDEO_CAPTURE))

    def wait_for_buffer(self, timeout_s: float) -> bool:
        return bool(select.select([self._descriptor], [], [], timeout_s)[0])

    @contextmanager
    def dequeue_buffer(self) -> Iterator[CapturedBuffer]:
        """Yield the oldest filled buffer, and return it to the kernel afterward."""
        buffer = self._call_ioctl(_DQBUF, _Buffer(type=_BUF_TYPE_VIDEO_CAPTURE, memory=_MEMORY_MMAP))
        data = np.frombuffer(self._buffers[buffer.index], np.uint8)[: buffer.bytesused]
        yield CapturedBuffer(data, bool(buffer.flags & _BUF_FLAG_ERROR), buffer.seconds + buffer.microseconds / 1e6)
        self._call_ioctl(_QBUF, buffer)

    def _enumerate(self, number: int, structure: type[Structure], **fields: int) -> Iterator[Any]:
        for index in range(_MAX_ENUMERATION_LENGTH):
            try:
                yield self._call_ioctl(number, structure(index=index, **fields))
            except OSError as error:
                if error.errno in (errno.EINVAL, errno.ENOTTY):  # past the last entry, or not implemented
                    return
                raise

    def _call_ioctl(self, number: int, argument: _Argument) -> _Argument:
        """Issue _IOWR('V', number, argument), or _IOW for VIDIOC_STREAMON, and return the updated argument."""
        direction = 1 if number == _STREAMON else 3
        fcntl.ioctl(self._descriptor, direction << 30 | sizeof(argument) << 16 | ord("V") << 8 | number, argument)
        return argument


def _convert_format(value: _Format) -> ImageFormat:
    return ImageFormat(_decode_fourcc(value.pixelformat), Size(value.width, value.height), value.bytesperline)


def _encode_fourcc(fourcc: str) -> int:
    return int.from_bytes(fourcc.encode("latin-1"), "little")


def _decode_fourcc(code: int) -> str:
    return code.to_bytes(4, "little").decode("latin-1")
