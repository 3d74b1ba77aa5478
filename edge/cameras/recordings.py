"""Video files and image directories as a `FrameSource`. Every frame is delivered, and each is read on demand."""

import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import cv2

from ..config.camera import CameraSettings
from ..core.errors import UserError
from ..core.failure import Failure
from ..core.reason_codes import ReasonCode
from ..utils.images import IMAGE_SUFFIXES, expand_directories, read_image
from .address import get_source_kind, is_existing_path, redact_source
from .interface import BadFrame, CameraControls, Frame
from .video_reader import VideoReader

_DEFAULT_FPS = 15.0
_SUFFIXES_WITH_FRAME_COUNT = (".mp4", ".m4v", ".mov", ".avi")
"""Other containers only have an estimate of their frame count."""

FrameIterator = Iterator[Frame | BadFrame]


class Recording:
    live = False

    def __init__(self, settings: CameraSettings) -> None:
        self.name = redact_source(settings.source)
        self.ended = False
        self._settings = settings
        self._open_frames = _create_frame_opener(settings)
        self._frames = self._open_frames()
        self._next_frame_at = 0.0
        self._closed_event = threading.Event()

    def read(self, timeout_s: float) -> Frame | BadFrame | None:
        wait_s = max(self._next_frame_at - time.monotonic(), 0)
        if self._closed_event.wait(min(wait_s, timeout_s)) or wait_s > timeout_s:
            return None
        if self._settings.fps:
            self._next_frame_at = time.monotonic() + 1 / self._settings.fps
        event = next(self._frames, None)
        if event is None and self._settings.loop:
            try:
                self._frames = self._open_frames()
            except UserError as error:
                self.ended = True
                return BadFrame(self.name, Failure(ReasonCode.RECORDING_ENDED, str(error)))
            event = next(self._frames, None)
        self.ended = event is None
        return event

    def set_controls(self, controls: CameraControls) -> None:
        """A recording has no controls."""

    def close(self) -> None:
        self._closed_event.set()


def _create_frame_opener(settings: CameraSettings) -> Callable[[], FrameIterator]:
    """Return a function that starts the recording from its first frame."""
    source = settings.source
    if get_source_kind(source) == "files":
        if not is_existing_path(source):
            raise UserError(
                f"There is no camera, video or directory {redact_source(source)}. "
                "Specify a camera index, device path, URL, pipeline, video file or directory."
            )
        if Path(source).is_dir() or Path(source).suffix.lower() in IMAGE_SUFFIXES:
            return partial(_read_images, expand_directories([source]), 1 / (settings.fps or _DEFAULT_FPS))
    return partial(_open_video, source)


def _read_images(paths: list[str], period_s: float) -> FrameIterator:
    for path in paths:
        started_at = time.monotonic()
        try:
            yield Frame(read_image(path), path, started_at, period_s)
        except UserError as error:
            yield BadFrame(path, Failure(error.reason_code, str(error)))


def _open_video(source: str) -> FrameIterator:
    """Not a generator itself, so that an unreadable file raises `UserError` here and not at the first frame."""
    name = redact_source(source)
    cv2_logging: Any = getattr(cv2.utils, "logging", cv2)  # OpenCV 4.8 has setLogLevel at the top level
    cv2_logging.setLogLevel(0)
    # FFmpeg would parse the start of a relative path such as 10:30.mp4 as a protocol.
    address = source if get_source_kind(source) == "video" else str(Path(source).absolute())
    reader = VideoReader(address, [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, 10_000])
    if not reader.capture.grab():
        raise UserError(f"{name} is not a video that can be read. Check that it plays, or save it as MP4.")
    fps = reader.capture.get(cv2.CAP_PROP_FPS)
    return _read_video_frames(reader, name, 1 / (fps if 0 < fps <= 1000 else _DEFAULT_FPS))


def _read_video_frames(reader: VideoReader, name: str, period_s: float) -> FrameIterator:
    frame_count, has_frame = 0, True
    while has_frame:
        frame_count += 1
        started_at = time.monotonic()
        if (image := reader.retrieve_image()) is not None:
            yield Frame(image, name, started_at, period_s)
        else:
            message = f"Frame {frame_count} of {name} is damaged. Copy or save the file again."
            yield BadFrame(name, Failure(ReasonCode.FRAME_DAMAGED, message))
        has_frame = reader.capture.grab()
    expected_count = round(reader.capture.get(cv2.CAP_PROP_FRAME_COUNT))
    if name.lower().endswith(_SUFFIXES_WITH_FRAME_COUNT) and frame_count < 0.9 * expected_count:
        message = f"{name} is truncated after {frame_count} of {expected_count} frames. Copy or save it again."
        yield BadFrame(name, Failure(ReasonCode.FRAME_MISSING, message))
