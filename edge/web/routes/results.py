"""Past results, their images and scores, and the counters."""

from typing import Annotated

from fastapi import APIRouter, Query

from ...core.errors import UserError
from ...core.recipe import Recipe
from ...core.schemas.http_responses import ResultPage, ResultSummary
from ...core.types import Verdict
from ...storage.history.result_filter import ResultFilter
from ..context import AppContextDep, OperatorDep
from ..rendering import DEFAULT_MAX_SIDE_PX, JpegResponse, MaxSideQuery, get_display_mapping, render_jpeg
from ..summaries import summarize_record

router = APIRouter(tags=["results"])

PAGE_SIZE = 48
MAX_SCORE_COUNT = 500


@router.get("/results")
def list_results(
    context: AppContextDep,
    verdict: Verdict | None = None,
    fault: str | None = None,
    recipe: str | None = None,
    trigger: int | None = None,
    since: float | None = None,
    until: float | None = None,
    with_image: Annotated[bool, Query(alias="pictured")] = False,
    before: int | None = None,
) -> ResultPage:
    """Return one page of results, newest first. `since` and `until` are Unix times in seconds."""
    result_filter = ResultFilter(
        verdict, fault, recipe, trigger=trigger, since=since, until=until, with_image=with_image
    )
    entries = context.history.list_entries(result_filter, before, PAGE_SIZE)
    return ResultPage(
        results=[summarize_record(entry.record, entry.image is not None) for entry in entries],
        next_cursor=entries[-1].record.id if len(entries) == PAGE_SIZE else None,
    )


@router.get("/results/{id}/picture", response_class=JpegResponse)
def get_result_image(
    context: AppContextDep,
    id: int,
    width: MaxSideQuery = DEFAULT_MAX_SIDE_PX,
    with_overlay: Annotated[bool, Query(alias="heat")] = False,
) -> JpegResponse:
    """`heat` draws the anomaly map and the box."""
    inspection = context.daemon.get_inspection(id)
    if inspection.image is None:
        raise UserError(f"No image of result {id} is stored.")
    mapping = get_display_mapping(inspection.record, context.live_inspector)
    return JpegResponse(
        render_jpeg(inspection.image, mapping, width, inspection.record.result if with_overlay else None)
    )


@router.get("/results/{id}/similar")
def list_similar_results(context: AppContextDep, id: int) -> list[ResultSummary]:
    source = context.daemon.recent_inspections.get(id) or context.history.get_entry(id)
    if not source or (embedding := source.record.result.embedding) is None:
        return []
    entries = [entry for _, entry in context.history.find_similar(embedding) if entry.record.id != id]
    return [summarize_record(entry.record, entry.image is not None) for entry in entries]


@router.get("/scores")
def list_recent_scores(context: AppContextDep) -> list[float]:
    """Return the scores among the last 500 results whose revision scores parts as the current one does."""
    recipe = context.station.load_recipe()
    entries = context.history.list_entries(ResultFilter(recipe_number=recipe.number), limit=MAX_SCORE_COUNT)
    results = [entry.record.result for entry in entries]
    comparable_revisions = {
        revision
        for revision in {result.revision for result in results}
        if _get_scoring_inputs(context.station.load_recipe(recipe.number, revision)) == _get_scoring_inputs(recipe)
    }
    return [result.score for result in results if result.score is not None and result.revision in comparable_revisions]


@router.post("/counters/reset")
def reset_counters(context: AppContextDep, user: OperatorDep) -> None:
    context.daemon.reset_counters("", user.name)


def _get_scoring_inputs(recipe: Recipe) -> object:
    """Return the recipe's content without the threshold and the fault names, so that a rename hides no scores."""
    exemplars = [(exemplar.id, exemplar.is_good, exemplar.box, exemplar.group) for exemplar in recipe.exemplars]
    settings = recipe.settings.model_copy(update={"threshold": None, "profile_choice": None})
    return exemplars, settings, recipe.settings.effective_profile
