"""Adds a transformer to the encoder bundles of an existing station, which makes the profile `accurate` available."""

import shutil
from pathlib import Path

from ..edge.model.bundle import TRANSFORMER_DIRECTORY_NAME, Bundle
from ..edge.station.station import Station
from ..edge.storage.audit import get_local_user
from ..edge.utils.files import PARTIAL_SUFFIX, lock_directory, sync_to_disk
from .pretrained_encoder import get_pretrained_transformer


def add_transformer(station: Station, transformer: Bundle | None = None) -> bool:
    """Add `transformer`, by default the pretrained one, unless the live bundle has one. Return whether it was added.

    No gallery or verdict changes. The previous bundle also gets it, so that `accurate` recipes survive a rollback.
    """
    if station.bundle.transformer:
        return False
    transformer = transformer or get_pretrained_transformer()
    with lock_directory(station.directory):  # excludes encoder swaps
        state = station.get_state()
        for encoder_id in filter(None, (state.previous_encoder, state.encoder)):
            if not (bundle := station.backends.open_bundle(encoder_id)).transformer:
                _copy_atomically(transformer, bundle.directory / TRANSFORMER_DIRECTORY_NAME)
    detail = f"added the transformer {transformer.manifest.name} ({transformer.id})"
    station.add_audit_entry(get_local_user(), "encoder", detail)
    return True


def _copy_atomically(bundle: Bundle, directory: Path) -> None:
    temporary_directory = directory.with_suffix(PARTIAL_SUFFIX)
    try:
        bundle.copy_to(temporary_directory)
        temporary_directory.chmod(0o755)  # the source may be read-only
        for path in (*temporary_directory.iterdir(), temporary_directory):
            sync_to_disk(path)
        shutil.rmtree(directory, ignore_errors=True)  # a directory without a manifest
        temporary_directory.rename(directory)
        sync_to_disk(directory.parent)
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)
