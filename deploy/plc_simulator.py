"""Simulates the PLC's side of the trigger handshake, to commission a station without a PLC."""

import json
import queue
import secrets
import struct
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from paho.mqtt.client import MQTTMessage
from pymodbus.client import ModbusTcpClient
from pymodbus.exceptions import ModbusException

from ..edge.config.transports import MqttSettings
from ..edge.core.errors import UserError
from ..edge.core.record import Code
from ..edge.core.schemas.compact import RESULT_STRUCT, STATUS_STRUCT, CompactResult, CompactStatus
from ..edge.transports import modbus
from ..edge.transports.mqtt.connection import MqttConnection
from ..edge.transports.mqtt.topics import build_topic

SCAN_INTERVAL_S = 0.002
RECONNECT_INTERVAL_S = 0.1
READY_TIMEOUT_S = 10


class PlcClient(Protocol):
    status: CompactStatus | None
    """The station's latest status. None until one is received."""

    def reset_trigger(self) -> None:
        """Clear a trigger id that an earlier client has left behind."""
        ...

    def send_trigger(self, trigger_id: int, expected_recipe: int) -> None:
        """An `expected_recipe` of 0 accepts any recipe."""
        ...

    def poll_results(self) -> list[CompactResult]:
        """Block for about `SCAN_INTERVAL_S`, and return the results that are new since the previous call."""
        ...

    def describe_missing_status(self) -> str:
        """Return the error message for a station that has sent no status."""
        ...


@dataclass(frozen=True)
class TriggerOutcome:
    trigger_id: int
    result: CompactResult | None
    """None if no result arrived before the timeout."""
    elapsed_ms: float

    @property
    def is_pass(self) -> bool:
        """Whether the reject gate would let the part through."""
        return self.result is not None and self.result.code == Code.PASS


def wait_for_ready(client: PlcClient) -> CompactStatus:
    """Return the station's status once it is ready, or its latest status after `READY_TIMEOUT_S`."""
    timeout_at = time.monotonic() + READY_TIMEOUT_S
    while not (client.status and client.status.ready) and time.monotonic() < timeout_at:
        client.poll_results()
    if not client.status:
        raise UserError(client.describe_missing_status())
    client.reset_trigger()
    return client.status


def send_triggers(
    client: PlcClient, trigger_ids: Iterable[int], interval_s: float, timeout_s: float, expected_recipe: int = 0
) -> Iterator[TriggerOutcome]:
    """Send a trigger every `interval_s`, without waiting for the previous result, and yield each outcome."""
    trigger_ids, sent_at_by_id = iter(trigger_ids), dict[int, float]()
    next_id, next_trigger_at = next(trigger_ids, None), time.monotonic()
    while next_id is not None or sent_at_by_id:
        if next_id is not None and (now := time.monotonic()) >= next_trigger_at:
            sent_at_by_id[next_id], next_trigger_at = now, now + interval_s
            client.send_trigger(next_id, expected_recipe)
            next_id = next(trigger_ids, None)
        results = {result.trigger: result for result in client.poll_results()}
        for trigger_id, sent_at in list(sent_at_by_id.items()):
            elapsed_s = time.monotonic() - sent_at
            if elapsed_s > timeout_s or trigger_id in results:
                del sent_at_by_id[trigger_id]
                yield TriggerOutcome(
                    trigger_id, results[trigger_id] if elapsed_s <= timeout_s else None, elapsed_s * 1000
                )


class MqttPlcClient:
    """The caller opens and closes `connection`."""

    def __init__(self, settings: MqttSettings, station_directory: Path, station_name: str) -> None:
        self.status: CompactStatus | None = None
        self._station_name, self._results = station_name, queue.SimpleQueue[CompactResult]()
        topics = [build_topic(station_name, "compact/binary"), build_topic(station_name, "compact/status")]
        client_id = f"siamese-edge-plc-{secrets.token_hex(4)}"
        self.connection = MqttConnection(settings, station_directory, client_id, topics, self._on_message)

    def reset_trigger(self) -> None:
        """MQTT triggers are not retained, so there is nothing to clear."""

    def send_trigger(self, trigger_id: int, expected_recipe: int) -> None:
        payload = f"{trigger_id},{expected_recipe}" if expected_recipe else str(trigger_id)
        self.connection.publish(build_topic(self._station_name, "trigger"), payload)

    def poll_results(self) -> list[CompactResult]:
        with suppress(queue.Empty):
            return [self._results.get(timeout=SCAN_INTERVAL_S)]
        return []

    def describe_missing_status(self) -> str:
        if not self.connection.is_connected:
            return "There is no connection to the broker, so no trigger was sent."
        return (
            f"No station named {self._station_name!r} is on the broker at {self.connection.address}. "
            "Start it, or check --name."
        )

    def _on_message(self, message: MQTTMessage) -> None:
        if message.topic.endswith("/status"):
            self.status = CompactStatus(**json.loads(message.payload))
        else:
            self._results.put(CompactResult(*RESULT_STRUCT.unpack(message.payload)))


class ModbusPlcClient:
    def __init__(self, host: str, port: int) -> None:
        self.status: CompactStatus | None = None
        self._address, self._previous_slots = f"{host}:{port}", set[CompactResult]()
        self._client = ModbusTcpClient(host, port=port, timeout=1, retries=0)

    def reset_trigger(self) -> None:
        self.send_trigger(0, 0)

    def send_trigger(self, trigger_id: int, expected_recipe: int) -> None:
        with suppress(ModbusException, OSError):
            self._client.write_registers(modbus.EXPECTED_RECIPE, [expected_recipe, *divmod(trigger_id, 2**16)])

    def poll_results(self) -> list[CompactResult]:
        time.sleep(SCAN_INTERVAL_S)
        register_count = modbus.END_ADDRESS - modbus.STATUS_ADDRESS
        try:
            registers = self._client.read_holding_registers(modbus.STATUS_ADDRESS, count=register_count).registers
            data = struct.pack(f">{len(registers)}H", *registers)
            self.status = CompactStatus(*STATUS_STRUCT.unpack_from(data))
        except (ModbusException, OSError, struct.error):
            self._client.close()
            time.sleep(RECONNECT_INTERVAL_S)
            return []
        slots = {CompactResult(*fields) for fields in RESULT_STRUCT.iter_unpack(data[STATUS_STRUCT.size :])}
        new_slots, self._previous_slots = slots - self._previous_slots, slots
        return [result for result in new_slots if result.code]

    def describe_missing_status(self) -> str:
        return (
            f"No station answers Modbus at {self._address}. Run it with --trigger modbus, and check the address and "
            "modbus.allowed_clients."
        )

    def close(self) -> None:
        self._client.close()
