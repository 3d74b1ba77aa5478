"""Exports and imports a recipe as one file. It contains images and settings only, so it fits any encoder."""

import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..core.errors import UserError
from ..core.labels import normalize_name
from ..core.recipe import Exemplar, Recipe
from ..core.schemas.archives import ImageEntry, RecipeManifest
from ..storage import archive, recipes
from ..utils.images import MAX_PIXELS
from .draft import Draft
from .labeled_image import LabeledImage
from .station import Station

MANIFEST_NAME = "recipe.json"
MAX_IMAGE_BYTES = 8 * MAX_PIXELS
MAX_COMPRESSION_RATIO = 200
"""An export is not compressed. This bounds the unpacked size of a file that was zipped again."""


def export_recipe(station: Station, recipe: Recipe, path: Path) -> None:
    """Write `recipe` to `path`. Raise UserError if one of its images is missing or damaged."""
    image_ids = [image.id for image in (*recipe.exemplars, *recipe.check_parts)]
    station.images.verify_images(image_ids)
    image_names = station.get_image_names()
    image_paths = {image_id: station.images.get_path(image_id) for image_id in image_ids}

    def create_entry(image: Exemplar) -> ImageEntry:
        file, source = f"images/{image_paths[image.id].name}", Path(image_names[image.id]).name
        return ImageEntry(file=file, id=image.id, source=source, label=image.label, box=image.box, group=image.group)

    manifest = RecipeManifest(
        name=recipe.name,
        number=recipe.number,
        revision=recipe.revision,
        station=station.settings.name,
        settings=recipe.settings,
        exemplars=tuple(map(create_entry, recipe.exemplars)),
        check_parts=tuple(map(create_entry, recipe.check_parts)),
    )
    with archive.write_archive(path, MANIFEST_NAME, manifest) as zip_file:
        for entry in (*manifest.exemplars, *manifest.check_parts):
            zip_file.write(image_paths[entry.id], entry.file)


def import_recipe(
    station: Station,
    path: Path,
    actor: str,
    name: str | None = None,
    number: int | None = None,
    replace: bool = False,
    *,
    force: bool = False,
) -> Recipe:
    """Commit the draft of `create_import_draft`. `force` is that of `Draft.commit`."""
    return create_import_draft(station, path, actor, name, number, replace).commit(force=force).inspector.recipe


def create_import_draft(
    station: Station, path: Path, actor: str, name: str | None, number: int | None, replace: bool
) -> Draft:
    """Return a draft with the file's content. No member is extracted: each image is validated and stored as if taught.

    With `replace`, the file becomes the next revision of the recipe of that name, which keeps its check parts.
    """
    with archive.open_archive(path, "recipe file") as zip_file:
        manifest = archive.read_manifest(zip_file, MANIFEST_NAME, RecipeManifest)
        if sum(member.file_size for member in zip_file.infolist()) > MAX_COMPRESSION_RATIO * path.stat().st_size:
            raise UserError(f"{path} unpacks to over {MAX_COMPRESSION_RATIO} times its size. Export the recipe again.")
        name = normalize_name(name or manifest.name, "recipe name")
        draft = _create_target_draft(station, actor, manifest, name, number, replace)
        imported_ids = {entry.id for entry in manifest.exemplars}
        draft.clear_exemplars()
        draft.remove_images([part.id for part in draft.recipe.check_parts if part.id in imported_ids])
        exemplars = draft.add_images(_read_images(zip_file, manifest.exemplars))
        draft.add_images(_read_images(zip_file, manifest.check_parts), as_check_parts=True)
    # Another JPEG decoder may give slightly different pixels, and therefore another id.
    new_ids = {entry.id: exemplar.id for entry, exemplar in zip(manifest.exemplars, exemplars)}
    reference_id = new_ids.get(manifest.settings.reference or "")
    draft.update_settings(**{**manifest.settings.model_dump(), "reference": reference_id})
    draft.note = f"imported revision {manifest.revision} of {manifest.name!r} from the station {manifest.station!r}"
    return draft


def _create_target_draft(
    station: Station, actor: str, manifest: RecipeManifest, name: str, number: int | None, replace: bool
) -> Draft:
    existing = next((recipe for recipe in station.list_recipes() if recipe.name.casefold() == name.casefold()), None)
    if existing and number in (None, existing.number):
        if existing.revision and not replace:
            raise UserError(f"There is already a recipe named {name!r}. Import under another name, or replace it.")
        return Draft(station, actor, existing.number)
    with station.read_transaction() as connection:
        if number is None and manifest.number not in recipes.get_used_numbers(connection):
            number = manifest.number  # the PLC program may be a copy too
    return Draft.for_new_recipe(station, actor, name, number)


def _read_images(zip_file: zipfile.ZipFile, entries: Iterable[ImageEntry]) -> Iterator[LabeledImage]:
    for entry in entries:
        data = archive.read_member(zip_file, entry.file, MAX_IMAGE_BYTES)
        yield LabeledImage(data, entry.label, entry.box, entry.group, name=" ".join(entry.source.split()) or entry.id)
