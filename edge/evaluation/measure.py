"""Evaluating a recipe by cross-validation on its exemplars, or on images that were not taught."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..core.errors import UserError
from ..core.recipe import Exemplar
from ..core.types import GOOD, Image, Size
from ..inspection.inspector import Inspector
from ..model.fitting.folds import assign_part_indices
from ..model.fitting.samples import create_thumbnail
from ..model.gallery import Gallery
from ..model.held_out import is_accepted
from ..station.labeled_image import LabeledImage
from ..storage.image_store import ImageStore
from ..utils.images import decode_image, read_image_bytes
from ..utils.parallel import map_in_order
from .outcomes import Evaluation, ExcludedImage, Outcome


def cross_validate(inspector: Inspector, image_store: ImageStore, image_names: Mapping[str, str]) -> Evaluation:
    """Return the verdict of each exemplar's held-out score. `image_names` maps exemplar ids to display names."""
    gallery, recipe = _require_gallery(inspector), inspector.recipe
    threshold = gallery.compute_threshold(recipe.settings)
    good_part_count = gallery.good_part_count
    outcomes, excluded_images, outliers = [], [], []
    for exemplar_id in gallery.outlier_ids:
        source, result = (
            image_names.get(exemplar_id, exemplar_id),
            inspector.inspect(image_store.read_image(exemplar_id)),
        )
        outliers.append(Outcome(exemplar_id, source, GOOD, result.verdict, result.score, result.fault, result.reason))
        excluded_images.append(ExcludedImage(source, "it is unlike all other good exemplars"))
    for scores in gallery.exemplar_scores:
        exemplar_id, label, score = scores.exemplar_id, scores.label, scores.held_out_score
        source, part_index = image_names.get(exemplar_id, exemplar_id), scores.part_index
        # A recipe without good exemplars rejects every part, so its verdicts need no score.
        if good_part_count and (score is None or threshold is None or (label == GOOD and good_part_count < 2)):
            excluded_images.append(ExcludedImage(source, "the other exemplars show too few distinct parts to score it"))
        elif is_accepted(score, threshold):
            outcomes.append(Outcome(exemplar_id, source, label, "ok", score, None, part_index=part_index))
        else:
            outcomes.append(
                Outcome(exemplar_id, source, label, "nok", score, scores.predicted_label, part_index=part_index)
            )
    return Evaluation(recipe, threshold, True, tuple(outcomes), tuple(excluded_images), tuple(outliers))


def evaluate_images(
    inspector: Inspector, image_store: ImageStore, images: Sequence[LabeledImage], on_progress: Callable[[], object]
) -> Evaluation:
    """Inspect the image files in `images`, and call `on_progress` after each.

    Exemplars and other images of their groups are excluded, because they would bias the metrics. So are duplicates and
    unreadable files. Raises UserError if no image remains. Images of one group count as one part, and so do good
    images that are near-duplicates.
    """
    gallery, recipe = _require_gallery(inspector), inspector.recipe
    exemplar_ids = {exemplar.id for exemplar in recipe.exemplars}
    exemplar_groups = {exemplar.group for exemplar in recipe.exemplars if exemplar.group}
    canonical_labels = {exemplar.label.casefold(): exemplar.label for exemplar in recipe.exemplars}

    thumbnails: dict[str, Image] = {}

    def evaluate_image(labeled_image: LabeledImage) -> Outcome | ExcludedImage:
        path, name = labeled_image.image, labeled_image.display_name
        assert isinstance(path, Path)
        try:
            data = read_image_bytes(path)
            image = decode_image(data, str(path))
        except UserError as error:
            return ExcludedImage(name, f"it cannot be read: {error}")
        if (image_id := image_store.find_id(image, data)) in exemplar_ids:
            return ExcludedImage(name, "it is an exemplar")
        if labeled_image.group in exemplar_groups:
            return ExcludedImage(name, "its part is an exemplar")
        result = inspector.inspect(image)
        label = canonical_labels.get(labeled_image.label.casefold(), labeled_image.label)
        if label == GOOD and result.verdict != "error":
            thumbnails[image_id] = create_thumbnail(gallery.preprocessor.extract_tiles(image)[0])
        return Outcome(image_id, str(path), label, result.verdict, result.score, result.fault, result.reason)

    outcomes_by_id: dict[str, Outcome] = {}
    groups: dict[str, str | None] = {}
    excluded_images: list[ExcludedImage] = []
    for labeled_image, outcome in zip(images, map_in_order(evaluate_image, images)):
        if isinstance(outcome, ExcludedImage):
            excluded_images.append(outcome)
        elif outcome.id in outcomes_by_id:
            excluded_images.append(ExcludedImage(labeled_image.display_name, "it repeats another image"))
        else:
            outcomes_by_id[outcome.id], groups[outcome.id] = outcome, labeled_image.group
        on_progress()
    if not outcomes_by_id:
        source, reason = excluded_images[0]
        raise UserError(
            f"No image can be used; for {source}, {reason.rstrip('.')}. "
            "Give images that were never taught, or none to cross-validate."
        )
    part_indices = _assign_part_indices(groups, thumbnails)
    outcomes = tuple(replace(outcome, part_index=part_indices[outcome.id]) for outcome in outcomes_by_id.values())
    return Evaluation(recipe, gallery.compute_threshold(recipe.settings), False, outcomes, tuple(excluded_images))


def _assign_part_indices(groups: Mapping[str, str | None], thumbnails: Mapping[str, Image]) -> dict[str, int]:
    """Map each image id in `groups` to a part. An image without a thumbnail is matched by its group only."""
    good_ids = [image_id for image_id in groups if image_id in thumbnails]
    part_indices: dict[str, int] = {}
    if good_ids:
        exemplars = [
            Exemplar(image_id, GOOD, Size.of(thumbnails[image_id]), group=groups[image_id]) for image_id in good_ids
        ]
        part_indices = dict(
            zip(good_ids, assign_part_indices(exemplars, [thumbnails[image_id] for image_id in good_ids]).tolist())
        )
    indices_by_group = {groups[image_id] or image_id: index for image_id, index in part_indices.items()}
    for index, (image_id, group) in enumerate(groups.items(), len(good_ids)):
        part_indices.setdefault(image_id, indices_by_group.setdefault(group or image_id, index))
    return part_indices


def _require_gallery(inspector: Inspector) -> Gallery:
    if inspector.gallery is None:
        raise UserError(
            f"The recipe {inspector.recipe.name!r} has no exemplars. Teach it with `siamese-edge register`."
        )
    return inspector.gallery
