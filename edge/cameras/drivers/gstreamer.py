"""The driver for GStreamer pipelines. It calls the system library, because OpenCV from PyPI has no GStreamer."""

import re
from collections.abc import Iterator
from ctypes import CFUNCTYPE, POINTER, Structure, byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_ulong, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.errors import UserError
from ..video_reader import decode_jpeg_frame
from .interface import GRAB_TIMEOUT_S, CameraDisconnectedError, CameraDriver, DriverConfig, RawFrame
from .native import GError, load_library
from .pixel_format import BGR8

# The values of the GST_* constants with these names.
_STATE_NULL, _STATE_PLAYING, _STATE_CHANGE_FAILURE = 1, 4, 0
_MESSAGE_ERROR = 2
_PARSE_FLAG_FATAL_ERRORS = 1
_ITERATOR_DONE, _ITERATOR_OK = 0, 1
_PAD_PROBE_TYPE_BUFFER, _PAD_PROBE_DROP, _PAD_PROBE_OK = 16, 0, 1
_BUFFER_FLAG_CORRUPTED = 256
_CLOCK_TIME_NONE = 2**64 - 1

_SINK = "videoconvert ! video/x-raw,format=BGR ! appsink name=siamese_edge max-buffers=4 processing-deadline=0"
_INTER_FRAME_MEDIA_TYPE = re.compile(rb"video/(mpeg|x-(h26\d|vp\d|av1|theora))")
_ProbeCallback = CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p)


class _GstBuffer(Structure):
    """The start of GstBuffer on a 64-bit system. The library has no accessor function for `pts`."""

    _fields_ = (("header", c_uint64 * 9), ("pts", c_uint64))


_SIGNATURES = {
    "g_value_get_object": (c_void_p, c_void_p),
    "g_value_unset": (None, c_void_p),
    "gst_app_sink_is_eos": (c_int, c_void_p),
    "gst_app_sink_try_pull_sample": (c_void_p, c_void_p, c_uint64),
    "gst_bin_get_by_name": (c_void_p, c_void_p, c_char_p),
    "gst_bin_iterate_recurse": (c_void_p, c_void_p),
    "gst_buffer_extract": (c_size_t, c_void_p, c_size_t, c_void_p, c_size_t),
    "gst_buffer_get_size": (c_size_t, c_void_p),
    "gst_buffer_has_flags": (c_int, c_void_p, c_int),
    "gst_bus_pop_filtered": (c_void_p, c_void_p, c_int),
    "gst_caps_get_structure": (c_void_p, c_void_p, c_uint),
    "gst_element_get_bus": (c_void_p, c_void_p),
    "gst_element_get_metadata": (c_char_p, c_void_p, c_char_p),
    "gst_element_get_static_pad": (c_void_p, c_void_p, c_char_p),
    "gst_element_set_state": (c_int, c_void_p, c_int),
    "gst_init": (None, c_void_p, c_void_p),
    "gst_iterator_free": (None, c_void_p),
    "gst_iterator_next": (c_int, c_void_p, c_void_p),
    "gst_iterator_resync": (None, c_void_p),
    "gst_mini_object_unref": (None, c_void_p),
    "gst_object_unref": (None, c_void_p),
    "gst_pad_add_probe": (c_ulong, c_void_p, c_int, _ProbeCallback, c_void_p, c_void_p),
    "gst_pad_get_current_caps": (c_void_p, c_void_p),
    "gst_pad_probe_info_get_buffer": (c_void_p, c_void_p),
    "gst_parse_launch_full": (c_void_p, c_char_p, c_void_p, c_int, c_void_p),
    "gst_sample_get_buffer": (POINTER(_GstBuffer), c_void_p),
    "gst_sample_get_caps": (c_void_p, c_void_p),
    "gst_structure_get_int": (c_int, c_void_p, c_char_p, c_void_p),
    "gst_structure_get_name": (c_char_p, c_void_p),
}


class GStreamerDriver(CameraDriver):
    def __init__(self, config: DriverConfig) -> None:
        self._gst = gst = load_library("libgstapp-1.0.so.0", "gstreamer1.0-plugins-good", _SIGNATURES)
        self._has_inspected_decoders = self._is_inter_frame_coded = self._has_dropped_jpeg = False
        self._jpeg_probe = _ProbeCallback(self._drop_damaged_jpeg)  # must outlive the pipeline
        gst.gst_init(None, None)
        # A pipeline written for OpenCV ends in its own appsink.
        description = re.sub(r"!\s*appsink\b[^!]*$", "", config.settings.source)
        error = POINTER(GError)()
        self._pipeline = gst.gst_parse_launch_full(
            f"{description} ! {_SINK}".encode(), None, _PARSE_FLAG_FATAL_ERRORS, byref(error)
        )
        if not self._pipeline:
            # The message may quote the value of a property, which may be a password.
            cause = re.sub(r' to ".*', "", str(error.contents))
            raise UserError(f"GStreamer cannot build the camera's pipeline: {cause}. Test it with gst-launch-1.0.")
        self._sink = gst.gst_bin_get_by_name(self._pipeline, b"siamese_edge")
        self._bus = gst.gst_element_get_bus(self._pipeline)
        if gst.gst_element_set_state(self._pipeline, _STATE_PLAYING) == _STATE_CHANGE_FAILURE:
            self.close()
            raise CameraDisconnectedError("does not start. Check the camera, and test the pipeline with gst-launch-1.0")

    def grab_frame(self) -> RawFrame | None:
        gst = self._gst
        # This also discards all other messages, which would otherwise accumulate.
        if error_message := gst.gst_bus_pop_filtered(self._bus, _MESSAGE_ERROR):
            gst.gst_mini_object_unref(error_message)
            raise CameraDisconnectedError("failed. Check the camera, and test the pipeline with gst-launch-1.0")
        self._has_dropped_jpeg = False
        sample = gst.gst_app_sink_try_pull_sample(self._sink, round(GRAB_TIMEOUT_S * 1e9))
        if not sample:
            if gst.gst_app_sink_is_eos(self._sink):
                raise CameraDisconnectedError("ended its stream. Check its power and cable")
            return RawFrame(None) if self._has_dropped_jpeg else None
        try:
            if not self._has_inspected_decoders:
                self._inspect_decoders()
            return self._convert_sample(sample)
        finally:
            gst.gst_mini_object_unref(sample)

    def close(self) -> None:
        self._gst.gst_element_set_state(self._pipeline, _STATE_NULL)
        for instance in (self._bus, self._sink, self._pipeline):
            self._gst.gst_object_unref(instance)

    def _inspect_decoders(self) -> None:
        """Detect inter-frame codecs, and validate the input of each JPEG decoder, which would conceal damage.

        It runs at the first frame, because decodebin creates its decoders only when data arrives. The few frames that
        were decoded before are discarded while the frame clock synchronizes.
        """
        gst, self._has_inspected_decoders = self._gst, True
        for element in self._iterate_elements():
            element_class = gst.gst_element_get_metadata(element, b"klass") or b""
            is_decoder = b"Decoder" in element_class and b"Bin" not in element_class
            if not is_decoder or not (pad := gst.gst_element_get_static_pad(element, b"sink")):
                continue
            if caps := gst.gst_pad_get_current_caps(pad):
                media_type = gst.gst_structure_get_name(gst.gst_caps_get_structure(caps, 0))
                self._is_inter_frame_coded |= bool(_INTER_FRAME_MEDIA_TYPE.fullmatch(media_type))
                if media_type == b"image/jpeg":
                    gst.gst_pad_add_probe(pad, _PAD_PROBE_TYPE_BUFFER, self._jpeg_probe, None, None)
                gst.gst_mini_object_unref(caps)
            gst.gst_object_unref(pad)

    def _iterate_elements(self) -> Iterator[int]:
        gst, value = self._gst, (c_uint64 * 3)()  # a zeroed GValue
        iterator = gst.gst_bin_iterate_recurse(self._pipeline)
        while (status := gst.gst_iterator_next(iterator, value)) != _ITERATOR_DONE:
            if status == _ITERATOR_OK:
                yield gst.g_value_get_object(value)
                gst.g_value_unset(value)
            else:
                gst.gst_iterator_resync(iterator)
        gst.gst_iterator_free(iterator)

    def _drop_damaged_jpeg(self, _pad: int, probe_info: int, _user_data: int) -> int:
        """A pad probe, called on GStreamer's streaming thread."""
        data = self._copy_buffer(self._gst.gst_pad_probe_info_get_buffer(probe_info))
        if decode_jpeg_frame(data.tobytes()) is not None:
            return _PAD_PROBE_OK
        self._has_dropped_jpeg = True
        return _PAD_PROBE_DROP

    def _convert_sample(self, sample: int) -> RawFrame:
        gst, width, height = self._gst, c_int(), c_int()
        structure = gst.gst_caps_get_structure(gst.gst_sample_get_caps(sample), 0)
        gst.gst_structure_get_int(structure, b"width", byref(width))
        gst.gst_structure_get_int(structure, b"height", byref(height))
        stride = (width.value * 3 + 3) // 4 * 4  # rows are padded to a multiple of 4 bytes
        buffer = gst.gst_sample_get_buffer(sample)
        image = BGR8.convert_buffer(self._copy_buffer(buffer), width.value, height.value, stride)
        timestamp_s = None if buffer.contents.pts == _CLOCK_TIME_NONE else buffer.contents.pts / 1e9
        return RawFrame(image, timestamp_s, is_inter_frame_coded=self._is_inter_frame_coded)

    def _copy_buffer(self, buffer: Any) -> NDArray[np.uint8]:
        """Return the bytes of a GstBuffer, or an empty array if it is flagged as corrupted."""
        gst = self._gst
        size = 0 if gst.gst_buffer_has_flags(buffer, _BUFFER_FLAG_CORRUPTED) else gst.gst_buffer_get_size(buffer)
        data = np.empty(size, np.uint8)
        gst.gst_buffer_extract(buffer, 0, data.ctypes.data, size)
        return data
