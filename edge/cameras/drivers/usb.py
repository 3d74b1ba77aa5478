"""The driver for USB and other Video4Linux cameras."""

import math
from contextlib import suppress
from typing import NamedTuple

from ...config.camera import CameraSettings
from ...core.errors import UserError
from ...core.reason_codes import ReasonCode
from ...core.types import Image, Size
from ..interface import CameraControls
from ..video_reader import decode_jpeg_frame
from . import pixel_format, v4l2
from .interface import GRAB_TIMEOUT_S, CameraDisconnectedError, CameraDriver, DriverConfig, RawFrame

_DEFAULT_FPS = 30
_MIN_DEFAULT_FPS = 15
"""The default size must reach this rate, so that three frame periods fit in the default frame tolerance."""
_EXPOSURE_UNIT_US = 100
_JPEG_FOURCCS = ("MJPG", "JPEG")
_PIXEL_FORMATS = {
    "BGR3": pixel_format.BGR8,
    "RGB3": pixel_format.RGB8,
    "YUYV": pixel_format.YUYV,
    "UYVY": pixel_format.UYVY,
    "NV12": pixel_format.NV12,
    "NV21": pixel_format.NV21,
    "YU12": pixel_format.I420,
    "YV12": pixel_format.YV12,
    "XR24": pixel_format.BGRX8,
    "AR24": pixel_format.BGRX8,
    "BA81": pixel_format.BAYER_BG8,
    "GBRG": pixel_format.BAYER_GB8,
    "GRBG": pixel_format.BAYER_GR8,
    "RGGB": pixel_format.BAYER_RG8,
    "GREY": pixel_format.MONO8,
    "Y16 ": pixel_format.MONO16,
    "Y12 ": pixel_format.MONO12,
    "Y10 ": pixel_format.MONO10,
}
"""By FOURCC, in order of preference."""


class _CaptureMode(NamedTuple):
    fourcc: str
    size: Size
    max_fps: float


class UsbDriver(CameraDriver):
    def __init__(self, config: DriverConfig) -> None:
        self._settings, path = config.settings, config.settings.source
        self._original_controls: dict[int, int] = {}
        try:
            self._device = v4l2.V4l2Device(path)
        except PermissionError:
            raise UserError(f"This user may not open {path}. Add it to the group 'video' and log in again.") from None
        except OSError:
            raise UserError(
                f"There is no camera at {path}. Plug it in, or choose another with --camera.",
                reason_code=ReasonCode.CAMERA_DISCONNECTED,
            ) from None
        try:
            self._start_streaming(config.controls)
        except BaseException:
            self.close()
            raise

    def grab_frame(self) -> RawFrame | None:
        if not self._device.wait_for_buffer(GRAB_TIMEOUT_S):
            return None
        try:
            with self._device.dequeue_buffer() as buffer:
                image = None if buffer.has_error else self._decode_buffer(buffer)
        except BlockingIOError:
            return None
        except OSError as error:
            raise CameraDisconnectedError(
                f"sends no frames ({error.strerror}). Check its cable, and that no other program uses it"
            ) from None
        bit_depth = self._pixel_format.bit_depth if self._pixel_format else 8
        return RawFrame(image, buffer.timestamp_s or None, bit_depth=bit_depth)

    def set_controls(self, controls: CameraControls) -> None:
        self._restore_controls()
        if controls.exposure_us is not None:
            self._set_with_undo(v4l2.CID_EXPOSURE_AUTO, v4l2.EXPOSURE_MANUAL)
            self._require_control("exposure_us", v4l2.CID_EXPOSURE_ABSOLUTE, controls.exposure_us, _EXPOSURE_UNIT_US)
        if controls.gain is not None:
            self._require_control("gain", v4l2.CID_GAIN, controls.gain)
        if controls.focus is not None:
            self._set_with_undo(v4l2.CID_FOCUS_AUTO, 0)
            self._require_control("focus", v4l2.CID_FOCUS_ABSOLUTE, controls.focus)

    def requires_reopen(self, controls: CameraControls) -> bool:
        return _select_mode(self._modes, self._settings, controls.frame_size) != self._mode

    def close(self) -> None:
        self._restore_controls()
        self._device.close()

    def _start_streaming(self, controls: CameraControls) -> None:
        settings, device = self._settings, self._device
        try:
            self._modes = self._list_modes(controls.frame_size)
            self._mode = _select_mode(self._modes, settings, controls.frame_size)
            self._format = device.set_format(self._mode.fourcc, self._mode.size)
            # The kernel substitutes the nearest size that it supports and reports success.
            if self._format.fourcc != self._mode.fourcc or not _matches_size(self._format.size, settings):
                raise _create_size_error(settings, [self._format.size])
            self._pixel_format = _PIXEL_FORMATS.get(self._format.fourcc)
            device.set_fps(settings.fps or _DEFAULT_FPS)
            device.start_streaming()
        except OSError as error:
            raise UserError(
                f"{settings.source} is in use or is no camera ({error.strerror}). "
                "Close the other program, or choose another --camera."
            ) from None

    def _list_modes(self, recipe_size: Size | None) -> list[_CaptureMode]:
        settings, device = self._settings, self._device
        current_format = device.get_format()
        default_size = recipe_size or current_format.size
        # A device without a list of discrete sizes is asked for the size that is needed.
        requested_size = Size(settings.width or default_size.width, settings.height or default_size.height)
        offered_fourccs = {current_format.fourcc, *device.list_fourccs()}
        modes = [
            _CaptureMode(fourcc, size, device.get_max_fps(fourcc, size))
            for fourcc in (*_PIXEL_FORMATS, *_JPEG_FOURCCS)
            if fourcc in offered_fourccs
            for size in device.list_frame_sizes(fourcc) or [requested_size]
        ]
        if not modes:
            raise UserError(
                f"{settings.source} has no supported pixel format (it offers {', '.join(sorted(offered_fourccs))}). "
                "Use a GStreamer pipeline that starts with v4l2src."
            )
        return modes

    def _decode_buffer(self, buffer: v4l2.CapturedBuffer) -> Image | None:
        if self._pixel_format is None:
            return decode_jpeg_frame(buffer.data.tobytes())
        return self._pixel_format.convert_buffer(buffer.data, *self._format.size, self._format.stride)

    def _set_with_undo(self, control_id: int, value: int) -> int | None:
        """Return the value that the control has afterward, or None if the camera lacks or rejects it."""
        try:
            self._original_controls.setdefault(control_id, self._device.get_control(control_id))
            self._device.set_control(control_id, value)
            return self._device.get_control(control_id)
        except OSError:
            return None

    def _require_control(self, name: str, control_id: int, value: float, unit: int = 1) -> None:
        # The kernel clamps a value that is out of range and reports success.
        actual_value = self._set_with_undo(control_id, round(value / unit))
        if actual_value is None or not math.isclose(actual_value, value / unit, rel_tol=0.1, abs_tol=1):
            raise UserError(
                f"The camera refuses the recipe's {name}={value:g}. `v4l2-ctl --list-ctrls` shows the valid range."
            )

    def _restore_controls(self) -> None:
        while self._original_controls:
            with suppress(OSError):
                self._device.set_control(*self._original_controls.popitem())


def _select_mode(modes: list[_CaptureMode], settings: CameraSettings, recipe_size: Size | None) -> _CaptureMode:
    """Choose the configured size, else that of the recipe, else the largest that is fast enough; then its format."""
    candidates = [mode for mode in modes if _matches_size(mode.size, settings)]
    if not candidates:
        raise _create_size_error(settings, [mode.size for mode in modes])
    candidates = [mode for mode in candidates if mode.size == recipe_size] or candidates
    min_fps, target_fps = settings.fps or _MIN_DEFAULT_FPS, settings.fps or _DEFAULT_FPS
    size = max(candidates, key=lambda mode: (min(mode.max_fps, min_fps), mode.size.width * mode.size.height)).size
    # An explicit size or rate selects JPEG, which lets several cameras share one USB 2 bus.
    prefers_jpeg = bool(settings.width or settings.fps)
    return max(
        (mode for mode in candidates if mode.size == size),
        key=lambda mode: (min(mode.max_fps, target_fps), (mode.fourcc in _JPEG_FOURCCS) == prefers_jpeg),
    )


def _matches_size(size: Size, settings: CameraSettings) -> bool:
    return settings.width in (None, size.width) and settings.height in (None, size.height)


def _create_size_error(settings: CameraSettings, offered_sizes: list[Size]) -> UserError:
    return UserError(
        f"{settings.source} does not support {settings.width or 'any'} x {settings.height or 'any'}. Set camera.width "
        f"and camera.height to one of: {', '.join(map(str, sorted(set(offered_sizes))))}."
    )
