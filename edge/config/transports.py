"""The sections of station.yaml that configure the transports."""

from ipaddress import ip_network
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from pydantic import Field, IPvAnyNetwork, field_validator, model_validator

from ..core.strict_model import StrictModel

TOPIC_LEVEL_PATTERN = r"^[^/+#\x00-\x1f]{1,64}$"
PRIVATE_IPV4_NETWORKS = ("127.0.0.0/8", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "169.254.0.0/16")
PRIVATE_IPV6_NETWORKS = ("::1", "fc00::/7", "fe80::/10")


class BrokerAddress(NamedTuple):
    host: str
    port: int
    tls: bool

    @classmethod
    def parse(cls, url: str) -> "BrokerAddress":
        """Raise ValueError for an invalid URL. The message never quotes the URL, which may contain a password."""
        if "@" in url:
            raise ValueError("put the broker's user in mqtt.username and its password in mqtt.password_file")
        try:
            parts = urlsplit(url if "://" in url else f"mqtt://{url}")
            host, port, tls = parts.hostname, parts.port, parts.scheme == "mqtts"
            if host and host.encode("idna") and port != 0 and parts.scheme in ("mqtt", "mqtts"):
                return cls(host, port or (8883 if tls else 1883), tls)
        except ValueError:
            pass
        raise ValueError("write the broker as mqtt://HOST:PORT, or mqtts://HOST:PORT for TLS")

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


class MqttSettings(StrictModel):
    broker: str | None = Field(
        default=None, description="mqtt://HOST:PORT, or mqtts://HOST:PORT for TLS. Without one, results are printed."
    )
    username: str | None = Field(default=None, description="The user to sign in as.")
    password_file: Path | None = Field(
        default=None, description="A file that holds the password. Default: the systemd credential mqtt-password."
    )
    ca_file: Path | None = Field(
        default=None, description="The certificate that signed the broker's. Default: the system's authorities."
    )
    certificate_file: Path | None = Field(default=None, description="This station's client certificate.")
    key_file: Path | None = Field(default=None, description="Its private key, unless the certificate's file holds it.")
    keepalive_s: int = Field(default=5, ge=1, le=600, description="A silent connection is dropped after twice this.")
    stall_ms: int = Field(
        default=500,
        ge=10,
        description="Triggers get error after the broker or the station has stalled this long, or for longer than "
        "the frame tolerance. Verdicts are sent as error while the broker has stalled this long.",
    )
    teaching: bool = Field(
        default=False, description="Accept the teach command from any client that may publish commands."
    )

    @field_validator("broker")
    @classmethod
    def _validate_broker(cls, url: str | None) -> str | None:
        if url is not None:
            BrokerAddress.parse(url)
        return url

    @model_validator(mode="after")
    def _validate_credentials(self) -> "MqttSettings":
        if self.key_file and not self.certificate_file:
            raise ValueError("key_file needs a certificate_file")
        if self.password_file and not self.username:
            raise ValueError("password_file needs a username")
        return self


class ModbusSettings(StrictModel):
    enabled: bool = Field(default=False, description="Serve the PLC's handshake over Modbus TCP.")
    host: str = Field(default="0.0.0.0", description="The address to listen on.")
    port: int = Field(default=5020, ge=1, le=65535, description="The TCP port. The usual 502 needs privileges.")
    allowed_clients: tuple[IPvAnyNetwork, ...] = Field(
        default=tuple(map(ip_network, PRIVATE_IPV4_NETWORKS + PRIVATE_IPV6_NETWORKS)),
        min_length=1,
        description="The addresses or networks that may connect. Modbus has no authentication, so list only the PLC.",
    )
    hold_ms: int = Field(default=2000, ge=10, le=60_000, description="A result's registers return to 0 after this.")


class SparkplugSettings(StrictModel):
    enabled: bool = Field(default=False, description="Also publish to the broker as a Sparkplug B edge node.")
    group: str = Field(
        default="siamese-edge",
        pattern=TOPIC_LEVEL_PATTERN,
        description="The group id. The node id is the station's name.",
    )
    primary_host: str | None = Field(
        default=None, pattern=TOPIC_LEVEL_PATTERN, description="Publish only while this host application is online."
    )
