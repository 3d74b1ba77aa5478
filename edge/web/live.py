"""The station's state for the live view. It is built once for all clients, at most four times a second."""

import asyncio
import math
import time

from ..core.record import Inspection, Record
from ..core.schemas.http_responses import ConnectionState, LiveState, LotCounters
from ..core.status import Status
from ..core.types import Verdict
from ..runtime.daemon import Daemon
from ..storage.database_errors import StationDatabaseError
from ..storage.proposals import ProposalStore
from .rendering import STREAM_MAX_SIDE_PX, encode_data_url, get_display_mapping, render_jpeg
from .summaries import summarize_record

MIN_UPDATE_INTERVAL_S = 0.25
MAX_UPDATE_INTERVAL_S = 0.8
RESULT_POLL_INTERVAL_S = 0.01
DATABASE_POLL_INTERVAL_S = 2.0
HEARTBEAT_TIMEOUT_S = 5.0
TREND_RELOAD_INTERVAL_S = 5.0
"""After this long without a client, results may have left the in-memory buffer, so the trend is read again."""
TREND_LENGTH = 80
HIDDEN_ALERT_KINDS = ("fault", "error")
"""The verdict panel and the fault chart already show these."""


class LiveStateProvider:
    def __init__(self, daemon: Daemon, proposals: ProposalStore) -> None:
        self._daemon, self._proposals = daemon, proposals
        self._update_task: asyncio.Task[str] | None = None
        self._updated_at = self._database_read_at = -math.inf
        self._heartbeat, self._heartbeat_seen_at = -1, 0.0
        self._rendered_inspection: Inspection | None = None
        self._image_url: str | None = None
        self._trend: dict[int, tuple[float, Verdict]] = {}
        """The normalized score and the verdict, by result id."""
        self._proposal_count = 0
        self._database_error: StationDatabaseError | None = None

    async def wait_for_state(self) -> str:
        """Return a `LiveState` as JSON, soon after the next result or after `MAX_UPDATE_INTERVAL_S` without one."""
        if self._update_task is None or self._update_task.done():
            self._update_task = asyncio.create_task(self._wait_and_build_state())
        return await asyncio.shield(self._update_task)

    async def _wait_and_build_state(self) -> str:
        await asyncio.sleep(self._updated_at + MIN_UPDATE_INTERVAL_S - time.monotonic())
        # The inspection loop is most likely idle just after a result, so encoding then delays it the least.
        latest = self._daemon.recent_inspections.latest
        timeout_s = MAX_UPDATE_INTERVAL_S if latest is self._rendered_inspection else 2 * MIN_UPDATE_INTERVAL_S
        while self._daemon.recent_inspections.latest is latest and time.monotonic() < self._updated_at + timeout_s:
            await asyncio.sleep(RESULT_POLL_INTERVAL_S)
        return await asyncio.to_thread(lambda: self._build_state().model_dump_json())

    def _build_state(self) -> LiveState:
        daemon, now = self._daemon, time.monotonic()
        status, inspections = daemon.status, daemon.recent_inspections.inspections
        self._read_database(now)
        self._extend_trend([inspection.record for inspection in inspections])
        self._updated_at = now
        error_message = self._check_heartbeat(status, now) or status.error
        latest = inspections[0] if inspections else None
        self._render_image(latest)
        if error_message or (latest and latest.record.recipe_number != status.recipe_number):
            latest = None
        exemplar_count = len(daemon.inspection_context.recipe.exemplars)
        return LiveState(
            error_message=error_message,
            alerts=self._list_alert_messages(status, is_taught=exemplar_count > 0),
            mode=status.mode,
            recipe=status.recipe,
            revision=status.revision,
            exemplar_count=exemplar_count,
            proposal_count=self._proposal_count,
            camera=_describe_connection(status.camera_error),
            broker=_describe_connection(status.broker_error) if status.broker else ConnectionState(state="off"),
            counters=LotCounters(**daemon.counters.to_dict()),
            latest_result=latest and summarize_record(latest.record, latest.image is not None),
            image_url=latest and self._image_url,
            trend=list(self._trend.values()),
        )

    def _read_database(self, now: float) -> None:
        """Update the proposal count, and the trend after a pause. A failure becomes an alert, and is retried."""
        if now - self._database_read_at <= DATABASE_POLL_INTERVAL_S:
            return
        self._database_read_at = now
        try:
            self._proposal_count = self._proposals.count_proposals()
            if self._database_error or now - self._updated_at > TREND_RELOAD_INTERVAL_S:
                self._extend_trend([entry.record for entry in self._daemon.history.list_entries(limit=TREND_LENGTH)])
        except StationDatabaseError as error:
            self._database_error = error
        else:
            self._database_error = None

    def _extend_trend(self, records: list[Record]) -> None:
        for record in records:
            if record.normalized_score is not None:
                self._trend[record.id] = record.normalized_score, record.result.verdict
        self._trend = dict(sorted(self._trend.items())[-TREND_LENGTH:])

    def _check_heartbeat(self, status: Status, now: float) -> str | None:
        """Return an error message if the heartbeat counter has not changed for `HEARTBEAT_TIMEOUT_S`."""
        if status.heartbeat != self._heartbeat:
            self._heartbeat, self._heartbeat_seen_at = status.heartbeat, now
        if now - self._heartbeat_seen_at > HEARTBEAT_TIMEOUT_S:
            return f"The inspection loop has stopped: no heartbeat for more than {HEARTBEAT_TIMEOUT_S:g} s."
        return None

    def _render_image(self, inspection: Inspection | None) -> None:
        if inspection is self._rendered_inspection:
            return
        self._rendered_inspection, self._image_url = inspection, None
        if inspection and inspection.image is not None:
            mapping = get_display_mapping(inspection.record, self._daemon.inspection_context.inspector)
            jpeg = render_jpeg(inspection.image, mapping, STREAM_MAX_SIDE_PX, inspection.record.result)
            self._image_url = encode_data_url(jpeg)

    def _list_alert_messages(self, status: Status, is_taught: bool) -> list[str]:
        # For an untaught recipe, the page offers the set-up instead of an alert.
        hidden_kinds = HIDDEN_ALERT_KINDS if is_taught else (*HIDDEN_ALERT_KINDS, "recipe")
        alerts = [alert for alert in status.alerts if alert.kind not in hidden_kinds]
        messages = [alert.message for alert in alerts]
        error = self._database_error
        if error and all(alert.reason_code != error.reason_code for alert in alerts):
            messages.append(str(error))
        return messages


def _describe_connection(error_message: str | None) -> ConnectionState:
    return ConnectionState(state="down" if error_message else "up", detail=error_message)
