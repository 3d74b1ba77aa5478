"""The shadow run, the station's mode and the acceptance record."""

from fastapi import APIRouter

from ...core.schemas.acceptance import AcceptanceRecord, ShadowRunSummary
from ...core.schemas.http_requests import GroundTruthRequest, ModeRequest
from ..context import AppContextDep, EngineerDep, OperatorDep

router = APIRouter(tags=["set-up"])


@router.get("/trial")
def get_shadow_run(context: AppContextDep) -> ShadowRunSummary:
    return context.shadow_run.compute_summary()


@router.put("/trial/{id}")
def label_result(context: AppContextDep, user: OperatorDep, id: int, body: GroundTruthRequest) -> None:
    """Store whether the part of a shadow result is faulty. A second label replaces the first."""
    context.shadow_run.label_result(context.daemon.get_inspection(id).record, body.is_faulty, user.name)


@router.put("/mode")
def set_mode(context: AppContextDep, user: EngineerDep, body: ModeRequest) -> None:
    """A change from shadow to live stores the shadow run's figures as an acceptance record."""
    context.shadow_run.set_mode(body.mode, user.name)
    context.daemon.refresh_recipe()


@router.get("/record")
def get_acceptance_record(context: AppContextDep) -> AcceptanceRecord | None:
    """Return the active recipe's latest acceptance record."""
    return context.shadow_run.get_acceptance_record()
