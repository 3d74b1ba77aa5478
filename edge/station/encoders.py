"""Replacing a station's encoder. Galleries are rebuilt from the stored images, so no teaching is lost."""

import shutil
from pathlib import Path

from ..backends import open_backend
from ..core.confirmation import describe_affected_images
from ..core.errors import UserError
from ..model.bundle import Bundle
from ..storage import audit, recipes
from ..storage.layout import ENCODERS_DIRECTORY_NAME
from ..utils.files import PARTIAL_SUFFIX, lock_directory, sync_to_disk
from .station import Station


def store_bundle(station_directory: Path, bundle: Bundle) -> Bundle:
    """Copy `bundle` into the station, under its id. The caller holds the lock of `station_directory`."""
    target_directory = station_directory / ENCODERS_DIRECTORY_NAME / bundle.id
    if _is_intact_bundle(target_directory):
        return Bundle.open(target_directory)
    if target_directory.resolve().is_relative_to(bundle.directory.resolve()):
        raise UserError(f"The bundle {bundle.directory} is damaged or contains the station. Use another copy of it.")
    temporary_directory = target_directory.with_suffix(PARTIAL_SUFFIX)
    for directory in (temporary_directory, target_directory):
        shutil.rmtree(directory, ignore_errors=True)
    bundle.copy_to(temporary_directory)
    for path in (*temporary_directory.rglob("*"), temporary_directory):
        if path.is_dir():
            path.chmod(0o755)  # the source may be read-only, or private to the user who built it
        sync_to_disk(path)
    temporary_directory.rename(target_directory)
    sync_to_disk(target_directory.parent)
    return Bundle.open(target_directory)


def swap_encoder(station: Station, bundle: Bundle, actor: str, reason: str = "", *, force: bool = False) -> None:
    """Validate every recipe on `bundle`, and make it the live encoder if all are acceptable.

    The rules and `force` are those of `Draft.commit`. The lock only excludes other encoder swaps.
    """
    with lock_directory(station.directory):
        try:
            _validate_and_swap(station, store_bundle(station.directory, bundle), actor, reason, force)
        finally:
            state = station.get_state()
            for directory in (station.directory / ENCODERS_DIRECTORY_NAME).iterdir():
                if directory.name not in (state.encoder, state.previous_encoder):
                    shutil.rmtree(directory, ignore_errors=True)


def roll_back_encoder(station: Station, actor: str, *, force: bool = False) -> Bundle:
    """Swap in the previous encoder. A second call undoes the first."""
    previous_encoder_id = station.get_state().previous_encoder
    if previous_encoder_id is None:
        raise UserError("The station has no previous encoder to roll back to.")
    bundle = station.backends.open_bundle(previous_encoder_id)
    swap_encoder(station, bundle, actor, "rollback", force=force)
    return bundle


def _validate_and_swap(station: Station, bundle: Bundle, actor: str, reason: str, force: bool) -> None:
    live_encoder_id = station.get_state().encoder
    if bundle.id == live_encoder_id:
        return
    backend = open_backend(station.settings.backend, bundle, station.cache_directory)
    summary = f"swapped {live_encoder_id} for {bundle.manifest.name} ({bundle.id})" + (f": {reason}" if reason else "")
    while True:  # repeats if a recipe changes during the validation
        validated_recipes, details = station.list_recipes(), [summary]
        for recipe in validated_recipes:
            report = station.validator.validate_change(recipe, lambda: station.backend, recipe, backend)
            report.require_acceptable(force=force, subject=f"The encoder {bundle.manifest.name}")
            station.cache_gallery(report, backend)
            if affected_images := report.affected_images:
                details.append(f"confirmed that in {recipe.name} this {describe_affected_images(affected_images)}")
        with station.write_transaction() as connection:
            if recipes.list_recipes(connection) == validated_recipes:
                recipes.set_encoder(connection, bundle.id)
                audit.add_entry(connection, actor, "encoder", "; ".join(details))
                return


def _is_intact_bundle(directory: Path) -> bool:
    try:
        bundle = Bundle.open(directory)
        for encoder in filter(None, (bundle, bundle.transformer)):
            for variant in encoder.manifest.sha256:
                encoder.read_model(variant)
    except UserError:
        return False
    return True
