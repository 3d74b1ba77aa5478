"""ctypes helpers for the GLib-based system libraries, GStreamer and Aravis."""

import ctypes

from ...core.errors import UserError


class GError(ctypes.Structure):
    _fields_ = (("domain", ctypes.c_uint32), ("code", ctypes.c_int), ("message", ctypes.c_char_p))

    def __str__(self) -> str:
        return " ".join(self.message.decode(errors="replace").split()).rstrip(".")


def load_library(file_name: str, apt_package: str, signatures: dict[str, tuple]) -> ctypes.CDLL:
    """Load a shared library. `signatures` maps a function name to (result type, *argument types)."""
    try:
        library = ctypes.CDLL(file_name)
    except OSError:
        raise UserError(f"This camera needs the library {file_name}. Run: sudo apt install {apt_package}") from None
    for name, (result_type, *argument_types) in signatures.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result_type, argument_types
    return library
