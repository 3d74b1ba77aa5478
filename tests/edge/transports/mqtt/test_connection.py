"""TLS, client certificates and passcommand, against a broker that requires all three."""

import subprocess

import pytest

from siamese_edge.edge.config.transports import MqttSettings
from siamese_edge.edge.core.errors import UserError
from siamese_edge.edge.transports.mqtt.connection import MqttConnection
from tests.support.broker import Broker, wait_until
from tests.support.requirements import require_program

PASSWORD = "correct horse"


@pytest.fixture(scope="module")
def tls_directory(tmp_path_factory):
    tls_directory = tmp_path_factory.mktemp("tls")
    for name in ("broker", "station"):
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -addext subjectAltName=IP:127.0.0.1"
        )
        files = ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.crt"]
        subprocess.run([*command.split(), *files], cwd=tls_directory, check=True, capture_output=True)
    subprocess.run(
        [require_program("mosquitto_passwd"), "-b", "-c", tls_directory / "users", "press", PASSWORD], check=True
    )
    (tls_directory / "mqtt-password").write_text(f"{PASSWORD}\r\n")
    (tls_directory / "wrong").write_text("wrong horse")
    return tls_directory


@pytest.fixture(scope="module")
def settings(tls_directory):
    lines = [
        f"cafile {tls_directory}/station.crt",
        f"certfile {tls_directory}/broker.crt",
        f"keyfile {tls_directory}/broker.key",
    ]
    with Broker(
        tls_directory, "\n".join([*lines, "require_certificate true", f"password_file {tls_directory}/users"])
    ) as broker:
        yield {
            "broker": f"mqtts://127.0.0.1:{broker.port}",
            "username": "press",
            "password_file": "mqtt-password",
            "ca_file": "broker.crt",
            "certificate_file": "station.crt",
            "key_file": "station.key",
        }


def create_connection(settings, tls_directory, on_message=print):
    return MqttConnection(MqttSettings(**settings), tls_directory, "client", ["topic"], on_message)


@pytest.mark.parametrize("password_file", ["mqtt-password", None], ids=["file", "systemd credential"])
def test_connects_with_certificate_and_password(settings, tls_directory, password_file, monkeypatch):
    if not password_file:
        monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tls_directory))
    messages = []
    with create_connection(settings | {"password_file": password_file}, tls_directory, messages.append) as connection:
        wait_until(lambda: connection.publish("topic", "hello"))
        assert wait_until(lambda: messages)[0].payload == b"hello"


@pytest.mark.parametrize(
    ("changes", "expected_text"),
    [
        ({"password_file": "wrong"}, "mqtt.password_file"),
        ({"ca_file": None}, "(self-signed certificate). Check mqtt.ca_file"),
        ({"certificate_file": None, "key_file": None}, "certificate"),
    ],
)
def test_refused_connection_names_cause_and_not_password(settings, tls_directory, changes, expected_text):
    with create_connection(settings | changes, tls_directory) as connection:
        message = wait_until(lambda: connection.failure).message
        assert expected_text in message and "horse" not in message and not connection.is_connected


@pytest.mark.parametrize(
    ("changes", "expected_text"),
    [
        ({"password_file": "missing"}, "mqtt.password_file"),
        ({"key_file": "broker.key"}, "key_file"),
        ({"broker": "mqtt://127.0.0.1:1"}, "mqtts://"),
    ],
)
def test_unusable_settings_are_rejected_before_connecting(settings, tls_directory, changes, expected_text):
    with pytest.raises(UserError, match=expected_text):
        create_connection(settings | changes, tls_directory)
