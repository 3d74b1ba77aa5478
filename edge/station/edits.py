"""Pure functions that each take a recipe and return a changed one, and the summary of a change."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from ..config.validation_errors import format_validation_error
from ..core.errors import UserError
from ..core.labels import validate_box
from ..core.recipe import Exemplar, Recipe, RecipeSettings
from ..core.types import GOOD, Box, Size

MIN_ID_LENGTH = 4
UNBOUNDED_SIZE = Size(2**20, 2**20)
"""Stands in for the size of the reference image while a recipe has no good exemplar."""


def find_image(recipe: Recipe, id_prefix: str) -> Exemplar:
    """Return the one exemplar or check part whose id starts with `id_prefix`."""
    matches = [image for image in (*recipe.exemplars, *recipe.check_parts) if image.id.startswith(id_prefix.lower())]
    if len(matches) == 1 and len(id_prefix) >= MIN_ID_LENGTH:
        return matches[0]
    if matches:
        raise UserError(f"The id {id_prefix!r} is ambiguous or shorter than {MIN_ID_LENGTH} characters. Extend it.")
    raise UserError(f"The recipe {recipe.name!r} has no image {id_prefix!r}. See `siamese-edge register --show`.")


def add_images(recipe: Recipe, images: Iterable[Exemplar], as_check_parts: bool) -> Recipe:
    """Append `images`. One that the recipe already has keeps its index and takes the new label."""
    images_by_id = {image.id: image for image in (recipe.check_parts if as_check_parts else recipe.exemplars)}
    other_role_ids = {image.id for image in (recipe.exemplars if as_check_parts else recipe.check_parts)}
    spellings = {image.label.casefold(): image.label for image in (*recipe.exemplars, *recipe.check_parts)}
    for image in images:
        if image.id in other_role_ids:
            raise UserError(
                f"The image {image.id} is already {'an exemplar' if as_check_parts else 'a check part'}, and a check "
                "part is never taught. Use another image, or remove that one first."
            )
        existing = images_by_id.get(image.id, image)
        label = spellings.setdefault(image.label.casefold(), image.label)
        box = None if label == GOOD else image.box or existing.box
        images_by_id[image.id] = replace(image, label=label, box=box, group=image.group or existing.group)
    updated = tuple(images_by_id.values())
    return replace(recipe, check_parts=updated) if as_check_parts else replace(recipe, exemplars=updated)


def relabel_image(recipe: Recipe, id_prefix: str, label: str, box: Box | None) -> Recipe:
    image = find_image(recipe, id_prefix)
    if box:
        validate_box(box, image.size, f"the image {image.id}")
    return add_images(recipe, [replace(image, label=label, box=box)], as_check_parts=image in recipe.check_parts)


def clear_box(recipe: Recipe, id_prefix: str) -> Recipe:
    image = find_image(recipe, id_prefix)
    return _replace_images(recipe, {image.id: replace(image, box=None)})


def remove_images(recipe: Recipe, id_prefixes: Sequence[str]) -> Recipe:
    return _replace_images(recipe, {find_image(recipe, id_prefix).id: None for id_prefix in id_prefixes})


def rename_fault(recipe: Recipe, old_name: str, new_name: str) -> Recipe:
    """Rename a fault. If `new_name` exists already, the two faults merge."""
    images = (*recipe.exemplars, *recipe.check_parts)
    renamed_images = [image for image in images if image.label.casefold() == old_name.casefold()]
    if not renamed_images:
        raise UserError(f"The recipe {recipe.name!r} has no fault {old_name!r}. See `siamese-edge register --show`.")
    if new_name.casefold() != old_name.casefold():
        new_name = next((image.label for image in images if image.label.casefold() == new_name.casefold()), new_name)
    return _replace_images(recipe, {image.id: replace(image, label=new_name) for image in renamed_images})


def update_settings(recipe: Recipe, changes: Mapping[str, Any]) -> Recipe:
    """Apply `changes`, except to the read-only `profile_choice`. Setting `profile` discards that choice."""
    profile_choice = None if "profile" in changes else recipe.settings.profile_choice
    try:
        values = {**recipe.settings.model_dump(), **changes, "profile_choice": profile_choice}
        settings = RecipeSettings.model_validate(values)
    except ValidationError as error:
        raise UserError(f"The recipe was not changed: {format_validation_error(error, RecipeSettings)[1]}") from None
    if settings.reference:
        settings = settings.model_copy(update={"reference": find_image(recipe, settings.reference).id})
    return replace(recipe, settings=settings)


def roll_back(recipe: Recipe, target: Recipe) -> Recipe:
    """Take the exemplars and settings of the revision `target`.

    The current check parts stay and validate it, unless they are the only difference between the two revisions.
    """
    target_exemplar_ids = {exemplar.id for exemplar in target.exemplars}
    check_parts = tuple(part for part in recipe.check_parts if part.id not in target_exemplar_ids)
    if (recipe.exemplars, recipe.settings) == (target.exemplars, target.settings):
        check_parts = target.check_parts
    return replace(recipe, settings=target.settings, exemplars=target.exemplars, check_parts=check_parts)


def pin_reference(recipe: Recipe) -> Recipe:
    """Set `reference` explicitly if the regions depend on it, so that removing that exemplar cannot move them."""
    settings, reference = recipe.settings, recipe.reference
    if reference is None or not (settings.regions or settings.ignore):
        return recipe
    if not settings.locate and all(image.size == reference.size for image in recipe.exemplars if image.is_good):
        return recipe
    return replace(recipe, settings=settings.model_copy(update={"reference": reference.id}))


def validate_regions(recipe: Recipe) -> None:
    """Raise UserError unless the reference is a good exemplar that contains all regions and ignored boxes."""
    settings, reference = recipe.settings, recipe.reference
    if settings.reference and not reference:
        raise UserError(
            f"The regions are drawn on {settings.reference}, which would not be a good exemplar. "
            "Choose another with `siamese-edge recipe set --reference`."
        )
    for box in (*settings.regions, *settings.ignore):
        validate_box(box, reference.size if reference else UNBOUNDED_SIZE, "the recipe's reference image")


def describe_changes(old_recipe: Recipe, new_recipe: Recipe) -> str:
    """Return the difference between two revisions as text for the audit log."""
    descriptions = [
        *_describe_image_changes(old_recipe.exemplars, new_recipe.exemplars, ""),
        *_describe_image_changes(old_recipe.check_parts, new_recipe.check_parts, " as check parts"),
    ]
    old_settings = old_recipe.settings.model_dump(mode="json")
    for name, value in new_recipe.settings.model_dump(mode="json", exclude={"profile_choice"}).items():
        if value != old_settings[name]:
            descriptions.append(f"set {name} to {'its default' if value in (None, []) else value}")
    if (
        new_recipe.settings.profile == "auto"
        and old_settings["profile_choice"]
        and not new_recipe.settings.profile_choice
    ):
        descriptions.append("reset the automatic profile choice")
    return "; ".join(descriptions) or "no change"


def describe_profile(settings: RecipeSettings) -> str:
    """Return the profile that runs and, under `auto`, the reason."""
    if settings.profile != "auto":
        return settings.profile
    if not (choice := settings.profile_choice):
        return "auto, which selects one at the first teaching"
    return (
        f"{choice.profile}, selected {'provisionally' if choice.is_provisional else 'automatically'}: {choice.reason}"
    )


def format_label_counts(images: Iterable[Exemplar]) -> str:
    """Return text such as "20 good, 3 dent"."""
    return ", ".join(f"{count} {label}" for label, count in Counter(image.label for image in images).items())


def _describe_image_changes(old_images: Sequence[Exemplar], new_images: Sequence[Exemplar], suffix: str) -> list[str]:
    old_by_id, new_ids = {image.id: image for image in old_images}, {image.id for image in new_images}
    pairs = [(old_by_id[image.id], image) for image in new_images if image.id in old_by_id]
    relabel_counts = Counter((old.label, new.label) for old, new in pairs if old.label != new.label)
    changes = {
        "added": format_label_counts(image for image in new_images if image.id not in old_by_id),
        "removed": format_label_counts(image for image in old_images if image.id not in new_ids),
        "relabelled": ", ".join(f"{count} from {old} to {new}" for (old, new), count in relabel_counts.items()),
        "changed the box or group of": format_label_counts(
            new for old, new in pairs if old.label == new.label and old != new
        ),
    }
    return [f"{verb} {counts}{suffix}" for verb, counts in changes.items() if counts]


def _replace_images(recipe: Recipe, replacements: Mapping[str, Exemplar | None]) -> Recipe:
    """`replacements` maps an image id to its new value, or to None to remove it."""

    def apply_replacements(images: Iterable[Exemplar]) -> tuple[Exemplar, ...]:
        return tuple(filter(None, (replacements.get(image.id, image) for image in images)))

    exemplars, check_parts = apply_replacements(recipe.exemplars), apply_replacements(recipe.check_parts)
    return replace(recipe, exemplars=exemplars, check_parts=check_parts)
