"""The list of transports, and the settings that enable each."""

from collections.abc import Callable
from pkgutil import resolve_name

from ..config.station import StationSettings
from ..core.errors import UserError
from ..runtime.transport import Transport

# The keys are import paths relative to this package, so a protocol's library is only imported where it is enabled.
TRANSPORTS: dict[str, Callable[[StationSettings], bool]] = {
    "mqtt.transport:MqttTransport": lambda settings: bool(settings.mqtt.broker),
    "modbus:ModbusTransport": lambda settings: settings.modbus.enabled or settings.trigger.mode == "modbus",
    "sparkplug.transport:SparkplugTransport": lambda settings: settings.sparkplug.enabled,
    "stdout:StdoutTransport": lambda settings: not settings.mqtt.broker,
}


def select_transports(settings: StationSettings) -> list[type[Transport]]:
    """Return the classes of the transports that `settings` enables. Raise UserError if one lacks a broker."""
    if not settings.mqtt.broker and (settings.trigger.mode == "mqtt" or settings.sparkplug.enabled):
        raise UserError(
            "MQTT triggers and Sparkplug need a broker. Set mqtt.broker in station.yaml, "
            "or run with --broker mqtt://HOST:PORT."
        )
    return [resolve_name(f"{__package__}.{path}") for path, is_enabled in TRANSPORTS.items() if is_enabled(settings)]
