"""Provides the gallery of a recipe, from the cache or from a new build."""

import threading
from collections.abc import Callable
from pathlib import Path

from ..core.recipe import Recipe
from ..model.gallery import Gallery
from ..model.interface import Backend
from ..storage.image_store import ImageStore
from .gallery_cache import GalleryCache

BuildFunction = Callable[[Recipe, Backend], Gallery]


class GalleryBuilder:
    def __init__(self, images: ImageStore, galleries: GalleryCache, cache_directory: Path) -> None:
        self.build_function: BuildFunction = self._build_in_process
        """The daemon replaces it with a build in a child process, so that teaching does not delay inspection."""
        self._images = images
        self._galleries = galleries
        self._cache_directory = cache_directory
        self._build_lock = threading.Lock()
        """Limits this process to one build at a time, which bounds its memory use."""

    def load_or_build(self, recipe: Recipe, backend: Backend) -> Gallery | None:
        """Return None for a recipe without exemplars. A new gallery is not added to the cache."""
        if not recipe.exemplars:
            return None
        if gallery := self._galleries.load_any(recipe, backend):
            return gallery
        with self._build_lock:
            return self.build_function(recipe, backend)

    def _build_in_process(self, recipe: Recipe, backend: Backend) -> Gallery:
        from ..model.fitting.builder import build_gallery  # a deferred import keeps `inspect` quick to start

        return build_gallery(recipe, backend, self._images.read_exemplar, self._cache_directory)
