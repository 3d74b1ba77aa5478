"""A pending change to a recipe: edit the draft, optionally validate it, and commit it as one revision.

draft = Draft(station, actor="night shift")
draft.add_images([LabeledImage(Path("17.png"), "scratch")])
draft.validate().inspector.inspect(frame)
draft.commit()
"""

import sqlite3
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ..core.confirmation import describe_affected_images
from ..core.errors import UserError
from ..core.labels import normalize_fault_name, normalize_label
from ..core.recipe import Exemplar, Recipe
from ..core.types import Box
from ..storage import audit, recipes
from ..storage.recipes import RecipeSelector
from ..utils.parallel import map_in_order
from . import edits
from .labeled_image import LabeledImage, store_labeled_image
from .profile_selector import ProfileSelector
from .station import Station
from .validation import ValidationReport


class _ValidationInputs(NamedTuple):
    base: Recipe
    recipe: Recipe
    encoder_id: str


class Draft:
    """The recipe does not change before `commit`. A method that raises UserError leaves the draft unchanged."""

    def __init__(
        self,
        station: Station,
        actor: str,
        recipe: RecipeSelector = None,
        *,
        new_recipe: tuple[str, int | None] | None = None,
    ) -> None:
        self.station, self.actor = station, actor
        self._new_recipe = new_recipe
        """The name and the requested number, if the draft creates the recipe."""
        with station.read_transaction() as connection:
            self.base = self._load_latest(connection, recipe)
            """The revision that the edits apply to."""
        self.recipe = self.base
        """`base` with the edits so far."""
        self.note = ""
        """Precedes the change summary in the audit entry."""
        self.image_names: dict[str, str] = {}
        """Maps the id of each added image to the file or frame that it came from."""
        self._action = "create" if new_recipe else "change"
        self._edits: list[Callable[[Recipe], Recipe]] = []
        self._removed_ids: set[str] = set()
        self._last_validation: tuple[_ValidationInputs, ValidationReport] | None = None

    @classmethod
    def for_new_recipe(cls, station: Station, actor: str, name: str, number: int | None = None) -> "Draft":
        """Return a draft whose commit creates the recipe."""
        return cls(station, actor, new_recipe=(name, number))

    @property
    def change_summary(self) -> str:
        return edits.describe_changes(self.base, self.recipe)

    def add_images(
        self,
        images: Iterable[LabeledImage],
        *,
        as_check_parts: bool = False,
        progress: Callable[[], object] | None = None,
    ) -> list[Exemplar]:
        """Add images, or relabel those that the recipe already has. Return one exemplar for each image."""

        def store_image(image: LabeledImage) -> tuple[str, str, Exemplar]:
            return image.display_name, image.source_location, store_labeled_image(image, self.station.images)

        added: list[Exemplar] = []
        first_occurrences: dict[str, tuple[str, str]] = {}
        for name, source_location, exemplar in map_in_order(store_image, images):
            first_name, first_label = first_occurrences.setdefault(exemplar.id, (name, exemplar.label))
            if first_label.casefold() != exemplar.label.casefold():
                prefix = f"{source_location}: " if source_location else ""
                raise UserError(
                    f"{prefix}{name} ({exemplar.label}) is the same image as {first_name} ({first_label}). "
                    "Keep one of the two."
                )
            added.append(exemplar)
            if progress:
                progress()
        self._apply_edit(lambda recipe: edits.add_images(recipe, added, as_check_parts))
        self.image_names.update({image_id: name for image_id, (name, _) in first_occurrences.items()})
        return added

    def relabel_image(self, id_prefix: str, label: str, box: Box | None = None) -> None:
        """Change an image's label. If `box` is None, a fault keeps its box."""
        self._apply_edit(lambda recipe: edits.relabel_image(recipe, id_prefix, normalize_label(label), box))

    def clear_box(self, id_prefix: str) -> None:
        self._apply_edit(lambda recipe: edits.clear_box(recipe, id_prefix))

    def remove_images(self, id_prefixes: Sequence[str]) -> None:
        """Remove exemplars or check parts. Their files stay, for a rollback."""
        image_ids = [edits.find_image(self.recipe, id_prefix).id for id_prefix in id_prefixes]
        self._apply_edit(lambda recipe: edits.remove_images(recipe, image_ids))
        self._removed_ids.update(image_ids)

    def clear_exemplars(self) -> None:
        self._apply_edit(lambda recipe: replace(recipe, exemplars=()))

    def rename_fault(self, old_name: str, new_name: str) -> None:
        old_name, new_name = normalize_fault_name(old_name), normalize_fault_name(new_name)
        self._apply_edit(lambda recipe: edits.rename_fault(recipe, old_name, new_name))

    def update_settings(self, **changes: Any) -> None:
        """Set fields of RecipeSettings."""
        self._apply_edit(lambda recipe: edits.update_settings(recipe, changes))

    def copy_from(self, source: Recipe) -> None:
        self._apply_edit(lambda own: replace(source, number=own.number, name=own.name, revision=own.revision))
        self.note = f"copied from {source.name}, revision {source.revision}"

    def roll_back(self, revision: int | None = None) -> None:
        """Take the content of an earlier revision, by default the previous one. Later revisions stay readable."""
        if revision is None and self.base.revision == 0:
            raise UserError(f"The recipe {self.base.name!r} has never been changed, so there is nothing to roll back.")
        target = self.station.load_recipe(self.base.number, self.base.revision - 1 if revision is None else revision)
        self._apply_edit(lambda recipe: edits.roll_back(recipe, target))
        self._action, self.note = "rollback", f"back to revision {target.revision}"

    def validate(self) -> ValidationReport:
        """Build the gallery, and inspect the check parts and fault exemplars. `commit` reuses the report."""
        return self._validate(self.station.get_state().encoder)

    def commit(self, *, force: bool = False, fail_on_conflict: bool = False) -> ValidationReport:
        """Validate the draft and make it live. Call it once. A draft without changes creates no revision.

        Raises ConfirmationRequiredError if the change would accept known faulty images, unless `force` is set. A
        faulty check part that is not `nok`, or a setting that rejects nearly all good parts, always raises UserError.

        No lock is held during the build, so a suspended process blocks nobody. If the recipe has changed in the
        meantime, the edits are applied to the new revision and validated again, or refused with `fail_on_conflict`.
        """
        while True:
            encoder_id = self._rebase(fail_on_conflict)
            report = self._validate(encoder_id)
            report.require_acceptable(force=force)
            for image_id in self.image_names:
                self.station.images.get_path(image_id)  # the files of a long-abandoned draft may have been deleted
            self.station.cache_gallery(report, report.inspector.backend)
            if not (self._new_recipe or self.recipe != self.base):
                return report
            if self._save_if_current(report, encoder_id):
                self.station.images.delete_unreferenced(self.station.get_image_names())
                return report

    def _load_latest(self, connection: sqlite3.Connection, recipe_selector: RecipeSelector) -> Recipe:
        if self._new_recipe:
            return recipes.create_empty_recipe(connection, *self._new_recipe)
        return recipes.load_recipe(connection, recipe_selector)

    def _apply_edit(self, edit: Callable[[Recipe], Recipe]) -> None:
        self.recipe = edits.pin_reference(edit(self.recipe))
        self._edits.append(edit)

    def _validate(self, encoder_id: str) -> ValidationReport:
        recipe = replace(self.recipe, revision=self.base.revision + (self.recipe != self.base))
        inputs = _ValidationInputs(self.base, recipe, encoder_id)
        if self._last_validation is None or self._last_validation[0] != inputs:
            edits.validate_regions(recipe)
            station, profile_selector = self.station, None
            if recipe != self.base:
                profile_selector = ProfileSelector(
                    station.builder, station.images, station.settings.trigger.deadline_ms
                )
            backend = station.backends.get_backend(station.settings.backend, encoder_id)
            report = station.validator.validate_change(
                self.base, lambda: backend, recipe, backend, self.image_names, self._removed_ids, profile_selector
            )
            self._last_validation = inputs, report
        return self._last_validation[1]

    def _rebase(self, fail_on_conflict: bool) -> str:
        """Apply the edits to the latest revision, and return the id of the live encoder."""
        with self.station.read_transaction() as connection:
            latest = self._load_latest(connection, self.base.number)
            encoder_id = recipes.get_state(connection).encoder
        if fail_on_conflict and latest.revision != self.base.revision:
            raise UserError(
                f"The recipe {latest.name!r} was changed meanwhile, from revision {self.base.revision} to "
                f"{latest.revision}. Review it and repeat your change."
            )
        recipe = latest
        for edit in self._edits:
            recipe = edits.pin_reference(edit(recipe))
        self.base, self.recipe = latest, recipe
        return encoder_id

    def _save_if_current(self, report: ValidationReport, encoder_id: str) -> bool:
        """Store the revision and its audit entry. Return False if the recipe or encoder changed since `_rebase`."""
        recipe = report.inspector.recipe
        detail = self.change_summary if recipe != self.base else "empty"
        if self.note:
            detail = f"{self.note}: {detail}"
        if recipe.settings.effective_profile != self.recipe.settings.effective_profile:
            detail += f"; the profile is {edits.describe_profile(recipe.settings)}"
        if report.affected_images:
            detail += f"; confirmed that this {describe_affected_images(report.affected_images)}"
        with self.station.write_transaction() as connection:
            latest = self._load_latest(connection, self.base.number)
            if latest != self.base or recipes.get_state(connection).encoder != encoder_id:
                return False
            if self._new_recipe:
                recipes.insert_recipe(connection, self.base)
            if recipe != self.base:
                recipes.save_revision(connection, recipe)
            recipes.add_image_names(connection, self.image_names)
            audit.add_entry(connection, self.actor, self._action, detail, recipe.number, recipe.revision)
        return True
