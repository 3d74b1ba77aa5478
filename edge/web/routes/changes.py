"""Recipe changes: preview, apply or propose, undo, and decide a proposal."""

from typing import Any

from fastapi import APIRouter

from ...core.schemas.changes import Proposal
from ...core.schemas.http_requests import AcceptProposalRequest, ChangeRequest, UndoRequest
from ...core.schemas.http_responses import ChangeOutcome, ChangePreview, ConfirmationRequiredResponse
from ...station.approvals import PendingChange
from ...station.changes import get_taught_result_ids
from ..context import AppContextDep, EngineerDep, OperatorDep
from ..replay import replay_recent_results
from ..summaries import summarize_affected_images

router = APIRouter(tags=["changes"])

CONFIRMATION_RESPONSES: dict[int | str, dict[str, Any]] = {
    409: {"model": ConfirmationRequiredResponse, "description": "An engineer must confirm the affected images."}
}


@router.post("/changes/preview")
def preview_change(context: AppContextDep, user: OperatorDep, body: ChangeRequest) -> ChangePreview:
    """Return the known faulty images that the change would accept, and the recent verdicts that it would alter."""
    assessment = context.changes.preview_change(PendingChange(user, body.recipe_number, body.change, body.revision))
    report, current = assessment.report, context.get_inspector(assessment.base)
    replayed = list(
        replay_recent_results(context.daemon, current, report.inspector, get_taught_result_ids(body.change))
    )
    return ChangePreview(
        summary=assessment.summary,
        revision=assessment.base.revision,
        replayed_count=len(replayed),
        verdict_changes=[verdicts for verdicts in replayed if verdicts.before != verdicts.after],
        misclassified_count=len(report.misclassified_exemplar_ids),
        requires_approval=assessment.requires_approval,
        affected_images=summarize_affected_images(report.affected_images),
        warnings=assessment.warnings,
        profile_choice=report.inspector.recipe.settings.profile_choice,
    )


@router.post("/changes", responses=CONFIRMATION_RESPONSES)
def submit_change(context: AppContextDep, user: OperatorDep, body: ChangeRequest) -> ChangeOutcome:
    """Apply the change. An operator's change that could let more parts pass becomes a proposal."""
    pending = PendingChange(user, body.recipe_number, body.change, body.revision)
    outcome = context.changes.submit_change(pending, body.confirmed_image_ids)
    context.daemon.refresh_recipe()
    context.reviewed_results.add_results(get_taught_result_ids(body.change))
    return outcome


@router.post("/changes/undo", responses=CONFIRMATION_RESPONSES)
def undo_change(context: AppContextDep, user: OperatorDep, body: UndoRequest) -> ChangeOutcome:
    """Undo the user's own change of the last five minutes, if it is still the recipe's latest."""
    outcome = context.changes.undo_change(user, body.recipe_number, body.revision)
    context.daemon.refresh_recipe()
    return outcome


@router.get("/proposals", response_model_exclude_unset=True)
def list_proposals(context: AppContextDep) -> list[Proposal]:
    return context.proposals.list_proposals()


@router.post("/proposals/{id}/accept", responses=CONFIRMATION_RESPONSES)
def accept_proposal(context: AppContextDep, user: EngineerDep, id: int, body: AcceptProposalRequest) -> ChangeOutcome:
    outcome = context.changes.accept_proposal(user, id, body.revision, body.confirmed_image_ids)
    context.daemon.refresh_recipe()
    return outcome


@router.delete("/proposals/{id}")
def decline_proposal(context: AppContextDep, user: OperatorDep, id: int) -> None:
    """An engineer declines any proposal, and an operator withdraws their own."""
    context.changes.decline_proposal(user, id)
