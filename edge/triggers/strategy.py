"""The base class of the trigger modes. A strategy turns capture events into an ordered queue of jobs.

Strategies are pure state machines: the caller passes the time (`now`, on `time.monotonic()`) and holds the lock.
"""

import math
from collections import deque

from ..cameras.interface import BadFrame, Frame, Outage
from ..config.trigger import TriggerSettings
from ..core.failure import Failure
from ..core.reason_codes import ReasonCode
from .interface import Job

MAX_JOB_COUNT = 100_000
"""Bounds the memory if the inspection loop hangs. Further jobs are dropped, and a PLC rejects a part with no result."""


class TriggerStrategy:
    def __init__(self, settings: TriggerSettings, source: str, live: bool = True) -> None:
        self.settings = settings
        self.source = source
        self.skipped_frame_count = 0
        self.duplicate_trigger_count = 0
        self.failure: Failure | None = None
        """Set while this mode cannot work although frames arrive."""
        self._live = live
        self._jobs: deque[Job] = deque()
        self._queued_image_count = 0
        self._outage_failure: Failure | None = None

    @property
    def job_count(self) -> int:
        return len(self._jobs)

    def on_frame(self, frame: Frame) -> None:
        raise NotImplementedError

    def on_bad_frame(self, bad_frame: BadFrame, now: float) -> None:
        self._add_job(Job(bad_frame.source, now, failure=bad_frame.failure))

    def on_outage(self, outage: Outage, now: float) -> None:
        """Queue one failed job per outage: parts may pass uninspected, so the previous verdict must be superseded."""
        if self._outage_failure is None:
            self._add_job(Job(outage.source, now, failure=outage.failure))
        self._outage_failure = outage.failure

    def on_recovery(self) -> None:
        self._outage_failure = None

    def needs_frame(self, now: float) -> bool:
        """Return whether a recording should supply its next frame."""
        return True

    def get_next_timer_at(self, now: float) -> float:
        """Return the next time at which `pop_job` or `needs_frame` can change without a new event."""
        return math.inf

    def pop_job(self, now: float) -> Job | None:
        """Remove and return the oldest job. A job past its deadline loses its image and becomes a failure."""
        if not self._jobs:
            return None
        job = self._jobs.popleft()
        if job.image is None:
            return job
        self._queued_image_count -= 1
        failure = job.check_deadline(now)
        return job.with_failure(failure) if failure else job

    def fail_all_jobs(self, failure: Failure) -> None:
        self._jobs = deque(job if job.image is None else job.with_failure(failure) for job in self._jobs)
        self._queued_image_count = 0

    def _add_job(self, job: Job) -> None:
        if job.image is not None and (failure := self._check_capacity(self._queued_image_count)):
            job = job.with_failure(failure)
        if len(self._jobs) < MAX_JOB_COUNT:
            self._queued_image_count += job.image is not None
            self._jobs.append(job)

    def _add_frame_job(self, frame: Frame, trigger_id: int | None) -> None:
        """Queue a job for a mode in which the capture itself is the trigger."""
        self._add_job(
            Job(
                frame.source,
                triggered_at=frame.captured_at,
                image=frame.image,
                captured_at=frame.captured_at,
                trigger=trigger_id,
                deadline_at=frame.captured_at + self.settings.deadline_ms / 1000,
            )
        )

    def _check_capacity(self, used_slot_count: int) -> Failure | None:
        if used_slot_count < self.settings.queue:
            return None
        return Failure(
            ReasonCode.TRIGGER_QUEUE_FULL,
            f"The trigger queue was full (trigger.queue={self.settings.queue}). Trigger less often, or raise it.",
        )
