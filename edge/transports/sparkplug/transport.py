"""The station as a Sparkplug B 3.0 edge node, on a broker connection of its own."""

import hashlib
import json
import threading
from contextlib import suppress
from pathlib import Path

from paho.mqtt.client import Client, MQTTMessage

from ...core.record import Record
from ...core.status import Status
from ...runtime.transport import Transport, TransportContext
from ...utils.files import write_atomically
from ..mqtt.connection import MqttConnection
from .payload import Metric, decode_true_metric_names, encode_payload

REBIRTH_METRIC = "Node Control/Rebirth"
BD_SEQ_FILE_NAME = "sparkplug-bdseq"
SEQUENCE_MODULUS = 256


class SparkplugTransport(Transport):
    """A host takes the node offline on an NDEATH whose `bdSeq` equals that of the latest NBIRTH.

    After a power cut the broker still holds the old session and its will. Two measures keep that will from ending
    the new session: the client id is constant, so the broker closes the old session before it accepts the new one,
    and `bdSeq` continues across restarts.
    """

    name = "sparkplug"

    def __init__(self, context: TransportContext) -> None:
        super().__init__(context)
        self._settings, self._node_id = context.settings.sparkplug, context.initial_status.station
        self._metrics = {**_build_status_metrics(context.initial_status), **_build_result_metrics(None)}
        self._published_metrics: dict[str, Metric] | None = None
        """The values that the host has received. None until the NBIRTH of the current session."""
        self._bd_seq_path = context.station_directory / BD_SEQ_FILE_NAME
        self._bd_seq = self._next_bd_seq = _read_bd_seq(self._bd_seq_path)
        self._sequence_number = 0
        self._is_host_online, self._host_timestamp = False, 0
        self._lock = threading.RLock()
        topics = [self._build_topic("NCMD")]
        if self._settings.primary_host:
            topics.append(f"spBv1.0/STATE/{self._settings.primary_host}")
        node_hash = hashlib.sha256(f"{self._settings.group}/{self._node_id}".encode()).hexdigest()[:16]
        self.connection = MqttConnection(
            context.settings.mqtt,
            context.station_directory,
            f"siamese-edge-sparkplug-{node_hash}",
            topics,
            on_message=self._on_message,
            on_connect=self._on_connect,
            before_connect=self._prepare_connection,
        )

    def open(self) -> None:
        self.connection.open()

    def close(self) -> None:
        self._publish_ndeath()
        self.connection.close()

    def publish_result(self, record: Record) -> None:
        self._update_metrics(_build_result_metrics(record))

    def publish_status(self, status: Status) -> None:
        self._update_metrics(_build_status_metrics(status))

    def _update_metrics(self, metrics: dict[str, Metric]) -> None:
        with self._lock:
            self._metrics.update(metrics)
            if (published := self._published_metrics) is not None:
                changed = {name: metric for name, metric in self._metrics.items() if metric != published[name]}
                if changed:
                    self._publish_metrics("NDATA", changed, self._sequence_number + 1)

    def _publish_metrics(self, message_type: str, metrics: dict[str, Metric], sequence_number: int) -> None:
        self._sequence_number, self._published_metrics = sequence_number % SEQUENCE_MODULUS, dict(self._metrics)
        self.connection.publish(self._build_topic(message_type), encode_payload(metrics, self._sequence_number))

    def _publish_nbirth(self) -> None:
        with self._lock:
            if self._is_host_online:
                self._metrics.update(_build_result_metrics(None))  # an NBIRTH must not repeat an old verdict
                session_metrics = {"bdSeq": Metric(int, self._bd_seq), REBIRTH_METRIC: Metric(bool, False)}
                self._publish_metrics("NBIRTH", {**session_metrics, **self._metrics}, 0)

    def _publish_ndeath(self) -> None:
        """The broker does not publish the will after a clean disconnection."""
        with self._lock:
            self._is_host_online, self._published_metrics = False, None
            self.connection.publish(self._build_topic("NDEATH"), self._encode_ndeath(), qos=1)

    def _encode_ndeath(self) -> bytes:
        return encode_payload({"bdSeq": Metric(int, self._bd_seq)}, None)

    def _prepare_connection(self, client: Client) -> None:
        with self._lock:
            self._bd_seq, self._published_metrics = self._next_bd_seq, None
            self._is_host_online = not self._settings.primary_host
        client.will_set(self._build_topic("NDEATH"), self._encode_ndeath(), qos=1)

    def _on_connect(self) -> None:
        self._next_bd_seq = (self._bd_seq + 1) % SEQUENCE_MODULUS
        with suppress(OSError):  # on a full disk, the constant client id still orders the old will first
            write_atomically(self._bd_seq_path, str(self._next_bd_seq).encode())
        self._publish_nbirth()

    def _on_message(self, message: MQTTMessage) -> None:
        if message.topic != self._build_topic("NCMD"):
            state = json.loads(message.payload)
            self._handle_host_state(state["online"], state["timestamp"])
        elif not message.retain and REBIRTH_METRIC in decode_true_metric_names(bytes(message.payload)):
            self._publish_nbirth()

    def _handle_host_state(self, is_online: bool, timestamp: int) -> None:
        if timestamp < self._host_timestamp:
            return  # from an earlier session of the host
        self._host_timestamp = timestamp
        if is_online and not self._is_host_online:
            self._is_host_online = True
            self._publish_nbirth()
        elif not is_online and self._is_host_online:
            self._publish_ndeath()
            self.connection.reconnect()

    def _build_topic(self, message_type: str) -> str:
        return f"spBv1.0/{self._settings.group}/{message_type}/{self._node_id}"


def _read_bd_seq(path: Path) -> int:
    """Return the `bdSeq` of the next session, or 0 if the file is missing or damaged."""
    try:
        return int(path.read_bytes()) % SEQUENCE_MODULUS
    except (OSError, ValueError):
        return 0


def _build_status_metrics(status: Status) -> dict[str, Metric]:
    alert_names = (f"{alert.kind} {alert.fault or ''}".strip() for alert in status.alerts)
    return {
        "Status/Ready": Metric(bool, status.ready),
        "Status/Busy": Metric(bool, status.busy),
        "Status/Error": Metric(str, status.error),
        "Status/Mode": Metric(str, status.mode),
        "Status/Recipe": Metric(str, status.recipe),
        "Status/Recipe Number": Metric(int, status.recipe_number),
        "Status/Revision": Metric(int, status.revision),
        "Status/Boot": Metric(int, status.boot_id),
        "Status/Heartbeat": Metric(int, status.heartbeat),
        "Status/Alerts": Metric(str, ", ".join(alert_names)),
        "Counters/Lot": Metric(str, status.counters.lot),
        "Counters/Total": Metric(int, status.counters.total),
        "Counters/Ok": Metric(int, status.counters.ok),
        "Counters/Nok": Metric(int, status.counters.nok),
        "Counters/Error": Metric(int, status.counters.error),
    }


def _build_result_metrics(record: Record | None) -> dict[str, Metric]:
    """Without a record, the code is 0 and all other metrics are null."""
    result = record and record.result
    return {
        "Result/Id": Metric(int, record and record.id),
        "Result/Code": Metric(int, int(record.code) if record else 0),
        "Result/Trigger": Metric(int, result and result.trigger),
        "Result/Verdict": Metric(str, result and result.verdict),
        "Result/Fault": Metric(str, result and result.fault),
        "Result/Score": Metric(float, result and result.score),
        "Result/Threshold": Metric(float, result and result.threshold),
    }
