"""Creates the `FrameSource` for a `camera.source` address."""

from ..config.camera import CameraSettings
from ..core.errors import UserError
from .address import get_source_kind, redact_source
from .camera import Camera
from .drivers.interface import DriverConfig, HardwareTrigger
from .interface import CameraControls, FrameSource
from .recordings import Recording


def open_source(
    settings: CameraSettings, trigger: HardwareTrigger | None = None, controls: CameraControls | None = None
) -> FrameSource:
    """Raise `UserError` for a misconfiguration. An unreachable network camera yields `Outage` events instead."""
    kind = get_source_kind(settings.source)
    if kind in ("files", "video"):
        return Recording(settings)
    if trigger and kind != "genicam":
        raise UserError(
            f"Camera {redact_source(settings.source)} has no frame counter, so a lost frame would go undetected. "
            "Use a GenICam camera with trigger.mode=hardware, or choose another mode."
        )
    return Camera(DriverConfig(kind, settings, trigger, controls or CameraControls()))
