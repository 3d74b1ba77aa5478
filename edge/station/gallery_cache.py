"""The disk cache of built galleries. A missing or damaged entry is a cache miss."""

import hashlib
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..core.recipe import Recipe
from ..model.gallery import Gallery, compute_gallery_key
from ..model.interface import Backend
from ..utils.files import PARTIAL_SUFFIX, read_cached, write_cached

MAX_GALLERIES_PER_RECIPE = 4
"""The live gallery, and the most recent others for a fast rollback."""
STALE_PARTIAL_AGE_S = 24 * 3600


@dataclass(frozen=True)
class GalleryCache:
    """Several processes may use one directory at once without a lock, because each file is replaced atomically."""

    directory: Path

    def load(self, recipe: Recipe, backend: Backend) -> Gallery | None:
        return _read_gallery(self._get_gallery_path(recipe, backend))

    def load_any(self, recipe: Recipe, backend: Backend) -> Gallery | None:
        """Like `load`, but also accept the gallery of another recipe with the same content, such as a copy."""
        paths = self.directory.glob(f"*/{compute_gallery_key(recipe, backend)}")
        return next(filter(None, map(_read_gallery, paths)), None)

    def save(self, recipe: Recipe, backend: Backend, gallery: Gallery) -> None:
        """Store `gallery`, and evict the recipe's oldest galleries beyond MAX_GALLERIES_PER_RECIPE."""
        path = self._get_gallery_path(recipe, backend)
        write_cached(path, gallery.to_bytes())
        with suppress(FileNotFoundError):  # another process is evicting too
            write_times = {other: other.stat().st_mtime for other in path.parent.iterdir()}
            stale_before = write_times.pop(path, 0) - STALE_PARTIAL_AGE_S
            evictable_paths = [  # a recent partial file is still being written
                other for other, time in write_times.items() if other.suffix != PARTIAL_SUFFIX or time < stale_before
            ]
            evictable_paths.sort(key=write_times.__getitem__, reverse=True)
            for old_path in evictable_paths[MAX_GALLERIES_PER_RECIPE - 1 :]:
                old_path.unlink()

    def is_validated(self, recipe: Recipe, backend: Backend) -> bool:
        """Return whether this revision, on this encoder and engine, has rejected all its faulty check parts."""
        return read_cached(self._get_marker_path(recipe)) == _compute_validation_hash(recipe, backend)

    def mark_validated(self, recipe: Recipe, backend: Backend) -> None:
        write_cached(self._get_marker_path(recipe), _compute_validation_hash(recipe, backend))

    def delete_galleries(self, recipe_number: int) -> None:
        shutil.rmtree(self.directory / str(recipe_number), ignore_errors=True)

    def _get_gallery_path(self, recipe: Recipe, backend: Backend) -> Path:
        return self.directory / str(recipe.number) / compute_gallery_key(recipe, backend)

    def _get_marker_path(self, recipe: Recipe) -> Path:
        return self.directory / f"{recipe.number}.validated"


def _read_gallery(path: Path) -> Gallery | None:
    data = read_cached(path)
    return Gallery.from_bytes(data) if data else None


def _compute_validation_hash(recipe: Recipe, backend: Backend) -> bytes:
    inputs = (compute_gallery_key(recipe, backend), backend.fingerprint, recipe.settings, recipe.check_parts)
    return hashlib.sha256(repr(inputs).encode()).digest()
