"""The JSON of the `status` and `alert` topics."""

from typing import TypedDict

from ..mode import Mode


class CountersPayload(TypedDict):
    lot: str
    since: str | None
    total: int
    ok: int
    nok: int
    error: int
    faults: dict[str, int]


class AlertPayload(TypedDict):
    """An element of the status's `alerts`."""

    alert: str
    fault: str | None
    message: str
    raised: bool
    time: str
    reason_code: str


class AlertMessagePayload(AlertPayload):
    """A message on the `alert` topic."""

    station: str
    boot: int


class StatusPayload(TypedDict):
    station: str
    boot: int
    online: bool
    ready: bool
    busy: bool
    error: str | None
    heartbeat: int
    mode: Mode
    recipe: str | None
    recipe_number: int
    revision: int
    backend: str | None
    camera: str | None
    camera_error: str | None
    broker: str | None
    broker_error: str | None
    seq: int
    skipped: int
    repeats: int
    counters: CountersPayload
    alerts: list[AlertPayload]
