"""ctypes bindings for Aravis, the vendor-neutral library for GigE Vision and USB3 Vision cameras."""

from ctypes import POINTER, byref, c_char_p, c_double, c_int, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any

from .native import GError, load_library

# The values of the ARV_* constants with these names.
BUFFER_STATUS_SUCCESS = 0
GV_STREAM_SOCKET_BUFFER_AUTO = 1
RANGE_CHECK_POLICY_ENABLE = 1
UV_USB_MODE_ASYNC = 1

# The arv_camera_* functions that take a GError** as their last argument, which is omitted here.
_FALLIBLE_CAMERA_FUNCTIONS = {
    "new": (c_void_p, c_char_p),
    "create_stream": (c_void_p, c_void_p, c_void_p, c_void_p),
    "start_acquisition": (None, c_void_p),
    "stop_acquisition": (None, c_void_p),
    "get_payload": (c_uint32, c_void_p),
    "is_feature_available": (c_int, c_void_p, c_char_p),
    "is_enumeration_entry_available": (c_int, c_void_p, c_char_p, c_char_p),
    "get_string": (c_char_p, c_void_p, c_char_p),
    "set_string": (None, c_void_p, c_char_p, c_char_p),
    "get_integer": (c_int64, c_void_p, c_char_p),
    "set_integer": (None, c_void_p, c_char_p, c_int64),
    "set_boolean": (None, c_void_p, c_char_p, c_int),
    "set_float": (None, c_void_p, c_char_p, c_double),
    "set_frame_rate": (None, c_void_p, c_double),
    "clear_triggers": (None, c_void_p),
    "get_exposure_time": (c_double, c_void_p),
    "set_exposure_time": (None, c_void_p, c_double),
    "get_gain": (c_double, c_void_p),
    "set_gain": (None, c_void_p, c_double),
}
_SIGNATURES = {f"arv_camera_{name}": (*types, c_void_p) for name, types in _FALLIBLE_CAMERA_FUNCTIONS.items()} | {
    "arv_camera_set_range_check_policy": (None, c_void_p, c_int),
    "arv_camera_get_device": (c_void_p, c_void_p),
    "arv_camera_is_gv_device": (c_int, c_void_p),
    "arv_camera_is_uv_device": (c_int, c_void_p),
    "arv_camera_uv_set_usb_mode": (None, c_void_p, c_int),
    "arv_gv_device_is_controller": (c_int, c_void_p),
    "arv_stream_push_buffer": (None, c_void_p, c_void_p),
    "arv_stream_timeout_pop_buffer": (c_void_p, c_void_p, c_uint64),
    "arv_buffer_new_allocate": (c_void_p, c_size_t),
    "arv_buffer_get_status": (c_int, c_void_p),
    "arv_buffer_get_frame_id": (c_uint64, c_void_p),
    "arv_buffer_get_timestamp": (c_uint64, c_void_p),
    "arv_buffer_get_data": (c_void_p, c_void_p, c_void_p),
    "arv_buffer_get_image_width": (c_int, c_void_p),
    "arv_buffer_get_image_height": (c_int, c_void_p),
    "arv_buffer_get_image_pixel_format": (c_uint32, c_void_p),
    "g_object_set": (None, c_void_p, c_char_p, c_int, c_void_p),  # variadic: one int property, then NULL
    "g_object_unref": (None, c_void_p),
    "g_error_free": (None, c_void_p),
}


class AravisError(Exception):
    pass


class Aravis:
    def __init__(self) -> None:
        self.library = load_library("libaravis-0.8.so.0", "libaravis-0.8-0", _SIGNATURES)

    def call_camera_function(self, name: str, *arguments: object) -> Any:
        """Call `arv_camera_<name>`, and raise its GError as `AravisError`."""
        error = POINTER(GError)()
        encoded = (argument.encode() if isinstance(argument, str) else argument for argument in arguments)
        result = getattr(self.library, f"arv_camera_{name}")(*encoded, byref(error))
        if error:
            message = str(error.contents)
            self.library.g_error_free(error)
            raise AravisError(message)
        return result
