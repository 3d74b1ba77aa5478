"""Builds a recipe and inspects its check parts and known faults, before it goes live."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import cache

from ..core.confirmation import AffectedImage, Effect
from ..core.errors import UserError
from ..core.reason_codes import ReasonCode
from ..core.recipe import Exemplar, Recipe
from ..core.types import GOOD
from ..inspection.inspector import Inspector
from ..model.interface import Backend
from ..storage import recipes
from ..storage.database import Database
from ..storage.image_store import ID_PATTERN, ImageStore
from ..utils.parallel import map_in_order
from .false_rejects import describe_excessive_false_rejects, get_threshold_settings
from .gallery_builder import GalleryBuilder
from .profile_selector import ProfileSelector
from .validation import CheckPartResult, ValidationReport

InspectorLoader = Callable[[], Inspector | None]

TRAINING_SCORE_TOLERANCE = 2.0
"""An exemplar's inspection may score this much below its training score, whose embeddings are rounded."""


class RecipeValidator:
    """Changes nothing in the station. `ValidationReport` decides what may go live."""

    def __init__(self, database: Database, images: ImageStore, builder: GalleryBuilder) -> None:
        self._database = database
        self._images = images
        self._builder = builder

    def validate_recipe(
        self,
        recipe: Recipe,
        backend: Backend,
        new_image_names: Mapping[str, str] | None = None,
        profile_selector: ProfileSelector | None = None,
    ) -> ValidationReport:
        """Verify the images of `recipe`, which need not be stored, build it, and inspect its check parts.

        `new_image_names` maps the ids of images that are not in the database yet to their names. With
        `profile_selector`, the profile `auto` is resolved anew, and the report's recipe has the choice.
        """
        image_names = self._get_image_names(new_image_names)
        try:
            # The caches would hide a missing or damaged image until they are lost.
            self._images.verify_images([image.id for image in (*recipe.exemplars, *recipe.check_parts)])
            if profile_selector:
                inspector = profile_selector.build_inspector(recipe, backend)
            else:
                inspector = Inspector(recipe, self._builder.load_or_build(recipe, backend), backend)
        except UserError as error:
            raise _add_image_names(error, image_names) from None

        def inspect_check_part(part: Exemplar) -> CheckPartResult:
            image = self._images.read_exemplar(part)
            return CheckPartResult(part, inspector.inspect(image, image_names.get(part.id, part.id)))

        checks = tuple(map_in_order(inspect_check_part, recipe.check_parts))
        _require_working_backend(inspector)
        return ValidationReport(inspector, checks)

    def validate_change(
        self,
        base: Recipe,
        get_base_backend: Callable[[], Backend],
        recipe: Recipe,
        backend: Backend,
        new_image_names: Mapping[str, str] | None = None,
        removed_ids: Collection[str] = (),
        profile_selector: ProfileSelector | None = None,
    ) -> ValidationReport:
        """Validate `recipe` on `backend`, and compare it with the live revision `base`.

        `removed_ids` are the images that the user removed by name, which no longer count as known faults. A fault
        exemplar that a rollback or an import drops still counts.
        """
        image_names = self._get_image_names(new_image_names)
        report = self.validate_recipe(recipe, backend, image_names, profile_selector)

        @cache
        def load_base_inspector() -> Inspector | None:
            """Return None if the live revision cannot be built, as when the change removes a damaged image."""
            try:
                base_backend = get_base_backend()
                return Inspector(base, self._builder.load_or_build(base, base_backend), base_backend)
            except UserError:
                return None

        def describe_image(image_id: str, label: str, effect: Effect) -> AffectedImage:
            return AffectedImage(image_id, image_names.get(image_id, image_id), label, effect)

        relabeled_faults = self._find_relabeled_faults(recipe)
        passing_faults = [
            *self._find_regressions(base, report.inspector, load_base_inspector, removed_ids),
            *self._find_faults_below_new_threshold(base, report.inspector),
        ]
        affected_images = (
            *(describe_image(image_id, label, "relabeled_as_good") for image_id, label in relabeled_faults.items()),
            *(describe_image(fault.id, fault.label, "would_pass") for fault in passing_faults),
        )
        false_reject_error = describe_excessive_false_rejects(report.inspector)
        if false_reject_error and get_threshold_settings(base.settings) == get_threshold_settings(recipe.settings):
            base_inspector = load_base_inspector()
            if base_inspector and describe_excessive_false_rejects(base_inspector):
                false_reject_error = None  # the change is not the cause
        return replace(report, affected_images=affected_images, false_reject_error=false_reject_error)

    def _get_image_names(self, new_image_names: Mapping[str, str] | None) -> dict[str, str]:
        with self._database.read_transaction() as connection:
            return {**recipes.get_image_names(connection), **(new_image_names or {})}

    def _find_relabeled_faults(self, recipe: Recipe) -> dict[str, str]:
        """Map each good image whose previous label was a fault to that label, also if it was removed in between."""
        with self._database.read_transaction() as connection:
            previous_labels = recipes.get_latest_labels(connection, recipe.number)
        return {
            image.id: previous_labels[image.id]
            for image in (*recipe.exemplars, *recipe.check_parts)
            if image.is_good and previous_labels.get(image.id, GOOD) != GOOD
        }

    def _find_regressions(
        self, base: Recipe, inspector: Inspector, load_base_inspector: InspectorLoader, removed_ids: Collection[str]
    ) -> list[Exemplar]:
        """Return the fault exemplars of `base` that pass with `inspector` and did not pass before."""
        recipe = inspector.recipe
        images = {image.id: image for image in (*recipe.exemplars, *recipe.check_parts)}
        known_faults = [
            fault
            for fault in _list_faults(base)
            if (not images[fault.id].is_good if fault.id in images else fault.id not in removed_ids)
        ]
        passing_faults = self._select_passing(inspector, known_faults)
        if not passing_faults or not (base_inspector := load_base_inspector()):
            return passing_faults
        already_passing = self._select_passing(base_inspector, passing_faults)
        return [fault for fault in passing_faults if fault not in already_passing]

    def _find_faults_below_new_threshold(self, base: Recipe, inspector: Inspector) -> list[Exemplar]:
        """Return the new faults that pass only because of a fixed threshold that arrives with them.

        An import or a copy brings both at once, so the automatic threshold stands in for an earlier verdict.
        """
        recipe = inspector.recipe
        if recipe.settings.threshold in (None, base.settings.threshold):
            return []
        base_ids = {fault.id for fault in _list_faults(base)}
        new_faults = [fault for fault in _list_faults(recipe) if fault.id not in base_ids]
        if not (passing_faults := self._select_passing(inspector, new_faults)):
            return []
        automatic_recipe = replace(recipe, settings=recipe.settings.model_copy(update={"threshold": None}))
        automatic_inspector = Inspector(automatic_recipe, inspector.gallery, inspector.backend)
        inseparable_faults = self._select_passing(automatic_inspector, passing_faults)
        return [fault for fault in passing_faults if fault not in inseparable_faults]

    def _select_passing(self, inspector: Inspector, exemplars: Iterable[Exemplar]) -> list[Exemplar]:
        def select_if_passing(exemplar: Exemplar) -> Exemplar | None:
            try:
                image = self._images.read_exemplar(exemplar)
            except UserError:  # the images that stay were verified, so the change drops this one
                return None
            return exemplar if inspector.inspect(image).verdict == "ok" else None

        rejected_ids = _find_clearly_rejected_ids(inspector)
        candidates = [exemplar for exemplar in exemplars if exemplar.id not in rejected_ids]
        passing = list(filter(None, map_in_order(select_if_passing, candidates)))
        _require_working_backend(inspector)
        return passing


def _list_faults(recipe: Recipe) -> list[Exemplar]:
    return [exemplar for exemplar in recipe.exemplars if not exemplar.is_good]


def _find_clearly_rejected_ids(inspector: Inspector) -> set[str]:
    """Return the exemplars that score so far above the threshold that they need no inspection."""
    gallery = inspector.gallery
    if gallery is None or (threshold := gallery.compute_threshold(inspector.recipe.settings)) is None:
        return set()
    min_score = threshold + max(TRAINING_SCORE_TOLERANCE, threshold)
    return {scores.exemplar_id for scores in gallery.exemplar_scores if scores.training_score > min_score}


def _require_working_backend(inspector: Inspector) -> None:
    if inspector.backend_error:
        message = f"The recipe {inspector.recipe.name!r} could not be validated: {inspector.backend_error}"
        raise UserError(message, ReasonCode.BACKEND_FAILED)


def _add_image_names(error: UserError, image_names: Mapping[str, str]) -> UserError:
    """Return `error` with each image id in its message preceded by the name of the file that it was taught from."""
    message = re.sub(
        rf"(?<= ){ID_PATTERN}\b", lambda match: f"{image_names.get(match[0], 'with id')} ({match[0]})", str(error)
    )
    return UserError(message, error.reason_code)
