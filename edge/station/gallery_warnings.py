"""Warnings about a recipe's good exemplars, for the user who taught them."""

from collections.abc import Mapping

from ..model.gallery import Gallery

MIN_GOOD_PART_COUNT = 5


def list_gallery_warnings(gallery: Gallery | None, image_names: Mapping[str, str]) -> list[str]:
    """Return one message per outlier, and one if the good exemplars are near-duplicates of too few parts.

    `image_names` maps exemplar ids to the files or frames that they were taught from.
    """
    if gallery is None:
        return []
    warnings = [
        f"The good exemplar {image_names.get(exemplar_id, 'with id')} ({exemplar_id}) is unlike all other good ones, "
        "so it is not used. Remove it, or teach a second image if it is a rare good variant."
        for exemplar_id in gallery.outlier_ids
    ]
    image_count, part_count = sum(scores.is_good for scores in gallery.exemplar_scores), gallery.good_part_count
    if part_count < min(image_count, MIN_GOOD_PART_COUNT):
        warnings.append(
            f"The {image_count} good exemplars show only {part_count} distinct part{'s' * (part_count != 1)}, because "
            f"near-duplicates count as one. Teach at least {MIN_GOOD_PART_COUNT} different parts, or other good parts "
            "will be rejected."
        )
    return warnings
