"""Hardware trigger mode: one job per pulse on the camera's input.

A pulse has no id, so a lost frame would shift every later verdict to the wrong part. Each gap in the camera's frame
counter therefore produces a failed job.
"""

from ..cameras.interface import BadFrame, Frame, Outage
from ..config.trigger import TriggerSettings
from ..core.failure import Failure
from ..core.reason_codes import ReasonCode
from .interface import Job
from .strategy import TriggerStrategy

_GIGE_MAX_COUNTER = 65_535
"""A GigE Vision frame counter wraps from this value to 1."""
_MAX_COUNTER_STEP = 1000
"""A larger step is treated as a counter reset, not as that many lost frames."""
_MISSING_FRAME = Failure(
    ReasonCode.FRAME_MISSING, "The frame for this trigger did not arrive. Check the camera cable and the network load."
)


class HardwareTriggerStrategy(TriggerStrategy):
    def __init__(self, settings: TriggerSettings, source: str, live: bool = True) -> None:
        super().__init__(settings, source, live)
        self._trigger_id = 0
        self._last_counter: int | None = None

    def on_frame(self, frame: Frame) -> None:
        step = self._get_counter_step(frame.counter)
        if step is None:
            failure = Failure(
                ReasonCode.FRAME_MISSING,
                f"The camera's frame counter jumped from {self._last_counter} to {frame.counter}, so frames may be "
                "missing. Clear the line between camera and gate.",
            )
            self._advance_counter(frame.counter, 1, frame.captured_at)
            self._add_job(Job(self.source, frame.captured_at, failure=failure, trigger=self._trigger_id))
        elif step > 0:
            self._advance_counter(frame.counter, step, frame.captured_at)
            self._add_frame_job(frame, self._trigger_id)

    def on_bad_frame(self, bad_frame: BadFrame, now: float) -> None:
        # A frame without its first packet may carry any counter. If it is ignored here, the next frame reveals the gap.
        if step := self._get_counter_step(bad_frame.counter):
            self._advance_counter(bad_frame.counter, step, now)
            self._add_job(Job(bad_frame.source, now, failure=bad_frame.failure, trigger=self._trigger_id))

    def on_outage(self, outage: Outage, now: float) -> None:
        super().on_outage(outage, now)
        self._last_counter = None

    def _advance_counter(self, counter: int | None, step: int, now: float) -> None:
        """Queue a failed job for each of the `step - 1` missing frames, and assign the next trigger id."""
        for trigger_id in range(self._trigger_id + 1, self._trigger_id + step):
            self._add_job(Job(self.source, now, failure=_MISSING_FRAME, trigger=trigger_id))
        self._trigger_id += step
        self._last_counter = counter

    def _get_counter_step(self, counter: int | None) -> int | None:
        """Return by how many frames the counter has advanced: 0 for a duplicate, None if the step is implausible."""
        if counter is None or self._last_counter is None:
            return 1
        step = counter - self._last_counter
        if step < 0 and self._last_counter <= _GIGE_MAX_COUNTER:
            step += _GIGE_MAX_COUNTER
        return step if 0 <= step <= _MAX_COUNTER_STEP else None
