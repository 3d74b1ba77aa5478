"""Creates and opens stations, with the pretrained encoder and the user's default station as defaults."""

import logging
import socket
from pathlib import Path

from ..edge.backends import select_default_backend
from ..edge.config.backend import BackendName
from ..edge.config.loader import SETTINGS_FILE_NAME
from ..edge.core.errors import UserError
from ..edge.core.recipe import ProfileSetting
from ..edge.model.bundle import Bundle
from ..edge.station.station import Station
from ..edge.storage.audit import get_local_user

logger = logging.getLogger(__name__)


def init_station(
    station_directory: Path,
    bundle_directory: Path | None = None,
    name: str | None = None,
    backend: BackendName | None = None,
    profile: ProfileSetting = "auto",
) -> Station:
    """Create a station. The defaults are the pretrained encoder, the directory's name and the fastest back end.

    `profile` applies to the first recipe.
    """
    from ..edge.station.create import create_initial_settings, create_station
    from .pretrained_encoder import get_pretrained_bundle

    settings = create_initial_settings(station_directory, name, backend or select_default_backend())
    bundle = Bundle.open(bundle_directory) if bundle_directory else get_pretrained_bundle()
    return create_station(station_directory, bundle, settings, get_local_user(), profile)


def get_default_station_directory() -> Path:
    from platformdirs import user_data_path

    return user_data_path("siamese-edge") / "station"


def open_station(station_directory: Path | None) -> Station:
    """Open a station. None selects the user's default station, which is created on first use under the host name."""
    if station_directory is None:
        station_directory = get_default_station_directory()
        if not (station_directory / SETTINGS_FILE_NAME).exists():
            logger.info("Creating the default station in %s", station_directory)
            try:
                init_station(station_directory, name=socket.gethostname())
            except UserError:
                if not (station_directory / SETTINGS_FILE_NAME).exists():  # otherwise another process created it
                    raise
    return Station.open(station_directory)
