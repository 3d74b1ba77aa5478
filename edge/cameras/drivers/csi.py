"""The driver for CSI cameras on a Jetson (`csi:N`): a GStreamer pipeline that starts with nvarguscamerasrc."""

from dataclasses import replace

from ...config.camera import CameraSettings
from ...core.errors import UserError
from ..interface import CameraControls
from .gstreamer import GStreamerDriver
from .interface import DriverConfig

# nvarguscamerasrc does not fail on a value outside these ranges. It leaves the control in automatic mode.
_MIN_EXPOSURE_US, _MAX_EXPOSURE_US = 34, 358_733
_MIN_GAIN, _MAX_GAIN = 1, 16


class CsiDriver(GStreamerDriver):
    def __init__(self, config: DriverConfig) -> None:
        settings = config.settings.model_copy(update={"source": build_csi_pipeline(config.settings, config.controls)})
        super().__init__(replace(config, settings=settings))

    def requires_reopen(self, controls: CameraControls) -> bool:
        """The controls are part of the pipeline description."""
        return True


def build_csi_pipeline(settings: CameraSettings, controls: CameraControls) -> str:
    """Return the pipeline description. Raise `UserError` for a control that the camera would ignore."""
    if controls.focus is not None:
        raise UserError("A CSI camera's focus cannot be set. Remove focus from the recipe, and adjust the lens.")
    fps = round(settings.fps or 30)
    source = f"nvarguscamerasrc sensor-id={settings.source.partition(':')[2] or 0}"
    if controls.exposure_us is not None:
        max_exposure_us = min(_MAX_EXPOSURE_US, 10**6 // fps)  # an exposure cannot exceed the frame period
        if not _MIN_EXPOSURE_US <= controls.exposure_us <= max_exposure_us:
            raise UserError(
                f"The recipe's exposure_us={controls.exposure_us:g} is outside the CSI camera's range of "
                f"{_MIN_EXPOSURE_US} to {max_exposure_us} at {fps} fps. Change it, or camera.fps."
            )
        exposure_ns = round(controls.exposure_us * 1000)
        source += f' exposuretimerange="{exposure_ns} {exposure_ns}"'
    if controls.gain is not None:
        if not _MIN_GAIN <= controls.gain <= _MAX_GAIN:
            raise UserError(
                f"The recipe's gain={controls.gain:g} is outside the CSI camera's range of {_MIN_GAIN} to {_MAX_GAIN}. "
                "Change or remove it."
            )
        source += f' gainrange="{controls.gain:g} {controls.gain:g}" ispdigitalgainrange="1 1"'
    mode = f"width={settings.width or 1920},height={settings.height or 1080},framerate={fps}/1"
    return f"{source} ! video/x-raw(memory:NVMM),{mode} ! nvvidconv ! video/x-raw,format=BGRx"
