"""The shadow run, which compares verdicts with ground-truth labels, and the acceptance record made from it."""

import time
from collections import Counter
from collections.abc import Container, Sequence

from ..core.errors import UserError
from ..core.mode import Mode
from ..core.recipe import Recipe
from ..core.record import Record
from ..core.schemas.acceptance import AcceptanceRecord, ErrorRateBounds, ShadowRunSummary
from ..storage.database_errors import StationDatabaseError
from ..storage.history.result_filter import ResultFilter
from ..storage.history.search import History
from ..storage.shadow_runs import GroundTruthLabel, ShadowRunStore
from ..utils.error_rate import ErrorRate
from .station import Station

MAX_SEARCHED_RESULTS = 200
"""How many of the latest shadow results with an image are offered for labeling."""


class ShadowRun:
    """The shadow run of the active recipe. Its figures cover only the current revision and encoder."""

    def __init__(self, station: Station, history: History) -> None:
        self._station, self._history, self._store = station, history, ShadowRunStore(station.database)

    def label_result(self, record: Record, is_faulty: bool, actor: str) -> None:
        """Store the ground truth for a shadow result. A second label replaces the first."""
        result = record.result
        if record.mode != "shadow" or result.verdict == "error" or result.revision is None:
            raise UserError(
                f"Result {record.id} has the mode {record.mode} and the verdict {result.verdict}, but a shadow run "
                "counts only ok and nok in shadow mode. Mark another part."
            )
        label = GroundTruthLabel(record.id, result.verdict == "nok", is_faulty, actor)
        self._store.save_label(label, record.recipe_number, result.revision, self._station.get_state().encoder)

    def compute_summary(self, recipe: Recipe | None = None) -> ShadowRunSummary:
        recipe = recipe or self._station.load_recipe()
        labels = self._store.list_labels(recipe.number, recipe.revision, self._station.get_state().encoder)
        return ShadowRunSummary(
            recipe=recipe.name,
            revision=recipe.revision,
            mode=self._station.mode,
            false_rejects=_compute_error_rate([label for label in labels if not label.is_faulty]),
            escapes=_compute_error_rate([label for label in labels if label.is_faulty]),
            labeled_by=sorted({label.actor for label in labels}),
            unlabeled_result_ids=self._list_unlabeled_ids(recipe, {label.result_id for label in labels}),
        )

    def set_mode(self, mode: Mode, actor: str) -> None:
        """Set the station's mode. A change from shadow to live first stores an acceptance record."""
        if mode == "live" and self._station.mode == "shadow":
            self._store_acceptance_record(actor)
        self._station.set_mode(mode, actor)

    def get_acceptance_record(self) -> AcceptanceRecord | None:
        """Return the active recipe's latest record, with `superseded` set if the revision or encoder has changed."""
        recipe = self._station.load_recipe()
        if not (record := self._store.get_latest_acceptance_record(recipe.number)):
            return None
        is_current = (record.shadow_run.revision, record.encoder) == (
            recipe.revision,
            self._station.get_state().encoder,
        )
        return record.model_copy(update={"superseded": not is_current})

    def _list_unlabeled_ids(self, recipe: Recipe, labeled_ids: Container[int]) -> list[int]:
        result_filter = ResultFilter(recipe_number=recipe.number, mode="shadow", with_image=True)
        try:
            records = [entry.record for entry in self._history.list_entries(result_filter, limit=MAX_SEARCHED_RESULTS)]
        except StationDatabaseError:  # an alert reports a damaged history; the stored labels remain valid
            return []
        return [
            record.id
            for record in records
            if record.id not in labeled_ids
            and record.result.revision == recipe.revision
            and record.result.verdict != "error"
        ]

    def _store_acceptance_record(self, actor: str) -> None:
        inspector = self._station.create_inspector()
        recipe = inspector.recipe
        if not inspector.gallery:
            raise UserError(
                f"The recipe {recipe.name!r} has no exemplars, so it cannot go live. Teach good parts first."
            )
        record = AcceptanceRecord(
            station=self._station.settings.name,
            time=time.time(),
            actor=actor,
            shadow_run=self.compute_summary(recipe),
            settings=recipe.settings,
            threshold=inspector.gallery.compute_threshold(recipe.settings),
            exemplar_counts=Counter(exemplar.label for exemplar in recipe.exemplars),
            reference=recipe.reference.id if recipe.reference else None,
            encoder=self._station.get_state().encoder,
            backend=inspector.backend.name,
        )
        self._store.add_acceptance_record(recipe.number, record)


def _compute_error_rate(labels: Sequence[GroundTruthLabel]) -> ErrorRateBounds:
    rate = ErrorRate(sum(label.was_rejected != label.is_faulty for label in labels), len(labels))
    return ErrorRateBounds(count=rate.count, total=rate.total, low=rate.low, high=rate.high)
