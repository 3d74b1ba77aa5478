"""The state of a running station: its status, alerts and counters."""

from dataclasses import dataclass, field

from .mode import Mode
from .reason_codes import ReasonCode
from .schemas.status import AlertMessagePayload, AlertPayload, CountersPayload, StatusPayload


@dataclass(frozen=True)
class Counters:
    """The number of results in one lot or shift, by verdict and by fault name."""

    lot: str = ""
    since: str | None = None
    """The start of the lot in ISO 8601. None before the station's first result."""
    total: int = 0
    ok: int = 0
    nok: int = 0
    error: int = 0
    faults: dict[str, int] = field(default_factory=dict)

    def to_dict(self) -> CountersPayload:
        return {
            "lot": self.lot,
            "since": self.since,
            "total": self.total,
            "ok": self.ok,
            "nok": self.nok,
            "error": self.error,
            "faults": self.faults,
        }


@dataclass(frozen=True)
class Alert:
    kind: str
    """Such as `camera` or `reject_run`."""
    fault: str | None
    """The fault name, for the kind `fault`."""
    reason_code: ReasonCode
    message: str
    raised: bool
    time: str
    """When the alert was raised, changed its reason code or was cleared, in ISO 8601."""

    def to_dict(self) -> AlertPayload:
        return {
            "alert": self.kind,
            "fault": self.fault,
            "message": self.message,
            "raised": self.raised,
            "time": self.time,
            "reason_code": self.reason_code.value,
        }

    def to_message(self, station: str, boot_id: int) -> AlertMessagePayload:
        """Return the payload of the `alert` topic, which also identifies the sender."""
        return {"station": station, "boot": boot_id, **self.to_dict()}


@dataclass(frozen=True)
class Status:
    station: str
    boot_id: int
    """A random number that identifies this run of the daemon."""
    online: bool = True
    ready: bool = False
    """Whether a trigger sent now would be inspected."""
    busy: bool = False
    error: str | None = None
    """Why the station is not ready."""
    heartbeat: int = 0
    mode: Mode = "shadow"
    recipe: str | None = None
    recipe_number: int = 0
    revision: int = 0
    backend: str | None = None
    camera: str | None = None
    camera_error: str | None = None
    broker: str | None = None
    broker_error: str | None = None
    seq: int = 0
    """The sequence number of the last result."""
    skipped_frame_count: int = 0
    """Frames of a free-running camera that were not inspected."""
    duplicate_trigger_count: int = 0
    """Triggers that were ignored because their id had just been used."""
    counters: Counters = field(default_factory=Counters)
    alerts: tuple[Alert, ...] = ()

    def to_dict(self) -> StatusPayload:
        return {
            "station": self.station,
            "boot": self.boot_id,
            "online": self.online,
            "ready": self.ready,
            "busy": self.busy,
            "error": self.error,
            "heartbeat": self.heartbeat,
            "mode": self.mode,
            "recipe": self.recipe,
            "recipe_number": self.recipe_number,
            "revision": self.revision,
            "backend": self.backend,
            "camera": self.camera,
            "camera_error": self.camera_error,
            "broker": self.broker,
            "broker_error": self.broker_error,
            "seq": self.seq,
            "skipped": self.skipped_frame_count,
            "repeats": self.duplicate_trigger_count,
            "counters": self.counters.to_dict(),
            "alerts": [alert.to_dict() for alert in self.alerts],
        }
