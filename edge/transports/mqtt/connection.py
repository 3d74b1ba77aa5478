"""A broker connection that reconnects by itself and never resends a message over a later connection."""

import logging
import socket
import ssl
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from paho.mqtt.client import PINGREQ, Client, MQTTMessage, MQTTMessageInfo
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode
from paho.mqtt.reasoncodes import ReasonCode as MqttReasonCode

from ...config.transports import BrokerAddress, MqttSettings
from ...core.errors import UserError
from ...core.failure import Failure
from ...core.reason_codes import ReasonCode
from ...runtime.stall_detector import TICK_INTERVAL_S, StallDetector
from .credentials import create_tls_context, read_password

logger = logging.getLogger(__name__)

RECONNECT_INTERVAL_S = 0.5
CLOSE_TIMEOUT_S = 2.0


class _PingingClient(Client):
    """Adds pings on demand, for which paho has no public API. Unlike a publish, a ping needs no permission."""

    def __init__(self, client_id: str) -> None:
        super().__init__(CallbackAPIVersion.VERSION2, client_id, reconnect_on_failure=False)
        self.stall_detector = StallDetector()
        self._is_ping_pending = False

    def send_ping(self) -> None:
        if not self._is_ping_pending:
            self._is_ping_pending = True
            self._send_simple_command(PINGREQ)

    def _handle_pingresp(self) -> MQTTErrorCode:
        self.stall_detector.record_tick()
        self._is_ping_pending = False
        return super()._handle_pingresp()


class MqttConnection:
    """Each connection uses a new paho client, because paho resends the unacknowledged messages of a reused one.

    `on_message` and `on_connect` run on the network thread and must not block. `before_connect` may set the will.
    With `measure_delay`, the broker is pinged every `TICK_INTERVAL_S` for `get_max_delay_s`.
    """

    def __init__(
        self,
        settings: MqttSettings,
        station_directory: Path,
        client_id: str,
        topics: Sequence[str] = (),
        on_message: Callable[[MQTTMessage], None] = lambda _: None,
        on_connect: Callable[[], None] = lambda: None,
        before_connect: Callable[[Client], None] = lambda _: None,
        *,
        measure_delay: bool = False,
        log_failures: bool = True,
    ) -> None:
        self.address = BrokerAddress.parse(settings.broker or "")
        self.failure: Failure | None = None
        """Why the last connection ended or failed. None while connected and before the first attempt has ended."""
        self.connected_at: float | None = None
        """Monotonic time at which the subscriptions were acknowledged. None while disconnected."""
        self._settings, self._client_id, self._topics = settings, client_id, topics
        self._message_callback, self._connect_callback, self._before_connect = on_message, on_connect, before_connect
        self._ping_interval_s = TICK_INTERVAL_S if measure_delay else None
        self._log_failures = log_failures
        self._password = read_password(settings, station_directory)
        self._tls_context = create_tls_context(settings, station_directory, self.address.tls)
        self._client: _PingingClient | None = None
        self._was_refused = False
        self._unacknowledged_messages: deque[tuple[float, MQTTMessageInfo]] = deque()
        self._lock = threading.Lock()
        self._close_event, self._disconnect_event = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run_reconnect_loop, name="broker", daemon=True)

    def __enter__(self) -> "MqttConnection":
        self.open()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_connected(self) -> bool:
        return self.connected_at is not None

    def open(self) -> None:
        """Start connecting in the background."""
        self._thread.start()

    def close(self) -> None:
        self.flush(CLOSE_TIMEOUT_S)
        self._close_event.set()
        self._disconnect_event.set()
        self._thread.join(CLOSE_TIMEOUT_S)

    @contextmanager
    def connect_once(self, timeout_s: float) -> Iterator[None]:
        """Connect for the duration of the block. Raise UserError with the cause if the first attempt fails."""
        self._log_failures, deadline = False, time.monotonic() + timeout_s
        with self:
            while not (self.is_connected or self.failure) and time.monotonic() < deadline:
                time.sleep(0.01)
            if not self.is_connected:
                message = f"The broker at {self.address} did not answer within {timeout_s:g} s. Check its address."
                failure = self.failure or Failure(ReasonCode.BROKER_DISCONNECTED, message)
                raise UserError(failure.message, failure.reason_code)
            yield

    def publish(self, topic: str, payload: str | bytes, qos: int = 0, retain: bool = False) -> bool:
        """Return False, and drop the message, if there is no connection."""
        with self._lock:
            if not (client := self._client) or not self.is_connected:
                return False
            message_info = client.publish(topic, payload, qos, retain)
            if qos and not message_info.rc:
                self._drop_acknowledged_messages()
                self._unacknowledged_messages.append((time.monotonic(), message_info))
            return not message_info.rc

    def get_ack_delay_s(self) -> float:
        """Return the age of the oldest unacknowledged QoS 1 message, or 0 if there is none."""
        with self._lock:
            self._drop_acknowledged_messages()
            return time.monotonic() - self._unacknowledged_messages[0][0] if self._unacknowledged_messages else 0.0

    def get_max_delay_s(self) -> float:
        """Return how long a message that arrives now may have been under way. 0 without `measure_delay`."""
        client = self._client
        return client.stall_detector.get_max_delay_s() if client and self._ping_interval_s else 0.0

    def flush(self, timeout_s: float) -> bool:
        """Wait until all messages of this connection are acknowledged. Return False on a timeout or disconnection."""
        deadline = time.monotonic() + timeout_s
        while self.is_connected and self.get_ack_delay_s() and time.monotonic() < deadline:
            self._close_event.wait(0.005)
        return self.is_connected and not self.get_ack_delay_s()

    def reconnect(self) -> None:
        """Disconnect cleanly after the messages already queued, and connect again."""
        self._disconnect_event.set()

    def _drop_acknowledged_messages(self) -> None:
        while self._unacknowledged_messages and self._unacknowledged_messages[0][1].is_published():
            self._unacknowledged_messages.popleft()

    def _run_reconnect_loop(self) -> None:
        while not self._close_event.is_set():
            self._disconnect_event.clear()
            try:
                self._run_connection()
            except ssl.SSLError as error:
                detail = error.verify_message if isinstance(error, ssl.SSLCertVerificationError) else error.reason
                self._set_failure(
                    ReasonCode.BROKER_TLS_FAILED,
                    f"failed the TLS handshake ({detail}). Check mqtt.ca_file, the certificates and the host name.",
                )
            except OSError as error:
                self._set_failure(
                    ReasonCode.BROKER_DISCONNECTED,
                    f"cannot be reached ({error.strerror or error}). Start it, or correct its address.",
                )
            self._close_event.wait(RECONNECT_INTERVAL_S)

    def _run_connection(self) -> None:
        """Connect, and return when the connection has ended."""
        client = self._create_client()
        self._before_connect(client)
        client.connect(self.address.host, self.address.port, self._settings.keepalive_s)
        self._client, self._was_refused = client, False
        client.loop_start()
        while not (self._close_event.is_set() or self._disconnect_event.wait(self._ping_interval_s)):
            if self.is_connected:
                client.send_ping()
        self.connected_at = self._client = None
        client.disconnect()
        client.loop_stop()

    def _create_client(self) -> _PingingClient:
        client = _PingingClient(self._client_id)
        client.on_socket_open = _set_tcp_nodelay
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_message = lambda _client, _data, message: _call_and_log_errors(self._message_callback, message)
        client.on_disconnect = self._on_disconnect
        client.max_inflight_messages = 0  # with a limit, QoS 0 messages would overtake the QoS 1 messages held back
        if self._settings.username:
            client.username_pw_set(self._settings.username, self._password)
        if self._tls_context:
            client.tls_set_context(self._tls_context)
        return client

    def _on_connect(self, client: Client, _data: None, _flags: object, reason: MqttReasonCode, _: object) -> None:
        if reason.is_failure:
            self._was_refused = True
            self._set_failure(
                ReasonCode.BROKER_AUTHENTICATION_FAILED,
                f"refused the sign-in ({reason}). Check mqtt.username and mqtt.password_file.",
            )
            return
        assert isinstance(client, _PingingClient)
        client.stall_detector.record_tick()  # no message can be older than the subscriptions that follow
        if self._topics:
            client.subscribe([(topic, 1) for topic in self._topics])
        else:
            self._mark_connected()

    def _on_subscribe(self, client: Client, _data: None, _id: int, reasons: list[MqttReasonCode], _: object) -> None:
        if refused_topics := [topic for topic, reason in zip(self._topics, reasons) if reason.is_failure]:
            self._was_refused = True
            self._set_failure(
                ReasonCode.BROKER_ACCESS_DENIED,
                f"refused a subscription to {refused_topics[0]}. Allow it in the broker's access list.",
            )
            client.disconnect()
        else:
            self._mark_connected()

    def _mark_connected(self) -> None:
        with self._lock:
            self._unacknowledged_messages.clear()
        if self.failure and self._log_failures:
            logger.info("Connected to the broker at %s.", self.address)
        self.connected_at, self.failure = time.monotonic(), None
        _call_and_log_errors(self._connect_callback)

    def _on_disconnect(self, *_: object) -> None:
        if not (self._was_refused or self._disconnect_event.is_set()):
            self._set_failure(
                ReasonCode.BROKER_DISCONNECTED,
                "was lost. Check it and the network."
                if self.is_connected
                else "closed the connection. Check whether it requires TLS (mqtts://) or a client certificate.",
            )
        self.connected_at = None
        self._disconnect_event.set()

    def _set_failure(self, reason_code: ReasonCode, description: str) -> None:
        failure = Failure(reason_code, f"The broker at {self.address} {description}")
        if failure != self.failure and self._log_failures:
            logger.warning("%s", failure.message)
        self.failure = failure


def _call_and_log_errors(callback: Callable[..., None], *arguments: object) -> None:
    """An exception that escapes from a callback would end paho's network thread silently."""
    try:
        callback(*arguments)
    except Exception as error:
        logger.error("A message from the broker could not be handled: %r", error)


def _set_tcp_nodelay(_client: Client, _data: None, client_socket: Any) -> None:
    client_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
