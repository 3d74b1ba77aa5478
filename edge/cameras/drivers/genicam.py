"""The driver for GigE Vision and USB3 Vision cameras of any vendor."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np

from ...core.errors import UserError
from ..interface import CameraControls
from . import aravis, pixel_format
from .aravis import Aravis, AravisError
from .interface import GRAB_TIMEOUT_S, CameraDisconnectedError, CameraDriver, DriverConfig, HardwareTrigger, RawFrame

_BUFFER_COUNT = 16
_PIXEL_FORMATS = {
    0x01080001: pixel_format.MONO8,
    0x01100003: pixel_format.MONO10,
    0x01100005: pixel_format.MONO12,
    0x01100025: pixel_format.MONO14,
    0x01100007: pixel_format.MONO16,
    0x01080008: pixel_format.BAYER_GR8,
    0x01080009: pixel_format.BAYER_RG8,
    0x0108000A: pixel_format.BAYER_GB8,
    0x0108000B: pixel_format.BAYER_BG8,
    0x02100032: pixel_format.YUYV,
    0x0210001F: pixel_format.UYVY,
    0x02180014: pixel_format.RGB8,
    0x02180015: pixel_format.BGR8,
}
"""By their code in GenICam's Pixel Format Naming Convention."""


class GenICamDriver(CameraDriver):
    def __init__(self, config: DriverConfig) -> None:
        self._aravis = Aravis()
        self._library = self._aravis.library
        self._undo_stack: list[Callable[[], None]] = []
        self._stream = None
        self._is_hardware_triggered = config.trigger is not None
        try:
            self._camera = self._aravis.call_camera_function("new", config.settings.source.partition(":")[2] or None)
        except AravisError:
            raise CameraDisconnectedError(
                "is not found. Check its power and cable, and for USB3 Vision the udev rule. "
                "`arv-tool-0.8` from aravis-tools-cli lists the cameras"
            ) from None
        try:
            self._configure_acquisition(config)
        except BaseException:
            self.close()
            raise

    def grab_frame(self) -> RawFrame | None:
        with _convert_to_disconnection():
            if self._stream is None:
                self._start_acquisition()
            buffer = self._library.arv_stream_timeout_pop_buffer(self._stream, round(GRAB_TIMEOUT_S * 1e6))
            if not buffer:
                if self._is_hardware_triggered:
                    self._check_trigger_armed()
                return None
        try:
            return self._convert_buffer(buffer)
        finally:
            self._library.arv_stream_push_buffer(self._stream, buffer)

    def set_controls(self, controls: CameraControls) -> None:
        with _convert_to_disconnection():
            self._restore_controls()
        for name, accessor, auto_feature, value in (
            ("exposure_us", "exposure_time", "ExposureAuto", controls.exposure_us),
            ("gain", "gain", "GainAuto", controls.gain),
        ):
            if value is not None:
                with _convert_to_user_error(f"the recipe's {name}={value:g}"):
                    if self._has_feature(auto_feature):
                        self._set_with_undo("string", auto_feature, "Off")
                    self._set_with_undo(accessor, value)
        if controls.focus is not None:
            with _convert_to_user_error(f"the recipe's focus={controls.focus:g}"):
                feature = "FocusStepper" if self._has_feature("FocusStepper") else "FocusPos"
                self._set_with_undo("integer", feature, round(controls.focus))

    def close(self) -> None:
        with suppress(AravisError):
            self._call_camera("stop_acquisition")
            self._restore_controls()
        for instance in (self._stream, self._camera):
            if instance:
                self._library.g_object_unref(instance)

    def _configure_acquisition(self, config: DriverConfig) -> None:
        settings = config.settings
        self._library.arv_camera_set_range_check_policy(self._camera, aravis.RANGE_CHECK_POLICY_ENABLE)
        with suppress(AravisError):  # acquisition is still running if the previous process was killed
            self._call_camera("stop_acquisition")
        with _convert_to_disconnection():
            self._call_camera("set_string", "AcquisitionMode", "Continuous")
            self._call_camera("clear_triggers")
        for feature, value in (("Width", settings.width), ("Height", settings.height)):
            if value is not None:
                with _convert_to_user_error(f"camera.{feature.lower()}={value}"):
                    self._call_camera("set_integer", feature, value)
        if config.trigger:
            self._configure_trigger(config.trigger)
        elif settings.fps:
            with _convert_to_user_error(f"camera.fps={settings.fps:g}"):
                self._call_camera("set_frame_rate", settings.fps)

    def _configure_trigger(self, trigger: HardwareTrigger) -> None:
        """Make each pulse capture exactly one frame. Unlike arv_camera_set_trigger, this keeps a falling edge."""
        with _convert_to_user_error("trigger.mode=hardware"):
            # With a frame rate limit, a camera ignores faster pulses and leaves no gap in its frame counter.
            for feature in ("AcquisitionFrameRateEnable", "AcquisitionFrameRateEnabled"):
                if self._has_feature(feature):
                    self._call_camera("set_boolean", feature, False)
            if self._call_camera("is_enumeration_entry_available", "TriggerSelector", "FrameStart"):
                self._call_camera("set_string", "TriggerSelector", "FrameStart")
            else:  # Hikrobot
                self._call_camera("set_string", "TriggerSelector", "FrameBurstStart")
                if self._has_feature("AcquisitionBurstFrameCount"):
                    self._call_camera("set_integer", "AcquisitionBurstFrameCount", 1)
        with _convert_to_user_error(f"trigger.input={trigger.input}"):
            self._call_camera("set_string", "TriggerSource", trigger.input)
            self._call_camera("set_string", "TriggerMode", "On")
            # AnyEdge, LevelHigh and LevelLow can capture several frames per pulse.
            if self._has_feature("TriggerActivation"):
                activation = self._call_camera("get_string", "TriggerActivation")
                if activation not in (b"RisingEdge", b"FallingEdge"):
                    edge = "FallingEdge" if activation == b"LevelLow" else "RisingEdge"
                    self._call_camera("set_string", "TriggerActivation", edge)
        with _convert_to_user_error(f"trigger.delay_ms={trigger.delay_ms:g}"):
            feature = "TriggerDelayAbs" if self._has_feature("TriggerDelayAbs") else "TriggerDelay"
            if trigger.delay_ms or self._has_feature(feature):
                self._call_camera("set_float", feature, trigger.delay_ms * 1000)

    def _start_acquisition(self) -> None:
        library = self._library
        if library.arv_camera_is_uv_device(self._camera):  # Aravis recommends asynchronous transfers on a Jetson
            library.arv_camera_uv_set_usb_mode(self._camera, aravis.UV_USB_MODE_ASYNC)
        self._stream = self._call_camera("create_stream", None, None)
        if library.arv_camera_is_gv_device(self._camera):  # sizes the receive buffer for a whole frame
            library.g_object_set(self._stream, b"socket-buffer", aravis.GV_STREAM_SOCKET_BUFFER_AUTO, None)
        payload_size = self._call_camera("get_payload")
        for _ in range(_BUFFER_COUNT):
            library.arv_stream_push_buffer(self._stream, library.arv_buffer_new_allocate(payload_size))
        self._call_camera("start_acquisition")

    def _check_trigger_armed(self) -> None:
        """Distinguish a camera that waits for a pulse from one that was disconnected or has restarted."""
        library = self._library
        is_gige = library.arv_camera_is_gv_device(self._camera)
        has_control = not is_gige or library.arv_gv_device_is_controller(library.arv_camera_get_device(self._camera))
        if not has_control or self._call_camera("get_string", "TriggerMode") != b"On":
            raise CameraDisconnectedError(
                "has restarted or was taken over. Check its power, and that no other program uses it"
            )

    def _convert_buffer(self, buffer: int) -> RawFrame:
        library = self._library
        counter = library.arv_buffer_get_frame_id(buffer)
        if library.arv_buffer_get_status(buffer) != aravis.BUFFER_STATUS_SUCCESS:
            return RawFrame(None, counter=counter)
        format_code = library.arv_buffer_get_image_pixel_format(buffer)
        if not (buffer_format := _PIXEL_FORMATS.get(format_code)):
            raise UserError(
                f"The camera's PixelFormat {format_code:#010x} is not supported. Set it to Mono8, RGB8, BGR8, "
                "YUV422_8, an 8-bit Bayer format, or unpacked Mono10, Mono12, Mono14 or Mono16."
            )
        size = ctypes.c_size_t()
        address = library.arv_buffer_get_data(buffer, ctypes.byref(size))
        data = np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_uint8)), (size.value,))
        width, height = library.arv_buffer_get_image_width(buffer), library.arv_buffer_get_image_height(buffer)
        image = buffer_format.convert_buffer(data, width, height)
        return RawFrame(image, library.arv_buffer_get_timestamp(buffer) / 1e9 or None, counter, buffer_format.bit_depth)

    def _call_camera(self, function_name: str, *arguments: object) -> Any:
        return self._aravis.call_camera_function(function_name, self._camera, *arguments)

    def _has_feature(self, feature: str) -> bool:
        return bool(self._call_camera("is_feature_available", feature))

    def _set_with_undo(self, accessor: str, *arguments: object) -> None:
        """Call `arv_camera_set_<accessor>` with ([feature,] value), and record how to restore the previous value."""
        feature = arguments[:-1]
        previous_value = self._call_camera(f"get_{accessor}", *feature)
        self._undo_stack.append(partial(self._call_camera, f"set_{accessor}", *feature, previous_value))
        self._call_camera(f"set_{accessor}", *arguments)

    def _restore_controls(self) -> None:
        while self._undo_stack:
            self._undo_stack.pop()()


@contextmanager
def _convert_to_disconnection() -> Iterator[None]:
    try:
        yield
    except AravisError as error:
        raise CameraDisconnectedError(
            f"failed a command ({error}). Check its cable, and that no other program uses it"
        ) from None


@contextmanager
def _convert_to_user_error(setting: str) -> Iterator[None]:
    try:
        yield
    except AravisError as error:
        raise UserError(f"The camera refuses {setting} ({error}). Change or remove that setting.") from None
