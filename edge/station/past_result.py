"""Teaching the frame of a past result."""

from ..core.errors import UserError
from ..core.record import Inspection
from ..core.types import Box, Image
from .draft import Draft
from .labeled_image import LabeledImage
from .station import Station
from .validation import ValidationReport


def get_teachable_image(inspection: Inspection) -> Image:
    """Return the frame of a past result, or raise UserError if it was not kept."""
    if inspection.image is None:
        raise UserError(
            f"The frame of result {inspection.record.id} was not kept. Inspect the part again and teach the new result."
        )
    return inspection.image


def teach_result(
    station: Station, inspection: Inspection, label: str, actor: str, box: Box | None = None
) -> ValidationReport:
    """Teach a result's frame to the recipe that inspected it. A change that needs confirmation is refused."""
    record = inspection.record
    draft = Draft(station, actor, record.recipe_number)
    draft.add_images([LabeledImage(get_teachable_image(inspection), label, box, name=f"result {record.id}")])
    return draft.commit()
