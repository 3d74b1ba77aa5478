"""The camera preview, and snapshots: images that are stored losslessly for a day so that they can be taught."""

from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool

from ...core.errors import UserError
from ...core.schemas.changes import TeachChange
from ...core.schemas.http_responses import CameraPreview, Snapshot
from ...core.types import Image, Size
from ...inspection.anomaly_map import find_peak_region
from ...station.past_result import get_teachable_image
from ...utils.images import decode_image
from ..context import AppContext, AppContextDep, OperatorDep
from ..rendering import DEFAULT_MAX_SIDE_PX, JpegResponse, MaxSideQuery, render_jpeg

router = APIRouter(tags=["shots"])

OPENAPI_FILE_BODY = {"requestBody": {"content": {"application/octet-stream": {"schema": {"type": "string"}}}}}


@router.get("/camera")
def get_camera_preview(context: AppContextDep) -> CameraPreview:
    return context.camera_previewer.create_preview(_get_latest_frame(context), context.live_inspector.intensity_mapping)


@router.post("/camera/shot")
def capture_snapshot(context: AppContextDep, _: OperatorDep) -> Snapshot:
    return _store_snapshot(context, _get_latest_frame(context), "the camera")


@router.post("/results/{id}/shot")
def create_result_snapshot(context: AppContextDep, _: OperatorDep, id: int) -> Snapshot:
    inspection = context.daemon.get_inspection(id)
    image = get_teachable_image(inspection)
    if inspection.record.recipe_number != context.station.get_state().active_recipe:
        raise UserError(f"Result {id} belongs to the recipe {inspection.record.result.recipe!r}. Switch to it first.")
    return _store_snapshot(context, image, f"result {id}", result_id=id)


@router.post("/shots", openapi_extra=OPENAPI_FILE_BODY)
async def upload_snapshot(
    context: AppContextDep, _: OperatorDep, request: Request, name: Annotated[str, Query(max_length=255)]
) -> Snapshot:
    """The body is one image file."""
    data = await request.body()
    return await run_in_threadpool(lambda: _store_snapshot(context, decode_image(data, name), name, original=data))


@router.get("/shots/{id}/picture", response_class=JpegResponse)
def get_snapshot_image(context: AppContextDep, id: str, width: MaxSideQuery = DEFAULT_MAX_SIDE_PX) -> JpegResponse:
    return JpegResponse(render_jpeg(context.snapshots.read_image(id), context.live_inspector.intensity_mapping, width))


def _get_latest_frame(context: AppContext) -> Image:
    job_queue = context.daemon.job_queue
    if frame := job_queue.get_latest_frame():
        return frame.image
    if not job_queue.live and not context.live_inspector.recipe.exemplars:
        raise UserError("A recording plays only once the station is taught. Upload good parts first, in step 3.")
    raise UserError(context.daemon.status.camera_error or "The camera has sent no image yet.")


def _store_snapshot(
    context: AppContext, image: Image, name: str, result_id: int | None = None, original: bytes | None = None
) -> Snapshot:
    """Store `image`, or the file `original` that it was decoded from. Delete expired snapshots first."""
    changes = [proposal.change for proposal in context.proposals.list_proposals()]
    proposed_ids = {item.id for change in changes if isinstance(change, TeachChange) for item in change.snapshots}
    context.snapshots.delete_unreferenced(proposed_ids)
    anomaly_map, size = context.live_inspector.inspect(image).heat, Size.of(image)
    return Snapshot(
        id=context.snapshots.store_image(image, original),
        size=size,
        box=None if anomaly_map is None else find_peak_region(anomaly_map, size),
        name=name,
        result_id=result_id,
    )
