"""The `history` topic, on a broker connection of its own."""

from collections.abc import Callable
from dataclasses import dataclass

from .connection import MqttConnection


@dataclass(frozen=True)
class MqttHistoryChannel:
    """Implements `HistoryChannel`."""

    connection: MqttConnection
    topic: str
    is_broker_healthy: Callable[[], bool]
    """From the live connection. A broker that denies access still acknowledges, and the results would be lost."""

    @property
    def connected_at(self) -> float | None:
        return self.connection.connected_at if self.is_broker_healthy() else None

    def publish(self, payload: str) -> bool:
        return self.is_broker_healthy() and self.connection.publish(self.topic, payload, qos=1)

    def flush(self, timeout_s: float) -> bool:
        connected_at = self.connection.connected_at
        return self.connection.flush(timeout_s) and self.connection.connected_at == connected_at
