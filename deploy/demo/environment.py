"""The demo station's environment: an MQTT broker, a simulated belt, and a simulated PLC."""

import json
import queue
import socket
import time
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

from iotcore import Broker
from paho.mqtt.client import MQTTMessage

from ...edge.config.transports import MqttSettings
from ...edge.config.trigger import TriggerSettings
from ...edge.core.errors import UserError
from ...edge.core.types import Image
from ...edge.runtime.daemon import Daemon
from ...edge.station.station import Station
from ...edge.transports.mqtt.connection import MqttConnection
from ...edge.transports.mqtt.transport import MqttTransport
from .belt import Belt

TIMEOUT_S = 60
Message = dict[str, Any]


class DemoMqttTransport(MqttTransport):
    """Restores the QoS 0 with which the demo publishes its triggers.

    iotcore delivers every message at the subscription's QoS 1, so the first trigger would be rejected as queued.
    """

    def _handle_trigger(self, message: MQTTMessage) -> None:
        message.qos = 0
        super()._handle_trigger(message)


class DemoEnvironment:
    """Triggers the daemon over MQTT as a PLC would, and queues the messages that the daemon publishes."""

    def __init__(self, daemon: Daemon, belt: Belt, daemon_future: Future[None]) -> None:
        self.daemon, self.belt, self._daemon_future = daemon, belt, daemon_future
        settings = daemon.station.settings
        self.topic_prefix = f"siamese-edge/{settings.name}"
        self.received_messages = {suffix: queue.SimpleQueue[Message]() for suffix in ("result", "alert", "reply")}
        topics = [f"{self.topic_prefix}/{suffix}" for suffix in self.received_messages]
        self.connection = MqttConnection(settings.mqtt, daemon.station.directory, "demo-plc", topics, self._on_message)
        self._trigger_id = 0

    def inspect_part(self, image: Image, travel_s: float = 0.0) -> Message:
        """Move a part into view, send a trigger, and return the result message with that trigger's id."""
        self.belt.present_part(image, travel_s)
        self._trigger_id += 1
        self.publish_message("trigger", str(self._trigger_id))
        while (result := self.receive_message("result"))["trigger"] != self._trigger_id:
            pass
        return result

    def publish_message(self, topic_suffix: str, payload: str) -> None:
        self.connection.publish(f"{self.topic_prefix}/{topic_suffix}", payload)

    def receive_message(self, topic_suffix: str) -> Message:
        """Return the oldest unread message of a topic, waiting for one if necessary."""
        messages = self.received_messages[topic_suffix]
        self.wait_until(lambda: not messages.empty(), f"a message on {self.topic_prefix}/{topic_suffix}")
        return messages.get()

    def wait_until(self, condition: Callable[[], object], description: str) -> None:
        """Poll `condition`. Raises UserError after `TIMEOUT_S`, or the daemon's exception if it has failed."""
        deadline = time.monotonic() + TIMEOUT_S
        while not condition():
            if self._daemon_future.done():
                self._daemon_future.result()
            if time.monotonic() > deadline:
                raise UserError(
                    f"Timed out after {TIMEOUT_S} s waiting for {description}. Run the demo on a less busy machine."
                )
            time.sleep(0.01)

    def _on_message(self, message: MQTTMessage) -> None:
        self.received_messages[message.topic.rpartition("/")[2]].put(json.loads(message.payload))


@contextmanager
def start_environment(station: Station) -> Generator[DemoEnvironment]:
    """Start a broker, and the station's daemon on a thread. Yields once the daemon accepts triggers."""
    with ExitStack() as stack:
        broker = stack.enter_context(Broker(port=_find_free_port(), listen="127.0.0.1"))
        # The belt waits for each verdict, so long timeouts are safe, and they prevent errors on a slow machine.
        mqtt = MqttSettings(broker=f"mqtt://127.0.0.1:{broker.port}", teaching=True, stall_ms=TIMEOUT_S * 1000)
        trigger = TriggerSettings(mode="mqtt", deadline_ms=TIMEOUT_S * 1000)
        station.settings = station.settings.model_copy(update={"mqtt": mqtt, "trigger": trigger})
        belt = Belt()
        daemon = stack.enter_context(Daemon(station, [DemoMqttTransport], belt))
        daemon_future = stack.enter_context(ThreadPoolExecutor(1, "loop")).submit(daemon.run)
        stack.callback(daemon.stop)
        environment = DemoEnvironment(daemon, belt, daemon_future)
        connection = environment.connection
        stack.enter_context(connection)
        environment.wait_until(lambda: connection.is_connected and daemon.status.ready, "the station to be ready")
        yield environment


def _find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
