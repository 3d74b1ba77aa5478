"""An open station directory. It connects the database, image store, back end cache, gallery builder and validator."""

import logging
import sqlite3
from contextlib import AbstractContextManager
from pathlib import Path
from typing import get_args

from ..config.loader import SETTINGS_FILE_NAME, read_settings
from ..config.station import StationSettings
from ..core.errors import UserError
from ..core.mode import Mode
from ..core.recipe import Exemplar, Recipe
from ..core.schemas.audit import AuditEntry
from ..core.types import Image
from ..inspection.inspector import Inspector
from ..model.bundle import Bundle
from ..model.interface import Backend
from ..storage import audit, recipes
from ..storage.database import BUSY_TIMEOUT_S, Database
from ..storage.image_store import ImageStore
from ..storage.layout import CACHE_DIRECTORY_NAME, DATABASE_FILE_NAME, ENCODERS_DIRECTORY_NAME, EXEMPLARS_DIRECTORY_NAME
from ..storage.permissions import restrict_secret_files
from ..storage.recipes import RecipeSelector, StationState
from .backend_cache import BackendCache
from .gallery_builder import GalleryBuilder
from .gallery_cache import GalleryCache
from .validation import ValidationReport
from .validator import RecipeValidator

logger = logging.getLogger(__name__)


class Station:
    """Any number of threads and processes may use a station at once. Recipes change through `Draft`."""

    def __init__(self, directory: Path, settings: StationSettings) -> None:
        self.directory = directory
        self.settings = settings
        self.cache_directory = directory / CACHE_DIRECTORY_NAME
        self.database = Database.open(directory / DATABASE_FILE_NAME)
        self.images = ImageStore(directory / EXEMPLARS_DIRECTORY_NAME, self.cache_directory / "verified")
        self.galleries = GalleryCache(self.cache_directory / "galleries")
        self.backends = BackendCache(directory / ENCODERS_DIRECTORY_NAME, self.cache_directory)
        self.builder = GalleryBuilder(self.images, self.galleries, self.cache_directory)
        self.validator = RecipeValidator(self.database, self.images, self.builder)
        self._change_counter = audit.ChangeCounter(self.database)

    @classmethod
    def open(cls, directory: Path | str) -> "Station":
        """Read the settings, restrict the modes of secret files, and migrate the database if necessary."""
        directory = Path(directory)
        if not (directory / SETTINGS_FILE_NAME).is_file():
            raise UserError(
                f"{directory} is not a station: it has no {SETTINGS_FILE_NAME}. Create one with `siamese-edge init`."
            )
        settings = read_settings(directory / SETTINGS_FILE_NAME)
        restrict_secret_files(directory, settings)
        return cls(directory, settings)

    def read_transaction(self) -> AbstractContextManager[sqlite3.Connection]:
        return self.database.read_transaction()

    def write_transaction(self, timeout_s: float = BUSY_TIMEOUT_S) -> AbstractContextManager[sqlite3.Connection]:
        return self.database.write_transaction(timeout_s)

    def get_change_counter(self) -> int:
        """Return a number that increases with every change of recipe, revision, encoder or mode. Cheap to poll."""
        return self._change_counter.read_value()

    def get_state(self) -> StationState:
        with self.read_transaction() as connection:
            return recipes.get_state(connection)

    def load_recipe(self, recipe_selector: RecipeSelector = None, revision: int | None = None) -> Recipe:
        with self.read_transaction() as connection:
            return recipes.load_recipe(connection, recipe_selector, revision)

    def list_recipes(self) -> list[Recipe]:
        with self.read_transaction() as connection:
            return recipes.list_recipes(connection)

    def get_image_names(self) -> dict[str, str]:
        """Map each image id to the file or frame that it was taught from."""
        with self.read_transaction() as connection:
            return recipes.get_image_names(connection)

    def read_exemplar(self, exemplar: Exemplar) -> Image:
        return self.images.read_exemplar(exemplar)

    @property
    def bundle(self) -> Bundle:
        return self.backends.open_bundle(self.get_state().encoder)

    @property
    def backend(self) -> Backend:
        """The configured back end, with the live encoder."""
        return self.backends.get_backend(self.settings.backend, self.get_state().encoder)

    @property
    def mode(self) -> Mode:
        return self.get_state().mode

    def create_inspector(self, recipe: Recipe | RecipeSelector = None) -> Inspector:
        """Load or build a recipe's gallery. A new back end or engine must first reject the faulty check parts."""
        recipe = recipe if isinstance(recipe, Recipe) else self.load_recipe(recipe)
        backend = self.backend
        if not recipe.exemplars:
            return Inspector(recipe, None, backend)
        gallery = self.galleries.load(recipe, backend)
        if gallery and (not recipe.check_parts or self.galleries.is_validated(recipe, backend)):
            return Inspector(recipe, gallery, backend)
        report = self.validate_recipe(recipe, backend)
        report.require_valid(f"The back end {backend.name}")
        try:
            self.cache_gallery(report, backend)
        except OSError as error:  # a full disk must not stop the inspection
            logger.warning("The gallery could not be cached in %s: %s", self.cache_directory, error.strerror)
        return report.inspector

    def validate_recipe(self, recipe: Recipe, backend: Backend) -> ValidationReport:
        """Build `recipe` on `backend` and inspect its check parts. Nothing goes live."""
        return self.validator.validate_recipe(recipe, backend)

    def cache_gallery(self, report: ValidationReport, backend: Backend) -> None:
        """Cache the gallery of a report that passed `require_valid`, so that the daemon only has to load it."""
        recipe, gallery = report.inspector.recipe, report.inspector.gallery
        if gallery:
            self.galleries.save(recipe, backend, gallery)
        if gallery and recipe.check_parts:
            self.galleries.mark_validated(recipe, backend)

    def set_mode(self, mode: Mode, actor: str) -> None:
        if mode not in get_args(Mode):
            raise UserError(f"There is no mode {mode!r}. Choose live or shadow.")
        with self.write_transaction() as connection:
            if recipes.get_state(connection).mode != mode:
                recipes.set_mode(connection, mode)
                audit.add_entry(connection, actor, "mode", f"switched to {mode}")

    def activate_recipe(self, recipe_selector: RecipeSelector, actor: str) -> Inspector:
        """Load a recipe's gallery, and then make it the active recipe."""
        inspector = self.create_inspector(recipe_selector)
        if inspector.recipe.number == self.get_state().active_recipe:
            return inspector  # needs no write, so it also works on a full disk
        with self.write_transaction() as connection:
            number, name = recipes.find_recipe(connection, inspector.recipe.number)
            previous_number, previous_name = recipes.find_recipe(connection, None)
            if number != previous_number:
                recipes.set_active_recipe(connection, number)
                detail = f"switched from {previous_name} to {name}"
                audit.add_entry(connection, actor, "switch", detail, number, inspector.recipe.revision)
        return inspector

    def add_audit_entry(self, actor: str, action: str, detail: str) -> None:
        """Record a change that is stored outside the database."""
        with self.write_transaction() as connection:
            audit.add_entry(connection, actor, action, detail)

    def list_audit_entries(self, recipe: int | None = None, limit: int = 100) -> list[AuditEntry]:
        """Return the newest entries first, of one recipe number or of the whole station."""
        with self.read_transaction() as connection:
            return audit.list_entries(connection, recipe, limit)
