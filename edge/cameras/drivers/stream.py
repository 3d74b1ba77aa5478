"""The driver for RTSP, Motion JPEG over HTTP and other network streams."""

import os

import cv2

from ..video_reader import VideoReader
from .interface import CameraDisconnectedError, CameraDriver, DriverConfig, RawFrame

# TCP, because the decoder conceals lost UDP packets with earlier frames, which may show another part.
_FFMPEG_OPTIONS = "rtsp_transport;tcp|analyzeduration;200000|fpsprobesize;0"


class StreamDriver(CameraDriver):
    def __init__(self, config: DriverConfig) -> None:
        url = config.settings.source
        os.environ.setdefault("OPENCV_FFMPEG_CAPTURE_OPTIONS", _FFMPEG_OPTIONS)
        # Each additional decoder thread delays the output by one frame.
        self._reader = VideoReader(url, [cv2.CAP_PROP_N_THREADS, 1, cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, 8000])
        if not self._reader.capture.isOpened():
            raise CameraDisconnectedError(
                "does not answer, or refuses the password. Check its address, power and cable"
            )
        # Motion JPEG over HTTP has no timestamps. FFmpeg synthesizes them at 25 fps, whatever the real rate is.
        self._has_timestamps = not url.lower().startswith("http")

    def grab_frame(self) -> RawFrame:
        reader = self._reader
        if not reader.capture.grab():
            raise CameraDisconnectedError("ended its stream. Check its power and cable")
        # OpenCV returns 0 for a frame without a timestamp.
        timestamp_s = reader.capture.get(cv2.CAP_PROP_POS_MSEC) / 1000 if self._has_timestamps else 0
        return RawFrame(reader.retrieve_image(), timestamp_s or None, is_inter_frame_coded=reader.is_inter_frame_coded)

    def close(self) -> None:
        self._reader.capture.release()
