"""Raises, updates and clears the alerts for SCADA, at a bounded rate."""

import math
import time
from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from statistics import median

from ..config.monitoring import AlertSettings
from ..core.failure import Failure
from ..core.reason_codes import ReasonCode
from ..core.record import Record, format_timestamp
from ..core.status import Alert
from ..core.types import UNKNOWN

AlertKey = tuple[str, str | None]
"""The alert kind and, for the kind `fault`, the fault name."""

HYSTERESIS_RATIO = 0.75
"""A raised `reject_rate` or `drift` alert clears below this fraction of its limit."""
MIN_REPUBLISH_INTERVAL_S = 5.0
"""An alert whose causes alternate is published with each reason code at most once in this interval."""


@dataclass
class _RaisedAlert:
    alert: Alert
    last_active_at: float
    published_code: ReasonCode | None = None
    published_at: dict[ReasonCode, float] = field(default_factory=dict)


class Alerts:
    """Not thread-safe. Times are monotonic."""

    def __init__(self, settings: AlertSettings) -> None:
        self._settings = settings
        self._raised: dict[AlertKey, _RaisedAlert] = {}
        self._recipe_number: int | None = None
        self._revision: int | None = None
        self._consecutive_reject_count = 0
        self._window_faults: deque[str | None] = deque(maxlen=settings.window)
        """The fault name of each of the latest parts, or None if the part was `ok`."""
        self._window_scores: deque[float] = deque(maxlen=settings.window)
        """The normalized scores of the latest `ok` parts."""
        self._last_result_failure: Failure | None = None
        self._transient_causes: dict[AlertKey, Failure] = {}
        """Causes observed since the last update. A later result may already have ended them."""

    @property
    def raised(self) -> tuple[Alert, ...]:
        """The raised alerts, each with its latest cause and figures."""
        return tuple(state.alert for state in self._raised.values())

    def observe_record(self, record: Record) -> None:
        result = record.result
        if record.recipe_number != self._recipe_number:
            self._consecutive_reject_count = 0
            self._window_faults.clear()
        if (record.recipe_number, result.revision) != (self._recipe_number, self._revision):
            self._window_scores.clear()
        self._recipe_number, self._revision = record.recipe_number, result.revision
        self._last_result_failure = None
        if result.verdict == "error":
            self._last_result_failure = Failure(
                result.reason_code or ReasonCode.INSPECTION_FAILED, result.reason or "An inspection failed."
            )
        elif result.verdict == "nok":
            self._consecutive_reject_count += 1
            self._window_faults.append(result.fault or UNKNOWN)
        else:
            self._consecutive_reject_count = 0
            self._window_faults.append(None)
            if record.normalized_score is not None:
                self._window_scores.append(record.normalized_score)
        self._transient_causes.update(self._get_last_result_causes())

    def update(self, station_failures: Mapping[str, Failure | None]) -> list[Alert]:
        """Return the alerts to publish now: those that were raised, changed their reason code or were cleared.

        `station_failures` maps an alert kind, such as `camera`, to its present cause.
        """
        now, timestamp, to_publish = time.monotonic(), format_timestamp(time.time()), []
        causes = {**self._transient_causes, **self._get_last_result_causes(), **self._get_window_causes()}
        causes.update({(kind, None): failure for kind, failure in station_failures.items() if failure})
        self._transient_causes = {}
        for key, failure in causes.items():
            alert = Alert(*key, failure.reason_code, failure.message, raised=True, time=timestamp)
            state = self._raised.setdefault(key, _RaisedAlert(alert, now))
            if alert.reason_code == state.alert.reason_code:
                alert = replace(alert, time=state.alert.time)
            state.alert, state.last_active_at = alert, now
            elapsed_s = now - state.published_at.get(alert.reason_code, -math.inf)
            if alert.reason_code != state.published_code and elapsed_s >= MIN_REPUBLISH_INTERVAL_S:
                state.published_code, state.published_at[alert.reason_code] = alert.reason_code, now
                to_publish.append(alert)
        for key in [key for key in self._raised if key not in causes]:
            if now - self._raised[key].last_active_at >= self._settings.clear_after_s:
                to_publish.append(replace(self._raised.pop(key).alert, raised=False, time=timestamp))
        return to_publish

    def _get_last_result_causes(self) -> dict[AlertKey, Failure]:
        """Return the causes that the next result can end."""
        causes: dict[AlertKey, Failure] = {}
        if self._last_result_failure:
            causes["error", None] = self._last_result_failure
        if self._consecutive_reject_count >= self._settings.reject_run:
            causes["reject_run", None] = Failure(
                ReasonCode.CONSECUTIVE_REJECTS,
                f"{self._consecutive_reject_count} parts in a row were rejected "
                f"(alerts.reject_run={self._settings.reject_run}).",
            )
        return causes

    def _get_window_causes(self) -> dict[AlertKey, Failure]:
        """Return the causes that depend on the last `alerts.window` parts."""
        settings, part_count = self._settings, len(self._window_faults)
        fault_counts = Counter(filter(None, self._window_faults))
        causes: dict[AlertKey, Failure] = {
            ("fault", fault): Failure(
                ReasonCode.FAULT_DETECTED, f"{count} of the last {part_count} parts had the fault {fault}."
            )
            for fault, count in fault_counts.items()
        }
        reject_limit = round(self._apply_hysteresis("reject_rate", settings.reject_rate) * settings.window, 6)
        if fault_counts.total() >= reject_limit:
            causes["reject_rate", None] = Failure(
                ReasonCode.HIGH_REJECT_RATE,
                f"{fault_counts.total()} of the last {part_count} parts were rejected "
                f"(alerts.reject_rate={settings.reject_rate:g}).",
            )
        if len(self._window_scores) == settings.window:
            drift = median(self._window_scores)
            if drift >= self._apply_hysteresis("drift", settings.drift):
                causes["drift", None] = Failure(
                    ReasonCode.SCORE_DRIFT,
                    f"The scores of good parts have moved {drift:.0%} of the way to the threshold "
                    f"(alerts.drift={settings.drift:g}). Check the light and the lens, or teach current good parts.",
                )
        return causes

    def _apply_hysteresis(self, kind: str, limit: float) -> float:
        return HYSTERESIS_RATIO * limit if (kind, None) in self._raised else limit
