"""The station's recipes and its audit log."""

import shutil
import tempfile
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse
from starlette.background import BackgroundTask

from ...core.errors import UserError
from ...core.schemas.http_requests import RecipeNameRequest
from ...core.schemas.http_responses import AuditLogEntry, RecipeSummary
from ...station import catalog, recipe_file
from ..context import AppContextDep, EngineerDep
from .snapshots import OPENAPI_FILE_BODY

router = APIRouter(tags=["recipes"])


@router.get("/recipes")
def list_recipes(context: AppContextDep) -> list[RecipeSummary]:
    active_number = context.station.get_state().active_recipe
    return [
        RecipeSummary(
            number=recipe.number,
            name=recipe.name,
            revision=recipe.revision,
            is_active=recipe.number == active_number,
            good_count=sum(exemplar.is_good for exemplar in recipe.exemplars),
            fault_count=sum(not exemplar.is_good for exemplar in recipe.exemplars),
        )
        for recipe in context.station.list_recipes()
    ]


@router.post("/recipes")
def create_recipe(context: AppContextDep, user: EngineerDep, body: RecipeNameRequest) -> None:
    catalog.create_recipe(context.station, body.name, user.name)


@router.post("/recipes/{number}/copy")
def copy_recipe(context: AppContextDep, user: EngineerDep, number: int, body: RecipeNameRequest) -> None:
    catalog.create_recipe(context.station, body.name, user.name, copy_of=context.station.load_recipe(number))


@router.post("/recipes/{number}/switch")
def switch_recipe(context: AppContextDep, user: EngineerDep, number: int) -> None:
    context.daemon.switch_recipe(number, user.name)


@router.get("/recipes/{number}/export", response_class=FileResponse)
def export_recipe(context: AppContextDep, _: EngineerDep, number: int) -> FileResponse:
    recipe = context.station.load_recipe(number)
    directory = Path(tempfile.mkdtemp())
    try:
        recipe_file.export_recipe(context.station, recipe, directory / "recipe")
    except BaseException:
        shutil.rmtree(directory)
        raise
    cleanup = BackgroundTask(shutil.rmtree, directory)
    return FileResponse(directory / "recipe", media_type="application/zip", background=cleanup)


@router.post("/recipes/import", openapi_extra=OPENAPI_FILE_BODY)
async def import_recipe(context: AppContextDep, user: EngineerDep, request: Request, name: str | None = None) -> None:
    """The body is an exported recipe file."""
    with tempfile.NamedTemporaryFile(prefix="upload-") as file:
        async for chunk in request.stream():
            file.write(chunk)
        file.flush()
        try:
            await run_in_threadpool(recipe_file.import_recipe, context.station, Path(file.name), user.name, name)
        except UserError as error:
            error.args = (str(error).replace(file.name, "The upload"),)
            raise


@router.get("/audit")
def list_audit_entries(
    context: AppContextDep, limit: Annotated[int, Query(ge=1, le=100_000)] = 30
) -> list[AuditLogEntry]:
    """Return the latest entries, newest first."""
    return [
        AuditLogEntry(
            id=entry.id,
            time=entry.time,
            actor=entry.actor,
            action=entry.action,
            detail=entry.detail,
            recipe_number=entry.recipe,
            revision=entry.revision,
        )
        for entry in context.station.list_audit_entries(limit=limit)
    ]
