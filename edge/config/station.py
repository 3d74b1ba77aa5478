"""The schema of station.yaml."""

import re
from pathlib import Path

from pydantic import Field, field_validator

from ..core.labels import MAX_NAME_LENGTH, sanitize_utf8
from ..core.strict_model import StrictModel
from .backend import BackendName
from .camera import CameraSettings
from .monitoring import AlertSettings, HistorySettings
from .transports import ModbusSettings, MqttSettings, SparkplugSettings
from .trigger import TriggerSettings
from .web import WebSettings

SETTINGS_FORMAT_VERSION = 1
INVALID_NAME_CHARACTERS = re.compile(r"[/+#\x00-\x1f\x7f-\x9f]")
"""Characters that are reserved or forbidden in an MQTT topic level."""


def derive_station_name(directory: Path) -> str:
    """Return the default `name`: the directory's name, with "-" for each invalid character."""
    return INVALID_NAME_CHARACTERS.sub("-", sanitize_utf8(directory.resolve().name))[:MAX_NAME_LENGTH] or "station"


class StationSettings(StrictModel):
    version: int = Field(default=SETTINGS_FORMAT_VERSION, ge=1, description="The format of this file.")
    name: str = Field(
        min_length=1,
        max_length=MAX_NAME_LENGTH,
        description="Topics start with siamese-edge/<name>/. Give each station on a broker its own.",
    )
    backend: BackendName = Field(default="cpu-int8", description="What runs the encoder.")
    camera: CameraSettings = Field(default=CameraSettings(), description="Where frames come from.")
    trigger: TriggerSettings = Field(default=TriggerSettings(), description="When a frame is inspected.")
    mqtt: MqttSettings = Field(default=MqttSettings(), description="The broker that gets results, status and alerts.")
    modbus: ModbusSettings = Field(default=ModbusSettings(), description="The PLC handshake over Modbus TCP.")
    sparkplug: SparkplugSettings = Field(default=SparkplugSettings(), description="Sparkplug B, for SCADA.")
    alerts: AlertSettings = Field(default=AlertSettings(), description="When SCADA is alerted.")
    history: HistorySettings = Field(default=HistorySettings(), description="What is kept of past results.")
    web: WebSettings = Field(default=WebSettings(), description="The operator's page.")

    @field_validator("version")
    @classmethod
    def _validate_version(cls, version: int) -> int:
        if version > SETTINGS_FORMAT_VERSION:
            raise ValueError(f"a version above {SETTINGS_FORMAT_VERSION} needs a newer release. Upgrade siamese-edge")
        return version

    @field_validator("name")
    @classmethod
    def _validate_name(cls, name: str) -> str:
        if INVALID_NAME_CHARACTERS.search(name):
            raise ValueError("a name is part of MQTT topics, so it cannot contain /, + or #")
        return name
