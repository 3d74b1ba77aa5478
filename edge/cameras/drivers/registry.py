"""Maps each kind of live source to its driver."""

from collections.abc import Callable

from ..address import SourceKind
from .csi import CsiDriver
from .genicam import GenICamDriver
from .gstreamer import GStreamerDriver
from .interface import CameraDriver, DriverConfig
from .stream import StreamDriver
from .usb import UsbDriver

DRIVERS: dict[SourceKind, Callable[[DriverConfig], CameraDriver]] = {
    "csi": CsiDriver,
    "device": UsbDriver,
    "genicam": GenICamDriver,
    "pipeline": GStreamerDriver,
    "stream": StreamDriver,
}


def open_driver(config: DriverConfig) -> CameraDriver:
    return DRIVERS[config.kind](config)
