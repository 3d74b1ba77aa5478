"""The review queue: the past results that are most useful to label."""

from fastapi import APIRouter

from ...core.schemas.http_requests import SkipResultsRequest
from ...core.schemas.http_responses import ReviewQueue
from ...station.review import cluster_unknown_faults, find_borderline_results
from ..context import AppContextDep, OperatorDep
from ..summaries import summarize_record

router = APIRouter(tags=["review"])


@router.get("/review")
def get_review_queue(context: AppContextDep) -> ReviewQueue:
    recipe_number = context.station.get_state().active_recipe
    reviewed_ids = context.reviewed_results.list_result_ids()
    clusters = cluster_unknown_faults(context.history, recipe_number, reviewed_ids)
    borderline_records = find_borderline_results(context.history, recipe_number, reviewed_ids)
    return ReviewQueue(
        unknown_fault_clusters=[
            [summarize_record(record, has_image=True) for record in records] for records in clusters
        ],
        borderline_results=[summarize_record(record, has_image=True) for record in borderline_records],
    )


@router.post("/review/skip")
def skip_results(context: AppContextDep, _: OperatorDep, body: SkipResultsRequest) -> None:
    context.reviewed_results.add_results(body.result_ids)
