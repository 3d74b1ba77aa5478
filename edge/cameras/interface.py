"""The `FrameSource` interface and its events. Fields named `*_at` are seconds on `time.monotonic()`."""

from dataclasses import dataclass, field
from typing import Protocol

from ..core.failure import Failure
from ..core.recipe import Recipe
from ..core.types import Image, Size


@dataclass(frozen=True)
class Frame:
    image: Image = field(repr=False, compare=False)
    """Shape (height, width) or (height, width, 3) in BGR order; uint8, or unscaled uint16."""
    source: str
    """The file's path as given, or the camera's address without credentials."""
    captured_at: float
    """A lower bound on the start of the exposure."""
    period_s: float
    """The median interval between frames. 0 with a hardware trigger."""
    counter: int | None = None
    """The camera's frame counter, if it has one."""
    bit_depth: int | None = None
    """The significant bits per value, if the camera's pixel format states them."""


@dataclass(frozen=True)
class BadFrame:
    """One unusable frame from a source that otherwise works, such as a truncated JPEG."""

    source: str
    failure: Failure
    counter: int | None = None


@dataclass(frozen=True)
class Outage:
    """The camera is disconnected or frozen. The next `Frame` ends the outage."""

    source: str
    failure: Failure


CaptureEvent = Frame | BadFrame | Outage


@dataclass(frozen=True)
class CameraControls:
    """The camera settings that depend on the recipe. None keeps the camera's own setting."""

    exposure_us: float | None = None
    gain: float | None = None
    focus: float | None = None
    frame_size: Size | None = None
    """The size of the good exemplars. A USB camera uses it unless station.yaml sets a size."""

    @classmethod
    def from_recipe(cls, recipe: Recipe | None) -> "CameraControls":
        if recipe is None:
            return cls()
        settings, reference = recipe.settings, recipe.reference
        return cls(settings.exposure_us, settings.gain, settings.focus, reference.size if reference else None)


class FrameSource(Protocol):
    name: str
    """The address without credentials, safe to log and to publish."""
    live: bool
    """A live source must be read continuously. A recording waits for its reader."""
    ended: bool

    def read(self, timeout_s: float) -> CaptureEvent | None:
        """Return the next event, or None if there is none yet. A camera may block for longer than `timeout_s`."""
        ...

    def set_controls(self, controls: CameraControls) -> None:
        """Ensure that every `Frame` returned from now on was captured with `controls`. Thread-safe."""
        ...

    def close(self) -> None:
        """Release the source and interrupt a `read` in progress. Thread-safe."""
        ...
