"""Heartbeat, status and alerts. Only the inspection loop drives them, so they all stop if it hangs."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from ..config.station import StationSettings
from ..core.failure import Failure
from ..core.reason_codes import ReasonCode
from ..core.record import Record
from ..core.status import Alert, Status
from ..storage.history.recorder import Recorder
from ..triggers.job_queue import JobQueue
from .alerts import Alerts
from .recipe_manager import InspectionContext, RecipeManager
from .systemd import notify_systemd
from .transport import Transport

logger = logging.getLogger(__name__)

HEARTBEAT_INTERVAL_S = 0.2
IMAGE_CHECK_INTERVAL_S = 0.5


class HealthMonitor:
    """Only the loop's thread calls the methods. Any thread may read `status`."""

    def __init__(
        self,
        settings: StationSettings,
        initial_status: Status,
        job_queue: JobQueue,
        recipe_manager: RecipeManager,
        recorder: Recorder,
        transports: Sequence[Transport],
        get_switch_failure: Callable[[], Failure | None],
    ) -> None:
        """`get_switch_failure` returns the cause while a requested recipe switch is pending or has failed."""
        self.status = initial_status
        """The status at the last heartbeat."""
        self.seq = 0
        """The sequence number of the last result."""
        self._settings, self._alerts = settings, Alerts(settings.alerts)
        self._job_queue, self._recipe_manager, self._recorder = job_queue, recipe_manager, recorder
        self._transports, self._get_switch_failure = transports, get_switch_failure
        self._last_heartbeat_at = self._last_image_check_at = -math.inf
        self._published_context: InspectionContext | None = None
        self._image_failure: Failure | None = None

    def observe_record(self, record: Record) -> None:
        self.seq = record.seq
        self._alerts.observe_record(record)
        if record.result.verdict != "error":
            self._image_failure = None

    def send_heartbeat(self, busy: bool) -> None:
        """Publish the status and notify the watchdog, if the interval has elapsed or the recipe or mode changed."""
        now = time.monotonic()
        has_context_changed = self._published_context is not self._recipe_manager.context
        if now - self._last_heartbeat_at < HEARTBEAT_INTERVAL_S and not has_context_changed:
            return
        self._last_heartbeat_at, self._published_context = now, self._recipe_manager.context
        notify_systemd("WATCHDOG=1")
        if not busy and now - self._last_image_check_at >= IMAGE_CHECK_INTERVAL_S:
            self._last_image_check_at, self._image_failure = now, self._check_latest_frame()
        self._publish_status(self._build_status(busy))

    def publish_offline_status(self, message: str) -> None:
        """Publish the final status, which the broker retains instead of the last will."""
        self._publish_status(replace(self._build_status(busy=False), online=False, ready=False, error=message))

    def _check_latest_frame(self) -> Failure | None:
        """Check the image quality between triggers, so that a covered lens is reported before the next part."""
        frame, context = self._job_queue.get_latest_frame(), self._recipe_manager.context
        if frame is None or context.failure or not self._job_queue.live or self._settings.trigger.mode == "hardware":
            return None
        error = context.inspector.find_image_error(frame.image)
        return Failure(error.reason_code, str(error)) if error else None

    def _build_status(self, busy: bool) -> Status:
        """Poll every component once, publish the alerts that changed, and return the new status."""
        context, queue_state = self._recipe_manager.get_current_context(), self._job_queue.get_state()
        transport_health = [transport.get_health() for transport in self._transports]
        backend_error = context.inspector.backend_error
        backend_failure = Failure(ReasonCode.BACKEND_FAILED, backend_error) if backend_error else None
        recipe_failure = self._get_switch_failure() or context.failure
        failures = {
            "camera": queue_state.failure,
            "picture": self._image_failure,
            "recipe": recipe_failure or self._recipe_manager.load_failure,
            "backend": backend_failure,
            "history": self._recorder.poll_failure(),
            "bad_trigger": self._check_duplicate_triggers(queue_state.duplicate_trigger_count),
        }
        for health in transport_health:
            failures.update(health.alerts)
        for alert in self._alerts.update(failures):
            self._publish_alert(alert)

        trigger_failures = (health.trigger_failure for health in transport_health)
        failure = next(filter(None, (backend_failure, recipe_failure, queue_state.failure, *trigger_failures)), None)
        broker_health = next((health for health in transport_health if health.broker), None)
        return replace(
            self.status,
            ready=failure is None,
            busy=busy or queue_state.queued_job_count > 0,
            error=_get_message(failure),
            heartbeat=self.status.heartbeat + 1,
            mode=context.mode,
            recipe=context.recipe.name,
            recipe_number=context.recipe.number,
            revision=context.recipe.revision,
            camera=queue_state.camera,
            camera_error=_get_message(queue_state.failure),
            broker=broker_health.broker if broker_health else None,
            broker_error=_get_message(broker_health.connection_failure) if broker_health else None,
            seq=self.seq,
            skipped_frame_count=queue_state.skipped_frame_count,
            duplicate_trigger_count=queue_state.duplicate_trigger_count,
            counters=self._recorder.counters,
            alerts=self._alerts.raised,
        )

    def _check_duplicate_triggers(self, duplicate_count: int) -> Failure | None:
        if duplicate_count <= self.status.duplicate_trigger_count:
            return None
        return Failure(
            ReasonCode.DUPLICATE_TRIGGER,
            f"A trigger was ignored because its id had just been used ({duplicate_count} since the start). "
            f"Use a wider range of ids, or lower trigger.repeat_window={self._settings.trigger.repeat_window}.",
        )

    def _publish_alert(self, alert: Alert) -> None:
        if alert.raised:
            logger.warning("%s", alert.message)
        else:
            logger.info("The alert %s has cleared.", " ".join(filter(None, (alert.kind, alert.fault))))
        for transport in self._transports:
            transport.publish_alert(alert)

    def _publish_status(self, status: Status) -> None:
        if status.error != self.status.error:
            notify_systemd(f"STATUS={status.error or 'Ready'}")
        self.status = status
        for transport in self._transports:
            transport.publish_status(status)


def _get_message(failure: Failure | None) -> str | None:
    return failure.message if failure else None
