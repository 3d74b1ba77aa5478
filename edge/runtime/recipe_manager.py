"""Keeps the inspection loop on the station's active recipe, whichever process changes that."""

import logging
import sqlite3
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import median

from ..core.errors import UserError
from ..core.failure import Failure
from ..core.mode import Mode
from ..core.reason_codes import ReasonCode
from ..core.recipe import Recipe
from ..core.result import Result
from ..core.types import GOOD
from ..inspection.inspector import Inspector
from ..station.station import Station

logger = logging.getLogger(__name__)

RETRY_INTERVAL_S = 10
MAX_LOADED_RECIPES = 5
"""Each input shape keeps a compiled encoder of about 20 MB in memory."""


@dataclass(frozen=True)
class InspectionContext:
    """Everything that one inspection depends on. The loop reads it once per frame, so a change is atomic."""

    inspector: Inspector
    encoder_id: str
    mode: Mode
    median_good_score: float | None = None
    """The median held-out score of the good exemplars."""
    failure: Failure | None = None
    """If set, every frame gets the verdict `error` with this cause."""

    @property
    def recipe(self) -> Recipe:
        return self.inspector.recipe

    def normalize_score(self, result: Result) -> float | None:
        """Map the result's score to a scale where the median good exemplar is 0 and the threshold is 1."""
        good_score, score, threshold = self.median_good_score, result.score, result.threshold
        if good_score is None or score is None or threshold is None or threshold <= good_score:
            return None
        return round((score - good_score) / (threshold - good_score), 3)


class RecipeManager:
    """Thread-safe. Loading happens on the calling thread, while the loop continues with `get_current_context`."""

    def __init__(self, station: Station) -> None:
        self.load_failure: Failure | None = None
        """Why the latest revision of the active recipe is not live."""
        self.on_activate: Callable[[Recipe], None] = lambda _: None
        """Called just before a recipe or a revision goes live."""
        self._station, self._lock = station, threading.RLock()
        self._change_counter: int | None = None
        """The station's change counter when `context` was last brought up to date."""
        self._retry_at = 0.0
        self._loaded_inspectors: OrderedDict[int, Inspector] = OrderedDict()
        """By recipe number, least recently used first. A compiled encoder is freed with its last inspector."""
        recipe = station.load_recipe()
        self.context = InspectionContext(
            Inspector(recipe, None, station.backend), "", station.mode, failure=_describe_pending_switch(recipe.number)
        )
        """The context that was loaded last."""
        self.refresh()

    def get_current_context(self) -> InspectionContext:
        """Return the context for a frame that is inspected now. It never waits for a load.

        From the moment that any process commits a switch until the new recipe is loaded, the context has a failure.
        """
        change_counter, context = self._change_counter, self.context
        with suppress(sqlite3.Error):  # an unreadable database cannot have been switched
            if self._station.get_change_counter() != change_counter:
                state = self._station.get_state()
                if state.active_recipe != context.recipe.number:
                    return replace(context, failure=_describe_pending_switch(state.active_recipe))
        return context

    def refresh(self) -> None:
        """Make any change of recipe, revision, encoder or mode live before returning."""
        with self._lock:
            change_counter = self._station.get_change_counter()
            is_retry_due = self.load_failure is not None and time.monotonic() >= self._retry_at
            if change_counter == self._change_counter and not is_retry_due:
                return
            self.context = replace(self.context, mode=self._station.mode)
            recipe, encoder_id = self._station.load_recipe(), self._station.get_state().encoder
            try:
                if self.load_failure or (recipe, encoder_id) != (self.context.recipe, self.context.encoder_id):
                    self._activate(self._station.create_inspector(recipe), encoder_id)
            except Exception as error:
                self._record_load_failure(recipe, error)
            self._change_counter = change_counter

    def preload_recipes(self) -> None:
        """Compile the encoder for other recipes with a cached gallery, so that the first switch to them is fast."""
        with self._lock:
            backend = self.context.inspector.backend
            for recipe in self._station.list_recipes():
                if len(self._loaded_inspectors) >= MAX_LOADED_RECIPES:
                    break
                with suppress(UserError):  # a switch to the recipe reports it
                    is_loaded = recipe.number in self._loaded_inspectors
                    if not is_loaded and (gallery := self._station.galleries.load(recipe, backend)):
                        self._loaded_inspectors[recipe.number] = Inspector(recipe, gallery, backend)
                        self._loaded_inspectors.move_to_end(recipe.number, last=False)

    def switch_recipe(self, recipe_selector: str | int, actor: str) -> Recipe:
        """Load a recipe by name or number and make it the active one. Raise UserError if it cannot be loaded."""
        with self._lock:
            encoder_id = self._station.get_state().encoder
            self._activate(self._station.activate_recipe(recipe_selector, actor), encoder_id)
            return self.context.recipe

    def _activate(self, inspector: Inspector, encoder_id: str) -> None:
        recipe, failure = inspector.recipe, None
        if not inspector.gallery:
            failure = Failure(
                ReasonCode.NOT_TAUGHT,
                f"The recipe {recipe.name!r} has no exemplars. Teach it with `siamese-edge register --station "
                f"{self._station.directory} --good FILE...`, or on the operator's page.",
            )
        self.on_activate(recipe)
        self._retain_inspector(inspector, encoder_id)
        median_good_score = _compute_median_good_score(inspector)
        self.context = InspectionContext(inspector, encoder_id, self.context.mode, median_good_score, failure)
        self.load_failure = None
        if not failure and self._change_counter is not None:
            logger.info("Inspecting with the recipe %r, revision %d.", recipe.name, recipe.revision)

    def _retain_inspector(self, inspector: Inspector, encoder_id: str) -> None:
        if encoder_id != self.context.encoder_id:
            self._loaded_inspectors.clear()
        self._loaded_inspectors[inspector.recipe.number] = inspector
        self._loaded_inspectors.move_to_end(inspector.recipe.number)
        while len(self._loaded_inspectors) > MAX_LOADED_RECIPES:
            self._loaded_inspectors.popitem(last=False)

    def _record_load_failure(self, recipe: Recipe, error: Exception) -> None:
        """Schedule a retry. An earlier revision of `recipe` stays live. Any other recipe stops giving verdicts."""
        cause = str(error) if isinstance(error, UserError) else repr(error)
        self.load_failure = Failure(
            ReasonCode.RECIPE_LOAD_FAILED,
            f"Revision {recipe.revision} of the recipe {recipe.name!r} cannot go live: {cause}",
        )
        self._retry_at = time.monotonic() + RETRY_INTERVAL_S
        if recipe.number != self.context.recipe.number or self.context.failure:
            inspector = Inspector(recipe, None, self.context.inspector.backend)
            self.context = replace(self.context, inspector=inspector, median_good_score=None, failure=self.load_failure)


def _describe_pending_switch(recipe_number: int) -> Failure:
    return Failure(
        ReasonCode.RECIPE_SWITCH_PENDING, f"Recipe {recipe_number} was selected and is not loaded yet. Wait for it."
    )


def _compute_median_good_score(inspector: Inspector) -> float | None:
    exemplars = inspector.gallery.exemplar_scores if inspector.gallery else ()
    scores = [
        exemplar.held_out_score
        for exemplar in exemplars
        if exemplar.label == GOOD and exemplar.held_out_score is not None
    ]
    return median(scores) if scores else None
