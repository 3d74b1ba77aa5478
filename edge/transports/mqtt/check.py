"""Verifies that the broker delivers the station's messages.

Mosquitto acknowledges subscriptions and publications that its access list denies. Only a received message is proof.
"""

import json
import secrets
import threading
from pathlib import Path

from paho.mqtt.client import MQTTMessage

from ...config.transports import BrokerAddress, MqttSettings
from ...core.errors import UserError
from ...core.failure import Failure
from ...core.reason_codes import ReasonCode
from ...core.status import Status
from .connection import MqttConnection
from .topics import SUBSCRIBED_SUFFIXES, build_topic

STATUS_INTERVAL_S = 1.0
ECHO_TIMEOUT_S = 3.0
CONNECT_TIMEOUT_S = 5.0


def describe_missing_echo(address: BrokerAddress, station_name: str) -> Failure:
    return Failure(
        ReasonCode.BROKER_ACCESS_DENIED,
        f"The broker at {address} did not deliver the station's own status within {ECHO_TIMEOUT_S:g} s. "
        f"Allow the station's user to read and write {build_topic(station_name, '#')} in the broker's access list.",
    )


def check_broker(settings: MqttSettings, station_directory: Path, station_name: str) -> None:
    """Connect and subscribe as the station would, and wait for a status. Raise UserError with the cause on failure.

    A running daemon's status serves as the proof. Without one, an offline status is published, which is not retained.
    """
    status_topic, status_received = build_topic(station_name, "status"), threading.Event()

    def handle_message(message: MQTTMessage) -> None:
        if message.topic == status_topic and not message.retain:
            status_received.set()

    topics = [build_topic(station_name, suffix) for suffix in SUBSCRIBED_SUFFIXES]
    client_id = f"siamese-edge-check-{secrets.token_hex(4)}"
    connection = MqttConnection(settings, station_directory, client_id, topics, handle_message)
    with connection.connect_once(CONNECT_TIMEOUT_S):
        if status_received.wait(2 * STATUS_INTERVAL_S):
            return
        status = Status(station_name, 0, online=False, error="The station is not running.")
        connection.publish(status_topic, json.dumps(status.to_dict()), qos=1)
        if not status_received.wait(ECHO_TIMEOUT_S):
            failure = describe_missing_echo(connection.address, station_name)
            raise UserError(failure.message, failure.reason_code)
