"""Free-running mode: the station inspects the newest frame whenever it is idle."""

from dataclasses import replace

from ..cameras.interface import Frame
from ..core.failure import Failure
from .interface import Job
from .strategy import TriggerStrategy


class FreeRunningStrategy(TriggerStrategy):
    def on_frame(self, frame: Frame) -> None:
        self._add_frame_job(frame, trigger_id=None)

    def fail_all_jobs(self, failure: Failure) -> None:
        """Discard the jobs, because no trigger expects a result for them."""
        self._jobs.clear()
        self._queued_image_count = 0

    def _add_job(self, job: Job) -> None:
        if self._jobs and self._jobs[-1].image is not None:
            self._jobs.pop()
            self._queued_image_count -= 1
            self.skipped_frame_count += 1
        super()._add_job(replace(job, triggered=False))
