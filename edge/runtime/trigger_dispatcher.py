"""Passes the triggers of all transports to the job queue, under one set of rules."""

from collections.abc import Callable, Sequence

from ..core.failure import Failure
from ..core.reason_codes import ReasonCode
from ..triggers.job_queue import JobQueue
from .stall_detector import StallDetector, compute_stall_limit_s
from .transport import Transport, TriggerRequest


class TriggerDispatcher:
    """Any thread may call it. A timer thread must tick `stall_detector` while triggers can arrive."""

    def __init__(
        self,
        job_queue: JobQueue,
        transports: Sequence[Transport],
        get_switch_failure: Callable[[], Failure | None],
        stall_ms: float,
    ) -> None:
        self.stall_detector = StallDetector()
        self._job_queue, self._transports = job_queue, transports
        self._get_switch_failure, self._stall_ms = get_switch_failure, stall_ms

    def get_stall_limit_s(self) -> float:
        return compute_stall_limit_s(self._job_queue.frame_tolerance_s, self._stall_ms)

    def submit_trigger(self, request: TriggerRequest) -> bool:
        """Queue a trigger. Return False if no result will follow."""
        for transport in self._transports:
            transport.discard_result(request.id)
        process_delay_s = self.stall_detector.get_max_delay_s()
        rejection = self._check_process_delay(process_delay_s) or request.rejection or self._get_switch_failure()
        max_delay_s = max(process_delay_s, request.max_delay_s)  # the transport's bound includes this process's stalls
        return self._job_queue.add_trigger(request.id, request.expected_recipe_number, rejection, max_delay_s)

    def _check_process_delay(self, delay_s: float) -> Failure | None:
        if delay_s <= (limit_s := self.get_stall_limit_s()):
            return None
        return Failure(
            ReasonCode.PROCESS_STALLED,
            f"The station's process stalled for up to {delay_s * 1000:.0f} ms (limit: {limit_s * 1000:.0f} ms), so the "
            "trigger may belong to an earlier part. Check the CPU load and swap usage.",
        )
