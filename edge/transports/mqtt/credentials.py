"""Loads the password and the TLS certificates for the broker."""

import os
import ssl
from pathlib import Path

from ...config.transports import MqttSettings
from ...core.errors import UserError


def read_password(settings: MqttSettings, station_directory: Path) -> str | None:
    """Return the content of `mqtt.password_file`, or else of the systemd credential `mqtt-password`."""
    if settings.password_file:
        path = station_directory / settings.password_file
    else:
        credentials_directory = os.environ.get("CREDENTIALS_DIRECTORY")
        if not credentials_directory or not (path := Path(credentials_directory, "mqtt-password")).exists():
            return None
    try:
        return path.read_text(encoding="utf-8-sig").rstrip("\r\n")
    except (OSError, UnicodeError):
        raise UserError(f"Cannot read the broker's password from {path}. Check mqtt.password_file.") from None


def create_tls_context(settings: MqttSettings, station_directory: Path, use_tls: bool) -> ssl.SSLContext | None:
    """Return None for an unencrypted connection. Paths in `settings` are relative to `station_directory`."""
    if not use_tls:
        if settings.ca_file or settings.certificate_file:
            raise UserError("station.yaml names certificates, but mqtt:// is not encrypted. Write mqtts://HOST:PORT.")
        return None
    try:
        context = ssl.create_default_context(cafile=settings.ca_file and station_directory / settings.ca_file)
        if settings.certificate_file:
            key_path = settings.key_file and station_directory / settings.key_file
            # The empty password keeps OpenSSL from prompting for an encrypted key.
            context.load_cert_chain(station_directory / settings.certificate_file, key_path, password="")
    except OSError as error:
        raise UserError(
            f"Cannot load the certificates ({error.strerror}). Check mqtt.ca_file, certificate_file and key_file."
        ) from None
    return context
