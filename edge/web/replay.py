"""Inspecting recent frames again with a changed recipe, to show which verdicts the change would alter."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from ..core.errors import UserError
from ..core.record import Inspection
from ..core.schemas.http_responses import VerdictChange
from ..inspection.inspector import Inspector
from ..runtime.daemon import Daemon
from ..storage.database_errors import StationDatabaseError
from ..storage.history.result_filter import ResultFilter

MAX_REPLAY_COUNT = 60
MIN_REPLAY_COUNT = 12
REPLAY_TIME_BUDGET_S = 1.0
"""The replay stops after this long, once it has `MIN_REPLAY_COUNT` results."""


def replay_recent_results(
    daemon: Daemon, current: Inspector, changed: Inspector, taught_result_ids: Sequence[int]
) -> Iterator[VerdictChange]:
    """Yield the verdicts of `current` and `changed`, equal or not, for `taught_result_ids` and then recent results."""
    if not current.recipe.exemplars:
        return
    deadline = time.monotonic() + REPLAY_TIME_BUDGET_S
    inspections = _load_recent_inspections(daemon, current.recipe.number, taught_result_ids)
    for index, inspection in enumerate(islice(inspections, MAX_REPLAY_COUNT)):
        if index >= MIN_REPLAY_COUNT and time.monotonic() > deadline:
            return
        if (image := inspection.image) is not None:
            result = inspection.record.result
            before = result if result.revision == current.recipe.revision else current.inspect(image)
            after = changed.inspect(image)
            yield VerdictChange(result_id=inspection.record.id, before=before.verdict, after=after.verdict)


def _load_recent_inspections(daemon: Daemon, recipe_number: int, first_ids: Sequence[int]) -> Iterator[Inspection]:
    """Yield `first_ids`, then the recipe's `ok` and `nok` results from memory and the history, newest first."""
    records = [inspection.record for inspection in daemon.recent_inspections.inspections]
    with suppress(StationDatabaseError):  # a damaged history must not prevent teaching
        result_filter = ResultFilter(recipe_number=recipe_number, with_image=True)
        records += [entry.record for entry in daemon.history.list_entries(result_filter, limit=MAX_REPLAY_COUNT)]
    recent_ids = {
        record.id for record in records if record.recipe_number == recipe_number and record.result.verdict != "error"
    }
    for result_id in dict.fromkeys([*first_ids, *sorted(recent_ids, reverse=True)]):
        try:
            inspection = daemon.get_inspection(result_id)
        except UserError:  # pruned since it was listed, or unreadable
            continue
        yield inspection
