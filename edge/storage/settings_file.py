"""Writes station.yaml, with a private mode because a camera URL may contain a password."""

from collections.abc import Mapping
from pathlib import Path

from ..config.loader import format_settings, format_updated_settings
from ..config.station import StationSettings
from ..utils.files import PRIVATE_MODE, write_atomically


def write_settings(path: Path, settings: StationSettings) -> None:
    """Write every setting below its description."""
    write_atomically(path, format_settings(settings).encode(), mode=PRIVATE_MODE)


def update_settings(path: Path, values: Mapping[str, str]) -> None:
    """Replace top-level `values` in an existing file, and keep its comments."""
    write_atomically(path, format_updated_settings(path, values).encode(), mode=PRIVATE_MODE)
