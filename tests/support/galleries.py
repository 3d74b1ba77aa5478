"""Galleries fitted to images in memory, without a station, for tests of the method."""

import numpy as np

from siamese_edge.deploy.demo.parts import RenderedPart, make_part
from siamese_edge.edge.core.recipe import Exemplar, Recipe, RecipeSettings
from siamese_edge.edge.core.types import Size
from siamese_edge.edge.inspection.inspector import Inspector
from siamese_edge.edge.model.fitting.builder import build_gallery
from siamese_edge.edge.storage.image_store import compute_image_id
from tests.support.tiny import make_small_part


def build_inspector(backend, parts, **settings):
    """Fit a gallery to `parts`, which are `RenderedPart`s or images of good parts, with the recipe `settings`."""
    parts = [part if isinstance(part, RenderedPart) else RenderedPart(part, "good", None) for part in parts]
    image_by_exemplar = {
        Exemplar(compute_image_id(part.image), part.label, Size.of(part.image), part.box): part.image for part in parts
    }
    recipe = Recipe(1, "test", 1, RecipeSettings(**settings), tuple(image_by_exemplar))
    return Inspector(recipe, build_gallery(recipe, backend, image_by_exemplar.__getitem__), backend)


def make_flanges(label, count, start=0):
    return [make_part(seed, label) for seed in range(start, start + count)]


def make_small_parts(label, count, start=0):
    return [RenderedPart(make_small_part(seed, label), label, None) for seed in range(start, start + count)]


def get_verdicts(inspector, parts):
    return [inspector.inspect(getattr(part, "image", part)).verdict for part in parts]


def add_noise(image, seed=0, deviation=1.0):
    return np.clip(image + np.random.default_rng(seed).normal(0, deviation, image.shape).round(), 0, 255).astype("u1")
