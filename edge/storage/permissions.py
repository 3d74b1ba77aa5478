"""File modes that keep a station's passwords, keys and password hashes private."""

import logging
import stat
from collections.abc import Iterator
from pathlib import Path

from ..config.loader import SETTINGS_FILE_NAME
from ..config.station import StationSettings
from .layout import DATABASE_FILE_NAME

STATION_DIRECTORY_MODE = 0o750

logger = logging.getLogger(__name__)


def restrict_secret_files(station_directory: Path, settings: StationSettings) -> None:
    """Remove group and world access from each secret file in the station directory that has world access.

    A mode without world access, such as 0640, was chosen deliberately and stays. A file whose owner differs from the
    directory's only causes a warning, because the service may be reading it through its world access.
    """
    station_directory = station_directory.resolve()
    station_owner = station_directory.stat().st_uid
    for path in _list_secret_files(station_directory, settings):
        try:
            status = path.stat()
            if not (stat.S_ISREG(status.st_mode) and status.st_mode & stat.S_IRWXO):
                continue
            if status.st_uid == station_owner:
                path.chmod(status.st_mode & stat.S_IRWXU)
            else:
                logger.warning("All users can access %s. Give it to the station's owner, with mode 600.", path)
        except FileNotFoundError:
            continue
        except OSError as error:
            logger.warning("Cannot set the mode of %s to 600: %s.", path, error.strerror)


def _list_secret_files(station_directory: Path, settings: StationSettings) -> Iterator[Path]:
    mqtt, web = settings.mqtt, settings.web
    yield station_directory / SETTINGS_FILE_NAME  # a camera URL may contain a password
    yield from station_directory.glob(f"{DATABASE_FILE_NAME}*")
    # Without a key file, the certificate file contains the private key.
    configured_paths = mqtt.password_file, mqtt.key_file or mqtt.certificate_file, web.key or web.certificate
    for configured_path in filter(None, configured_paths):
        if (path := (station_directory / configured_path).resolve()).is_relative_to(station_directory):
            yield path
