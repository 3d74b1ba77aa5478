"""The types that the inspection loop receives. Fields named `*_at` are seconds on `time.monotonic()`."""

import math
import time
from dataclasses import dataclass, field, replace

from ..core.failure import Failure
from ..core.reason_codes import ReasonCode
from ..core.types import Image, Size


@dataclass(frozen=True)
class Job:
    """The input for one result. Exactly one of `image` and `failure` is set."""

    source: str
    triggered_at: float
    image: Image | None = field(default=None, repr=False, compare=False)
    """Shape (height, width) or (height, width, 3) in BGR order; uint8, or unscaled uint16."""
    failure: Failure | None = None
    captured_at: float | None = None
    triggered: bool = True
    """False in free-running mode, where no result may carry the pass code."""
    trigger: int | None = None
    """The PLC's trigger id. Hardware triggers and arrivals are numbered from 1."""
    expected_recipe: int | None = None
    deadline_at: float = math.inf
    max_trigger_delay_s: float = 0.0
    """Upper bound on the time between the PLC sending the trigger and `triggered_at`."""

    def check_deadline(self, now: float | None = None) -> Failure | None:
        """Return a failure if `deadline_at` has passed. Call it again immediately before publishing the verdict."""
        now = time.monotonic() if now is None else now
        if now < self.deadline_at:
            return None
        return Failure(
            ReasonCode.DEADLINE_EXCEEDED,
            f"The deadline passed before the verdict: {(now - self.triggered_at) * 1000:.0f} ms since the trigger, "
            f"limit {(self.deadline_at - self.triggered_at) * 1000:.0f} ms. "
            "Trigger less often, or raise trigger.deadline_ms.",
        )

    def get_capture_unix_time(self) -> float | None:
        """Convert `captured_at` to Unix time in seconds, using the current system clock."""
        return None if self.captured_at is None else time.time() - (time.monotonic() - self.captured_at)

    def with_failure(self, failure: Failure) -> "Job":
        return replace(self, image=None, failure=failure)


@dataclass(frozen=True)
class JobQueueState:
    camera: str
    """The source address without credentials."""
    failure: Failure | None = None
    """Set while the camera is disconnected, frozen or at another resolution, or the trigger mode cannot work."""
    size: Size | None = None
    frame_count: int = 0
    skipped_frame_count: int = 0
    """Frames that were replaced by a newer one before a free-running station could inspect them."""
    queued_job_count: int = 0
    duplicate_trigger_count: int = 0
