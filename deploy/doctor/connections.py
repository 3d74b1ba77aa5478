"""Checks of a station's camera and broker."""

from filelock import FileLock, Timeout

from ...edge.cameras.probe import probe_camera
from ...edge.core.errors import UserError
from ...edge.core.reason_codes import ReasonCode
from ...edge.core.types import Size
from ...edge.inspection.inspector import Inspector
from ...edge.station.station import Station
from ...edge.transports.mqtt.check import check_broker
from ...edge.transports.registry import select_transports
from .check_result import CheckResult

CAMERA_FORMAT_ERRORS = (ReasonCode.IMAGE_SIZE_MISMATCH, ReasonCode.IMAGE_BIT_DEPTH_MISMATCH)
"""These would fail every part. Other errors, such as an empty or unlit scene, are normal during commissioning."""


def check_camera(station: Station, inspector: Inspector | None) -> CheckResult:
    """Capture one frame and, if there is an `inspector`, inspect it."""
    try:
        FileLock(station.directory / "run.lock").acquire(blocking=False).lock.release()
    except Timeout:
        return CheckResult("camera", "warning", "Not checked: the running station holds it. Stop that to check it.")
    frame = probe_camera(station.settings.camera, station.load_recipe())
    size = Size.of(frame.image)
    message, values = f"{frame.source} gives {size} pixels.", {"width": size.width, "height": size.height}
    if inspector and inspector.is_ready and (result := inspector.inspect(frame.image)).reason:
        status = "failed" if result.reason_code in CAMERA_FORMAT_ERRORS else "warning"
        return CheckResult("camera", status, f"{message} {result.reason}", values)
    return CheckResult("camera", "ok", message, values)


def check_broker_access(station: Station) -> CheckResult:
    """Connect with the station's credentials, and require the broker to deliver the station's status."""
    settings = station.settings
    select_transports(settings)  # raises if an enabled transport lacks a broker
    if not settings.mqtt.broker:
        return CheckResult("broker", "warning", "mqtt.broker is not set, so no result is published over MQTT.")
    try:
        check_broker(settings.mqtt, station.directory, settings.name)
    except UserError as error:
        may_use_systemd_credential = settings.mqtt.username and not settings.mqtt.password_file
        if may_use_systemd_credential and error.reason_code == ReasonCode.BROKER_AUTHENTICATION_FAILED:
            return CheckResult("broker", "warning", f"{error} Only the service itself can read a systemd credential.")
        raise
    return CheckResult("broker", "ok", f"{settings.mqtt.broker} delivers the station's status.")
