"""Triggers, commands, results, status and alerts over MQTT. docs/plc-and-scada.md lists the topics."""

import json
import math
import time
from collections import deque
from contextlib import suppress
from dataclasses import replace

from paho.mqtt.client import Client, MQTTMessage

from ...core.errors import UserError
from ...core.failure import Failure
from ...core.reason_codes import ReasonCode
from ...core.record import Record
from ...core.schemas.commands import CommandReply, TeachCommand, encode_reply, parse_command
from ...core.status import Alert, Status
from ...runtime.transport import Transport, TransportContext, TransportHealth
from .. import compact
from .backlog import BacklogDetector
from .check import ECHO_TIMEOUT_S, STATUS_INTERVAL_S, describe_missing_echo
from .connection import CLOSE_TIMEOUT_S, MqttConnection
from .history_channel import MqttHistoryChannel
from .topics import SUBSCRIBED_SUFFIXES, build_topic, parse_trigger

DUPLICATE_NAME_HOLD_S = 3 * STATUS_INTERVAL_S
MAX_PENDING_ALERTS = 200
_STALE_TRIGGER = Failure(
    ReasonCode.STALE_TRIGGER,
    "The trigger is in the first QoS 1 or 2 burst of this connection, so it may have been queued in the PLC during "
    "an outage. Publish triggers with QoS 0.",
)
_RETAINED_TRIGGER = Failure(
    ReasonCode.INVALID_TRIGGER, "A retained trigger was ignored. Publish triggers without the retain flag."
)
_MALFORMED_TRIGGER = Failure(
    ReasonCode.INVALID_TRIGGER,
    "A trigger was ignored: it is not a decimal id below 2^32. Send 17, or 17,3 to expect recipe 3.",
)
_RETAINED_COMMAND = Failure(
    ReasonCode.INVALID_COMMAND, "A retained command would run at every reconnection. Publish it without the flag."
)
_TEACHING_DISABLED = Failure(
    ReasonCode.TEACHING_DISABLED, "Teaching over MQTT is off. Set mqtt.teaching to true in station.yaml."
)


class MqttTransport(Transport):
    name = "mqtt"

    def __init__(self, context: TransportContext) -> None:
        super().__init__(context)
        self._settings, self._status = context.settings.mqtt, context.initial_status
        self._status_published_at = self._duplicate_name_seen_at = -math.inf
        self._has_echo = False
        """Whether the broker has returned this station's status over the current connection."""
        self._echo_deadline = math.inf
        """Monotonic time by which the oldest status without an echo must come back."""
        self._backlog_detector = BacklogDetector()
        self._ignored_trigger: Failure | None = None
        self._pending_alerts: deque[Alert] = deque(maxlen=MAX_PENDING_ALERTS)
        self._client_id = f"siamese-edge-{self._status.boot_id}"
        self.connection = MqttConnection(
            self._settings,
            context.station_directory,
            self._client_id,
            topics=[self._build_topic(suffix) for suffix in SUBSCRIBED_SUFFIXES],
            on_message=self._on_message,
            before_connect=self._prepare_connection,
            measure_delay=self.is_trigger_source,
        )
        self._history_channel = MqttHistoryChannel(
            self._create_publisher("history"),
            self._build_topic("history"),
            is_broker_healthy=lambda: self.get_connection_failure() is None,
        )

    def open(self) -> None:
        self.connection.open()
        self._history_channel.connection.open()

    def close(self) -> None:
        self._history_channel.connection.close()
        self.connection.close()

    def publish_result(self, record: Record) -> None:
        # A stalled broker would deliver the verdict late. An `error` passes no part, so it may be late.
        if record.result.verdict != "error" and self.context.is_real_time() and (stall := self._get_ack_stall()):
            record = _withhold_verdict(record, stall)
        self._publish("compact/binary", compact.encode_result_binary(record))
        self._publish("compact/json", compact.encode_result_json(record))
        self._publish("result", record.to_json())

    def publish_status(self, status: Status) -> None:
        has_changed, self._status = _get_change_key(status) != _get_change_key(self._status), status
        self._publish("compact/status", compact.encode_status_json(status), qos=1)
        now = time.monotonic()
        if self.connection.is_connected and (has_changed or now - self._status_published_at >= STATUS_INTERVAL_S):
            self._status_published_at, self._echo_deadline = now, min(self._echo_deadline, now + ECHO_TIMEOUT_S)
            self._publish("status", json.dumps(status.to_dict()), qos=1, retain=True)
        self._publish_pending_alerts()

    def publish_alert(self, alert: Alert) -> None:
        self._pending_alerts.append(alert)
        self._publish_pending_alerts()

    def publish_startup_failure(self, status: Status) -> None:
        connection = self._create_publisher("startup")
        with suppress(UserError), connection.connect_once(CLOSE_TIMEOUT_S):
            connection.publish(self._build_topic("status"), json.dumps(status.to_dict()), qos=1, retain=True)
            connection.publish(self._build_topic("compact/status"), compact.encode_status_json(status), qos=1)

    def get_connection_failure(self) -> Failure | None:
        address = self.connection.address
        connecting = Failure(ReasonCode.BROKER_DISCONNECTED, f"Connecting to the broker at {address}.")
        if not self.connection.is_connected:
            return self.connection.failure or connecting
        if stall := self._get_ping_stall() or self._get_ack_stall():
            return stall
        if time.monotonic() > self._echo_deadline:
            return describe_missing_echo(address, self._status.station)
        return None if self._has_echo else connecting

    def get_health(self) -> TransportHealth:
        connection_failure = self.get_connection_failure()
        ignored_trigger, self._ignored_trigger = self._ignored_trigger, None
        is_denied = connection_failure and connection_failure.reason_code == ReasonCode.BROKER_ACCESS_DENIED
        alerts = {
            "duplicate_name": self._get_duplicate_name_failure(),
            "bad_trigger": ignored_trigger,
            "broker": connection_failure if is_denied else None,
        }
        return TransportHealth(
            trigger_failure=(alerts["duplicate_name"] or connection_failure) if self.is_trigger_source else None,
            connection_failure=connection_failure,
            broker=str(self.connection.address),
            alerts={kind: failure for kind, failure in alerts.items() if failure},
        )

    def get_history_channel(self) -> MqttHistoryChannel:
        return self._history_channel

    def _build_topic(self, suffix: str) -> str:
        return build_topic(self._status.station, suffix)

    def _create_publisher(self, purpose: str) -> MqttConnection:
        client_id = f"{self._client_id}-{purpose}"
        return MqttConnection(self._settings, self.context.station_directory, client_id, log_failures=False)

    def _publish(self, suffix: str, payload: str | bytes, qos: int = 0, retain: bool = False) -> bool:
        return self.connection.publish(self._build_topic(suffix), payload, qos, retain)

    def _publish_reply(self, reply: CommandReply) -> None:
        self._publish("reply", encode_reply(reply), qos=1)

    def _publish_pending_alerts(self) -> None:
        """Unlike verdicts, alerts are kept until the broker is available."""
        while self._pending_alerts and not self.get_connection_failure():
            message = self._pending_alerts[0].to_message(self._status.station, self._status.boot_id)
            if not self._publish("alert", json.dumps(message), qos=1):
                return
            self._pending_alerts.popleft()

    def _get_ping_stall(self) -> Failure | None:
        return self._describe_stall(self.connection.get_max_delay_s(), self.context.get_stall_limit_s())

    def _get_ack_stall(self) -> Failure | None:
        return self._describe_stall(self.connection.get_ack_delay_s(), self._settings.stall_ms / 1000)

    def _describe_stall(self, delay_s: float, limit_s: float) -> Failure | None:
        if delay_s <= limit_s:
            return None
        return Failure(
            ReasonCode.BROKER_STALLED,
            f"The broker at {self.connection.address} stalled for more than {limit_s * 1000:.0f} ms. "
            "Check it, the network and this device's load.",
        )

    def _get_duplicate_name_failure(self) -> Failure | None:
        if time.monotonic() - self._duplicate_name_seen_at >= DUPLICATE_NAME_HOLD_S:
            return None
        return Failure(
            ReasonCode.DUPLICATE_STATION_NAME,
            f"Another station on this broker is also named {self._status.station}. Rename one in station.yaml.",
        )

    def _prepare_connection(self, client: Client) -> None:
        self._has_echo, self._echo_deadline, self._status_published_at = False, math.inf, -math.inf
        self._backlog_detector = BacklogDetector()
        will = replace(self._status, online=False, ready=False, busy=False, error="The station's connection was lost.")
        client.will_set(self._build_topic("status"), json.dumps(will.to_dict()), qos=1, retain=True)

    def _on_message(self, message: MQTTMessage) -> None:
        suffix = message.topic.rpartition("/")[2]
        if suffix == "trigger":
            self._handle_trigger(message)
        elif suffix == "command":
            self._handle_command(message)
        elif not message.retain:
            with suppress(ValueError, KeyError, TypeError, RecursionError):
                status = json.loads(message.payload)
                self._handle_status(status["boot"], status["online"])

    def _handle_trigger(self, message: MQTTMessage) -> None:
        if message.retain or not (request := parse_trigger(bytes(message.payload))):
            self._ignored_trigger = _RETAINED_TRIGGER if message.retain else _MALFORMED_TRIGGER
        elif not self.is_trigger_source:
            self._ignored_trigger = Failure(
                ReasonCode.WRONG_TRIGGER_MODE,
                f"A trigger over MQTT was ignored, because trigger.mode is {self.context.settings.trigger.mode}. "
                "Run with --trigger mqtt.",
            )
        else:
            stale = _STALE_TRIGGER if self._backlog_detector.check_trigger(message.qos, time.monotonic()) else None
            rejection = stale or self._get_duplicate_name_failure() or self.get_connection_failure()
            max_delay_s = self.connection.get_max_delay_s()
            self.context.submit_trigger(replace(request, rejection=rejection, max_delay_s=max_delay_s))

    def _handle_command(self, message: MQTTMessage) -> None:
        if not message.payload:  # an empty payload deletes a retained message
            return
        command = parse_command(bytes(message.payload))
        if message.retain:
            self._publish_reply(CommandReply(command.id, _RETAINED_COMMAND))
        elif isinstance(command, TeachCommand) and not self._settings.teaching:
            self._publish_reply(CommandReply(command.id, _TEACHING_DISABLED))
        else:
            self.context.submit_command(command, self.name, self._publish_reply)

    def _handle_status(self, boot_id: int, is_online: bool) -> None:
        if boot_id == self._status.boot_id:
            self._has_echo, self._echo_deadline = True, math.inf
        elif is_online:
            self._duplicate_name_seen_at = time.monotonic()
        if not is_online:  # the late will of an earlier connection has replaced the retained status
            self._status_published_at = -math.inf


def _withhold_verdict(record: Record, stall: Failure) -> Record:
    result = replace(
        record.result,
        verdict="error",
        score=None,
        fault=None,
        matches=(),
        box=None,
        reason=f"{stall.message} The verdict would be late, and is only in the history.",
        reason_code=stall.reason_code,
    )
    return replace(record, result=result, normalized_score=None)


def _get_change_key(status: Status) -> object:
    """Return the fields whose change is published at once, without waiting for `STATUS_INTERVAL_S`."""
    alert_keys = [(alert.kind, alert.fault, alert.reason_code) for alert in status.alerts]
    return status.online, status.ready, status.mode, status.recipe_number, status.revision, alert_keys
