"""The interface that camera drivers implement.

A driver raises `CameraDisconnectedError` for a fault that may end by itself, and `UserError` for a misconfiguration.
After either, the capture process closes the driver and opens a new one.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from ...config.camera import CameraSettings
from ...core.types import Image
from ..address import SourceKind
from ..interface import CameraControls

GRAB_TIMEOUT_S = 0.2


class CameraDisconnectedError(Exception):
    """The message completes the sentence "Camera NAME ...", and must not contain the address."""


@dataclass(frozen=True)
class HardwareTrigger:
    input: str
    """The camera's TriggerSource."""
    delay_ms: float


@dataclass(frozen=True)
class DriverConfig:
    kind: SourceKind
    """Determined once at startup, because a link to a device disappears while the camera is unplugged."""
    settings: CameraSettings
    trigger: HardwareTrigger | None
    controls: CameraControls


@dataclass(frozen=True)
class RawFrame:
    image: Image | None
    """Shape (height, width) or (height, width, 3) in BGR order; uint8, or unscaled uint16. None if damaged."""
    timestamp_s: float | None = None
    """On the camera's own clock."""
    counter: int | None = None
    bit_depth: int | None = None
    is_inter_frame_coded: bool = False
    """Whether it was decoded from a codec such as H.264, in which a static scene repeats its pixels exactly."""


class CameraDriver(ABC):
    """The constructor takes a `DriverConfig`. `set_controls` is called once before the first `grab_frame`."""

    @abstractmethod
    def grab_frame(self) -> RawFrame | None:
        """Return the next frame, or None if there was none within about `GRAB_TIMEOUT_S`."""

    @abstractmethod
    def close(self) -> None:
        """Release the camera, and restore the settings that `set_controls` changed."""

    def set_controls(self, controls: CameraControls) -> None:  # noqa: B027 (optional: a stream has no controls)
        """Apply `controls`, and restore the camera's own value for each that is None."""

    def requires_reopen(self, controls: CameraControls) -> bool:
        """Return whether `controls` can only be applied by opening a new driver."""
        return False
