"""PLC trigger mode: each trigger id gets one job, with the first frame captured after the trigger and its delay."""

import math
from collections import deque
from dataclasses import replace

from ..cameras.interface import BadFrame, Frame, Outage
from ..config.trigger import TriggerSettings
from ..core.failure import Failure
from ..core.reason_codes import ReasonCode
from .interface import Job
from .strategy import MAX_JOB_COUNT, TriggerStrategy

_DUPLICATE_WINDOW_S = 30.0
"""After this time only the most recent id counts as a duplicate, so that a PLC can restart its counter."""
_MIN_TOLERANCE_PERIODS = 3


def compute_frame_tolerance_s(settings: TriggerSettings, frame_period_s: float) -> float:
    """Return how many seconds after its due time a frame is still assumed to show the triggered part."""
    return max(settings.frame_tolerance_ms / 1000, _MIN_TOLERANCE_PERIODS * frame_period_s)


class PlcTriggerStrategy(TriggerStrategy):
    def __init__(self, settings: TriggerSettings, source: str, live: bool = True) -> None:
        super().__init__(settings, source, live)
        self._recent_triggers: deque[tuple[int, float]] = deque(maxlen=settings.repeat_window)
        """(trigger id, time of receipt)"""
        self._pending_triggers: deque[Job] = deque()
        """Triggers that wait for a frame, and rejected triggers queued behind them to preserve the order."""
        self._awaiting_frame_count = 0

    @property
    def job_count(self) -> int:
        return super().job_count + len(self._pending_triggers)

    def on_trigger(
        self,
        trigger_id: int,
        now: float,
        expected_recipe: int | None = None,
        rejection: Failure | None = None,
        max_delay_s: float = 0.0,
    ) -> bool:
        """Register a trigger, and return whether it will produce a job. See `JobQueue.add_trigger`."""
        if self._is_duplicate(trigger_id, now):
            self.duplicate_trigger_count += 1
            return False
        if self.job_count >= MAX_JOB_COUNT:
            return False
        self._recent_triggers.append((trigger_id, now))
        used_slot_count = self._queued_image_count + self._awaiting_frame_count
        job = Job(
            self.source,
            triggered_at=now,
            failure=rejection or self._outage_failure or self._check_capacity(used_slot_count),
            trigger=trigger_id,
            expected_recipe=expected_recipe,
            deadline_at=now + (self.settings.delay_ms + self.settings.deadline_ms) / 1000,
            max_trigger_delay_s=max_delay_s,
        )
        self._pending_triggers.append(job)
        self._awaiting_frame_count += job.failure is None
        self._flush_rejected_triggers()
        return True

    def on_frame(self, frame: Frame) -> None:
        """Assign the frame to at most one trigger, because two ids are two parts."""
        tolerance_s = compute_frame_tolerance_s(self.settings, frame.period_s) if self._live else math.inf
        while self.needs_frame(frame.captured_at):
            job = replace(self._pending_triggers[0], source=frame.source)
            max_offset_s = job.max_trigger_delay_s + frame.captured_at - self._get_due_at(job)
            if max_offset_s <= tolerance_s:
                self._resolve_trigger(replace(job, image=frame.image, captured_at=frame.captured_at))
                return
            message = (
                f"The next frame was captured up to {max_offset_s * 1000:.0f} ms after the trigger, over the frame "
                f"tolerance of {tolerance_s * 1000:.0f} ms, so it may show another part. Check the camera connection "
                "and the CPU load, and that the frame rate exceeds the trigger rate."
            )
            self._resolve_trigger(job.with_failure(Failure(ReasonCode.FRAME_MISSING, message)))

    def on_bad_frame(self, bad_frame: BadFrame, now: float) -> None:
        if self._pending_triggers:
            job = replace(self._pending_triggers[0], source=bad_frame.source)
            self._resolve_trigger(job.with_failure(bad_frame.failure))

    def on_outage(self, outage: Outage, now: float) -> None:
        self._outage_failure = outage.failure
        while self._pending_triggers:
            self._resolve_trigger(self._pending_triggers[0].with_failure(outage.failure))

    def needs_frame(self, now: float) -> bool:
        return bool(self._pending_triggers) and now >= self._get_due_at(self._pending_triggers[0])

    def get_next_timer_at(self, now: float) -> float:
        if not self._pending_triggers:
            return super().get_next_timer_at(now)
        job = self._pending_triggers[0]
        due_at = self._get_due_at(job)
        return due_at if now < due_at else job.deadline_at

    def pop_job(self, now: float) -> Job | None:
        while self._pending_triggers and (failure := self._pending_triggers[0].check_deadline(now)):
            if self._live:
                failure = Failure(
                    ReasonCode.FRAME_MISSING,
                    f"The camera sent no usable frame within trigger.deadline_ms={self.settings.deadline_ms:g}. "
                    "Check its cable, or raise the deadline.",
                )
            self._resolve_trigger(self._pending_triggers[0].with_failure(failure))
        return super().pop_job(now)

    def fail_all_jobs(self, failure: Failure) -> None:
        super().fail_all_jobs(failure)
        self.on_outage(Outage(self.source, failure), now=0)

    def _is_duplicate(self, trigger_id: int, now: float) -> bool:
        if self._recent_triggers and self._recent_triggers[-1][0] == trigger_id:
            return True
        return any(
            trigger_id == recent_id and now - received_at < _DUPLICATE_WINDOW_S
            for recent_id, received_at in self._recent_triggers
        )

    def _get_due_at(self, job: Job) -> float:
        return job.triggered_at + self.settings.delay_ms / 1000

    def _resolve_trigger(self, job: Job) -> None:
        """Remove the oldest pending trigger, and queue `job` as its outcome."""
        self._pending_triggers.popleft()
        self._awaiting_frame_count -= 1
        self._add_job(job)
        self._flush_rejected_triggers()

    def _flush_rejected_triggers(self) -> None:
        while self._pending_triggers and self._pending_triggers[0].failure:
            self._add_job(self._pending_triggers.popleft())
