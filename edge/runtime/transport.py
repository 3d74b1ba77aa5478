"""The two-way interface between the daemon and a protocol. The implementations are in `edge.transports`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, TypeVar

from ..config.station import StationSettings
from ..core.failure import Failure
from ..core.history_channel import HistoryChannel
from ..core.record import Record
from ..core.schemas.commands import Command, CommandReply
from ..core.status import Alert, Status

_TransportT = TypeVar("_TransportT", bound="Transport")
ReplyCallback = Callable[[CommandReply], object]


@dataclass(frozen=True)
class TriggerRequest:
    """A trigger as a transport received it."""

    id: int
    expected_recipe_number: int | None = None
    rejection: Failure | None = None
    """If set, the result is an `error` with this cause and no frame is inspected."""
    max_delay_s: float = 0.0
    """Upper bound on the time that the trigger spent in the transport, such as in a stalled broker."""


@dataclass(frozen=True)
class TransportContext:
    """What the daemon offers to a transport. Any thread may use the callbacks while the transport is open.

    None of the callbacks blocks.
    """

    settings: StationSettings
    station_directory: Path
    initial_status: Status
    submit_trigger: Callable[[TriggerRequest], bool]
    """Queue a trigger. Returns False if no result will follow, as for a repeated id."""
    submit_command: Callable[[Command, str, ReplyCallback], None]
    """Queue a command, given the actor for the audit log and a callback that receives its one reply."""
    get_stall_limit_s: Callable[[], float]
    """The largest `max_delay_s` for which a trigger is still inspected. It depends on the camera's frame rate."""
    is_real_time: Callable[[], bool]
    """False while a recording plays without a PLC. A delayed verdict is then still valid."""


@dataclass(frozen=True)
class TransportHealth:
    trigger_failure: Failure | None = None
    """Why a trigger sent now would not be inspected. The station is then not ready."""
    connection_failure: Failure | None = None
    """The value of `Transport.get_connection_failure`."""
    broker: str | None = None
    """HOST:PORT for the status. If set, `connection_failure` is reported as the status's `broker_error`."""
    alerts: Mapping[str, Failure] = field(default_factory=dict)
    """The causes of alerts, by alert kind."""


class Transport:
    """One protocol. It passes triggers and commands to its `context`, and publishes results, status and alerts.

    The constructor validates the settings, and `open` starts the I/O. The inspection loop calls the `publish_`
    and `get_` methods, so they must not block. Every method has a default that does nothing.
    """

    name: ClassVar[str]
    """The actor in the audit log, and the value of `trigger.mode` that selects this transport's triggers."""

    def __init__(self, context: TransportContext) -> None:
        self.context = context

    def __enter__(self: _TransportT) -> _TransportT:
        self.open()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_trigger_source(self) -> bool:
        return self.context.settings.trigger.mode == self.name

    def open(self) -> None:
        """Start the I/O without waiting for a peer. Raise UserError if a local resource is unavailable."""

    def close(self) -> None:
        """Flush what has been published and stop the I/O, within a few seconds."""

    def publish_result(self, record: Record) -> None:
        """Deliver a result now or drop it. A verdict must never be queued for a later connection."""

    def publish_status(self, status: Status) -> None:
        """Called at each heartbeat, and when the recipe or the mode changes."""

    def publish_alert(self, alert: Alert) -> None:
        """Called when an alert is raised and when it is cleared."""

    def publish_startup_failure(self, status: Status) -> None:
        """Report that the daemon failed to start. The transport is not open, and may block for a few seconds."""

    def discard_result(self, trigger_id: int) -> None:
        """Called before each trigger is queued. Drop any readable result of an earlier part with the same id."""

    def get_connection_failure(self) -> Failure | None:
        """Return why results cannot be delivered now. The playback of a recording pauses meanwhile."""
        return None

    def get_health(self) -> TransportHealth:
        """Called once per heartbeat. An alert for a single event, such as an invalid trigger, is returned once."""
        return TransportHealth(connection_failure=self.get_connection_failure())

    def get_history_channel(self) -> HistoryChannel | None:
        """Return the channel for stored results, if the protocol carries them."""
        return None
