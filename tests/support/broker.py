"""A real Mosquitto on loopback that a test can kill and suspend, and a client that records what it receives.

with Broker(tmp_path) as broker, broker.create_subscriber() as scada:
    ...  # start a daemon with --broker broker.url
    scada.wait_for_payload("status", lambda status: status["ready"])
    assert scada.trigger_and_wait("station-name", 17)["verdict"] == "nok"
"""

import getpass
import json
import os
import signal
import socket
import subprocess
import threading
import time
from collections import defaultdict

import paho.mqtt.client as mqtt

from tests.support.requirements import require_program

TIMEOUT_S = 60


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, description="a condition", timeout=TIMEOUT_S):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {description}"
        time.sleep(0.01)
    return value


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def suspend_process(process):
    """Send SIGSTOP to a child process, and return once all its threads have stopped."""
    process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, process.pid, os.WSTOPPED)


class Broker:
    """`config` is appended to mosquitto.conf. Entering starts it, and `start()` restarts it on the same port."""

    def __init__(self, directory, config="allow_anonymous true"):
        self.port = find_free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.process = None
        self._config_path = directory / f"mosquitto-{self.port}.conf"
        self._config_path.write_text(
            f"user {getpass.getuser()}\nset_tcp_nodelay true\nlog_dest none\nlistener {self.port} 127.0.0.1\n{config}\n"
        )

    def start(self):
        self.process = subprocess.Popen([require_program("mosquitto"), "-c", self._config_path])
        wait_until(lambda: self.process.poll() is not None or is_listening(self.port), "Mosquitto")
        assert self.process.poll() is None, "Mosquitto did not start"
        return self

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def suspend(self):
        suspend_process(self.process)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def create_subscriber(self, topic="siamese-edge/#", prepare=None):
        return Subscriber(self.port, topic, prepare)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


class Subscriber:
    """Subscribes on construction and after each outage. `prepare(client)` may set up TLS or a password.

    Messages are grouped by kind: the topic without its first two levels, such as "result" or "compact/json".
    """

    def __init__(self, port, topic, prepare=None):
        self.messages = []
        self.subscribed = threading.Event()
        self._payloads_by_kind = defaultdict(list)
        self.client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        self.client.on_connect = lambda client, *_: client.subscribe(topic, qos=1)
        self.client.on_subscribe = lambda *_: self.subscribed.set()
        self.client.on_disconnect = lambda *_: self.subscribed.clear()
        self.client.on_socket_open = lambda _, __, sock: sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.client.on_message = self._on_message
        self.client.reconnect_delay_set(0.1, 0.1)
        if prepare:
            prepare(self.client)
        self.client.connect("127.0.0.1", port)
        self.client.loop_start()
        assert self.subscribed.wait(TIMEOUT_S)

    def _on_message(self, _client, _userdata, message):
        self.messages.append(message)
        try:
            payload = json.loads(message.payload)
        except (ValueError, RecursionError):
            payload = message.payload
        self._payloads_by_kind[message.topic.split("/", 2)[-1]].append(payload)

    def get_payloads(self, kind):
        """Return the payloads received so far, oldest first. JSON is decoded."""
        return list(self._payloads_by_kind[kind])

    def wait_for_payload(self, kind, matches=lambda _: True, skip=0, timeout=TIMEOUT_S):
        """Return the first past or future payload that matches, ignoring the first `skip` payloads."""
        return wait_until(lambda: list(filter(matches, self.get_payloads(kind)[skip:])), f"a {kind}", timeout)[0]

    def wait_for_next_payload(self, kind, matches=lambda _: True):
        """Return the first future payload that matches."""
        return self.wait_for_payload(kind, matches, skip=len(self._payloads_by_kind[kind]))

    def publish(self, topic, payload, retain=False):
        self.client.publish(topic, json.dumps(payload) if isinstance(payload, dict) else payload, retain=retain)

    def trigger_and_wait(self, station_name, trigger_id):
        """Publish a trigger as a PLC would, and return its result."""
        result_count = len(self._payloads_by_kind["result"])
        self.publish(f"siamese-edge/{station_name}/trigger", str(trigger_id))
        return self.wait_for_payload("result", lambda result: result["trigger"] == trigger_id, skip=result_count)

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
