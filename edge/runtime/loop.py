"""The inspection loop: one job in, one result out."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..core.errors import UserError
from ..core.failure import Failure
from ..core.reason_codes import ReasonCode
from ..core.record import Inspection, Record
from ..core.result import Result
from ..storage.history.recorder import Recorder
from ..triggers.interface import Job
from ..triggers.job_queue import JobQueue
from .health import HealthMonitor
from .recent_inspections import RecentInspectionBuffer
from .recipe_manager import InspectionContext, RecipeManager
from .recipe_switch import RecipeSwitchTracker
from .transport import Transport

JOB_TIMEOUT_S = 0.1
"""The longest wait for a job, and so the resolution of the heartbeat."""


@dataclass
class InspectionLoop:
    job_queue: JobQueue
    recipe_manager: RecipeManager
    switch_tracker: RecipeSwitchTracker
    transports: Sequence[Transport]
    recorder: Recorder
    recent_inspections: RecentInspectionBuffer
    monitor: HealthMonitor

    def run_iteration(self, is_paused: bool) -> None:
        """Send the heartbeat and, unless `is_paused`, process one job. Raise UserError if the back end has failed."""
        job = None
        if is_paused:
            time.sleep(JOB_TIMEOUT_S)
        else:
            job = self.job_queue.get_next_job(JOB_TIMEOUT_S)
        self.monitor.send_heartbeat(busy=job is not None)
        if job:
            self._process_job(job)
        if backend_error := self.recipe_manager.context.inspector.backend_error:
            raise UserError(f"{backend_error}. Restart the station, as systemd does.", ReasonCode.BACKEND_FAILED)

    def fail_pending_jobs(self) -> None:
        """Stop the job queue and publish an `error` for each trigger that is still queued."""
        self.job_queue.stop()
        while job := self.job_queue.get_next_job(0):
            self._process_job(job)

    def _process_job(self, job: Job) -> None:
        context = self.recipe_manager.get_current_context()
        record = self._build_record(replace(self._inspect_job(job, context), trigger=job.trigger), job, context)
        inspection = Inspection(record, job.image)
        self.recent_inspections.add(inspection)  # first, because a teach command may follow the result at once
        for transport in self.transports:
            transport.publish_result(record)
        self.recorder.add(inspection, context.encoder_id)
        self.monitor.observe_record(record)

    def _inspect_job(self, job: Job, context: InspectionContext) -> Result:
        failure = job.failure or self._check_recipe(job, context)
        if failure is None:
            assert job.image is not None
            result = context.inspector.inspect(job.image, job.source)
            if result.verdict == "error" or (failure := job.check_deadline()) is None:
                return result
        return context.inspector.create_error_result(job.source, failure.message, failure.reason_code)

    def _check_recipe(self, job: Job, context: InspectionContext) -> Failure | None:
        """Return why the active recipe must not judge `job`, or None if it may."""
        recipe_number = context.recipe.number
        if switch_failure := self.switch_tracker.get_failure(context.recipe):
            return switch_failure
        if job.expected_recipe not in (None, recipe_number):
            return Failure(
                ReasonCode.RECIPE_MISMATCH,
                f"The PLC expects recipe {job.expected_recipe}, but recipe {recipe_number} is active. "
                "Switch the recipe.",
            )
        if job.triggered and job.triggered_at < self.switch_tracker.recipe_changed_at:
            return Failure(
                ReasonCode.RECIPE_MISMATCH,
                "The recipe was switched between the trigger and the inspection. Switch while `busy` is 0.",
            )
        return context.failure

    def _build_record(self, result: Result, job: Job, context: InspectionContext) -> Record:
        return Record(
            result,
            id=self.recorder.first_id + self.monitor.seq,
            boot_id=self.monitor.status.boot_id,
            seq=self.monitor.seq + 1,
            mode=context.mode,
            triggered=job.triggered,
            captured=job.get_capture_unix_time() or time.time(),
            recipe_number=context.recipe.number,
            normalized_score=context.normalize_score(result),
            total_ms=round((time.monotonic() - job.triggered_at) * 1000, 2),
        )
