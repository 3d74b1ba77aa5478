"""Creating a station directory."""

from pathlib import Path
from typing import get_args

from ..config.backend import BackendName
from ..config.loader import SETTINGS_FILE_NAME, override_settings
from ..config.station import StationSettings, derive_station_name
from ..core.errors import UserError
from ..core.recipe import ProfileSetting
from ..model.bundle import Bundle
from ..storage import audit, recipes
from ..storage.database import Database
from ..storage.layout import DATABASE_FILE_NAME
from ..storage.permissions import STATION_DIRECTORY_MODE
from ..storage.settings_file import write_settings
from ..utils.files import PRIVATE_MODE, atomic_replace, lock_directory
from .encoders import store_bundle
from .station import Station

FIRST_RECIPE_NAME = "default"


def create_initial_settings(directory: Path, name: str | None, backend: BackendName) -> StationSettings:
    """Return a new station's settings. Also check `directory`, so that a mistake shows before an encoder is built."""
    _require_no_station(directory)
    return override_settings(None, name=derive_station_name(directory) if name is None else name, backend=backend)


def create_station(
    directory: Path, bundle: Bundle, settings: StationSettings, actor: str, profile: ProfileSetting = "auto"
) -> Station:
    """Create a station with one empty recipe of the given `profile`. An existing database is kept.

    station.yaml is written last, so an interrupted call can be repeated.
    """
    if profile not in get_args(ProfileSetting):
        raise UserError(f"There is no profile {profile!r}. Choose auto, fast or accurate.")
    if profile == "accurate" and bundle.transformer is None:
        raise UserError(
            f"The profile accurate needs a transformer, and the encoder bundle {bundle.directory} has none. "
            "Use a bundle that has one, or choose the profile auto or fast."
        )
    directory.mkdir(STATION_DIRECTORY_MODE, parents=True, exist_ok=True)
    with lock_directory(directory):
        _require_no_station(directory)
        if not (directory / DATABASE_FILE_NAME).exists():
            _create_database(directory / DATABASE_FILE_NAME, store_bundle(directory, bundle), actor, profile)
        write_settings(directory / SETTINGS_FILE_NAME, settings)
    return Station.open(directory)


def _create_database(path: Path, bundle: Bundle, actor: str, profile: ProfileSetting) -> None:
    with (
        atomic_replace(path, mode=PRIVATE_MODE) as temporary_path,
        Database.create(temporary_path).write_transaction() as connection,
    ):
        recipe = recipes.create_empty_recipe(connection, FIRST_RECIPE_NAME, profile=profile)
        recipes.insert_recipe(connection, recipe)
        recipes.insert_state(connection, recipe.number, bundle.id)
        detail = f"created with the encoder {bundle.manifest.name} ({bundle.id})"
        audit.add_entry(connection, actor, "init", detail, recipe.number, recipe.revision)


def _require_no_station(directory: Path) -> None:
    if (directory / SETTINGS_FILE_NAME).exists():
        raise UserError(
            f"{directory} is already a station. Teach it with `siamese-edge register`, or choose a new directory."
        )
    if directory.exists() and not directory.is_dir():
        raise UserError(f"{directory} is a file. Specify a directory for the station.")
