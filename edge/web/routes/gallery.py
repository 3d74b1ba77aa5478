"""The exemplars of the active recipe."""

from collections import Counter

from fastapi import APIRouter

from ...core.recipe import Recipe
from ...core.result import Result
from ...core.schemas.http_responses import ExemplarSummary, GallerySummary, RecipeLabels, ReferenceExemplar
from ...core.types import Box, Image
from ...station.gallery_warnings import list_gallery_warnings
from ..context import AppContextDep
from ..rendering import DEFAULT_MAX_SIDE_PX, JpegResponse, MaxSideQuery, render_jpeg

router = APIRouter(tags=["gallery"])


@router.get("/labels")
def get_labels(context: AppContextDep) -> RecipeLabels:
    recipe = context.station.load_recipe()
    return RecipeLabels(recipe_number=recipe.number, faults=_list_fault_names(recipe))


@router.get("/gallery")
def get_gallery(context: AppContextDep) -> GallerySummary:
    inspector = context.get_inspector(context.station.load_recipe())
    recipe, gallery, reference = inspector.recipe, inspector.gallery, inspector.recipe.reference
    scores = {item.exemplar_id: item for item in gallery.exemplar_scores} if gallery else {}
    misclassified_ids = gallery.find_misclassified_exemplars(recipe.settings) if gallery else ()
    exemplars = [
        ExemplarSummary(
            id=exemplar.id,
            label=exemplar.label,
            size=exemplar.size,
            box=exemplar.box,
            held_out_score=scores[exemplar.id].held_out_score if exemplar.id in scores else None,
            is_misclassified=exemplar.id in misclassified_ids,
            is_outlier=gallery is not None and exemplar.id in gallery.outlier_ids,
            part_index=scores[exemplar.id].part_index if exemplar.id in scores else None,
        )
        for exemplar in recipe.exemplars
    ]
    return GallerySummary(
        recipe_number=recipe.number,
        faults=_list_fault_names(recipe),
        settings=recipe.settings,
        threshold=gallery.compute_threshold(recipe.settings) if gallery else None,
        exemplars=exemplars,
        warnings=list_gallery_warnings(gallery, context.station.get_image_names()),
        reference=reference
        and ReferenceExemplar(
            id=reference.id, label=reference.label, size=reference.size, box=reference.box, group=reference.group
        ),
    )


@router.get("/exemplars/{id}/picture", response_class=JpegResponse)
def get_exemplar_image(
    context: AppContextDep,
    id: str,
    width: MaxSideQuery = DEFAULT_MAX_SIDE_PX,
    boxed: bool = False,
    close_up: bool = False,
) -> JpegResponse:
    """`boxed` draws a fault's box, and `close_up` crops to a square around it."""
    inspector, image = context.live_inspector, context.station.images.read_image(id)
    exemplar = next((exemplar for exemplar in inspector.recipe.exemplars if exemplar.id == id), None)
    mapping, box = (inspector.intensity_mapping, exemplar.box) if exemplar else (None, None)
    if box and close_up:
        return JpegResponse(render_jpeg(_crop_around_box(image, box), mapping, width))
    return JpegResponse(render_jpeg(image, mapping, width, Result(id, "nok", box=box) if box and boxed else None))


def _crop_around_box(image: Image, box: Box) -> Image:
    radius = max(box.w, box.h) * 3 // 4 + 8
    center_x, center_y = box.x + box.w // 2, box.y + box.h // 2
    return image[max(0, center_y - radius) : center_y + radius, max(0, center_x - radius) : center_x + radius]


def _list_fault_names(recipe: Recipe) -> list[str]:
    counts = Counter(exemplar.label for exemplar in recipe.exemplars if not exemplar.is_good)
    return [label for label, _ in counts.most_common()]
