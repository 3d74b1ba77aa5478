"""The transformer's scorer, with tiny encoders."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from siamese_edge.edge.backends import open_backend
from siamese_edge.edge.core.errors import UserError
from siamese_edge.edge.core.recipe import Exemplar, Recipe, RecipeSettings
from siamese_edge.edge.core.types import Box, Size
from siamese_edge.edge.inspection.inspector import Inspector
from siamese_edge.edge.model.bundle import EncoderKind
from siamese_edge.edge.model.fitting import head_training
from siamese_edge.edge.model.fitting import scorer as scorer_module
from siamese_edge.edge.model.fitting.builder import build_gallery
from siamese_edge.edge.model.gallery import Gallery, compute_gallery_key
from tests.support.galleries import build_inspector, make_small_parts
from tests.support.tiny import add_tiny_transformer, create_tiny_bundle, make_small_part

FAULT_BOX = Box(70, 20, 24, 24)
EXEMPLARS = tuple(Exemplar(str(seed), "good", Size(120, 90)) for seed in range(2))
FAST_RECIPE, ACCURATE_RECIPE = (
    Recipe(1, "test", 1, RecipeSettings(profile=profile), EXEMPLARS) for profile in ("fast", "accurate")
)


def read_image(exemplar):
    return make_small_part(int(exemplar.id), exemplar.label)


@pytest.fixture
def backend(tmp_path):
    return open_backend("cpu-fp32", create_tiny_bundle(tmp_path / "encoder"), tmp_path)


def test_transformer_detects_and_locates_a_fault_that_the_primary_encoder_cannot(tmp_path):
    backend = open_backend("cpu-fp32", add_tiny_transformer(create_tiny_bundle(tmp_path, blind=True)), tmp_path)
    inspector = build_inspector(
        backend, make_small_parts("good", 6) + make_small_parts("paint", 2, 100), profile="accurate"
    )
    gallery = Gallery.from_bytes(inspector.gallery.to_bytes())
    assert [scorer.matcher_spec.memory_bank.shape[1] for scorer in gallery.scorers] == [16, 24]
    assert [scorer.tiler.tile_size for scorer in gallery.scorers] == [Size(320, 320), Size(392, 392)]
    assert gallery.count_held_out_errors(inspector.recipe.settings).escape_ids == ()

    inspector = Inspector(inspector.recipe, gallery, backend)
    good, faulty = (inspector.inspect(make_small_part(0, label)) for label in ("good", "paint"))
    assert (good.verdict, faulty.verdict, faulty.profile) == ("ok", "nok", "accurate")
    assert faulty.matches[0].distance < good.matches[0].distance
    assert cv2.rectangleIntersectionArea(faulty.box, FAULT_BOX) > 0


def test_ignored_region_does_not_reach_the_transformer(backend):
    add_tiny_transformer(backend.bundle)
    inspector = build_inspector(backend, make_small_parts("good", 2), profile="accurate", ignore=[FAULT_BOX])
    good, painted = (inspector.inspect(make_small_part(9, label)) for label in ("good", "paint"))
    assert good.score is not None and good.score == painted.score
    np.testing.assert_array_equal(good.heat, painted.heat)


def test_accurate_profile_without_a_transformer_is_refused(backend):
    with pytest.raises(UserError, match="needs a transformer"):
        build_gallery(ACCURATE_RECIPE, backend, read_image)


def test_fast_gallery_neither_reads_the_transformer_nor_depends_on_it(backend, tmp_path):
    expected_key = compute_gallery_key(FAST_RECIPE, backend)
    (add_tiny_transformer(backend.bundle).transformer.directory / "manifest.json").write_text("damaged")
    reopened = open_backend("cpu-fp32", backend.bundle, tmp_path)
    assert compute_gallery_key(FAST_RECIPE, reopened) == expected_key
    result = build_inspector(reopened, make_small_parts("good", 1)).inspect(make_small_part(0))
    assert (result.verdict, result.profile) == ("ok", "fast")


def test_gallery_and_build_steps_of_another_transformer_are_not_used(backend, tmp_path):
    add_tiny_transformer(backend.bundle)
    old_key = compute_gallery_key(ACCURATE_RECIPE, backend)
    old_gallery = build_gallery(ACCURATE_RECIPE, backend, read_image, tmp_path)
    add_tiny_transformer(backend.bundle, seed=2)
    assert compute_gallery_key(ACCURATE_RECIPE, backend) != old_key
    with pytest.raises(UserError, match="another encoder"):
        Inspector(ACCURATE_RECIPE, old_gallery, backend)
    new_gallery = build_gallery(ACCURATE_RECIPE, backend, read_image, tmp_path)
    assert not np.array_equal(*(gallery.scorers[1].matcher_spec.memory_bank for gallery in (old_gallery, new_gallery)))


def test_accurate_build_after_a_fast_one_computes_only_the_transformer_scorer(backend, tmp_path, monkeypatch):
    add_tiny_transformer(backend.bundle)
    monkeypatch.setattr(head_training, "STEP_COUNT", 2)
    exemplars = (*EXEMPLARS, *(Exemplar(str(seed), "paint", Size(120, 90)) for seed in (2, 3)))
    fast_recipe, accurate_recipe = (replace(recipe, exemplars=exemplars) for recipe in (FAST_RECIPE, ACCURATE_RECIPE))
    expected = build_gallery(accurate_recipe, backend, read_image).to_bytes()
    build_gallery(fast_recipe, backend, read_image, tmp_path)
    used_kinds, load_encoder, fit_detector = set(), backend.load_encoder, scorer_module.Detector.fit

    def record_encoder(kind, tile_size):
        used_kinds.add(kind)
        return load_encoder(kind, tile_size)

    def record_fit(encoded, *arguments):
        used_kinds.add(encoded.encoder_kind)
        return fit_detector(encoded, *arguments)

    monkeypatch.setattr(backend, "load_encoder", record_encoder)
    monkeypatch.setattr(scorer_module.Detector, "fit", record_fit)
    assert build_gallery(accurate_recipe, backend, read_image, tmp_path).to_bytes() == expected
    assert used_kinds == {EncoderKind.TRANSFORMER}


def test_bundle_with_a_damaged_transformer_is_not_copied(backend, tmp_path):
    bundle = add_tiny_transformer(backend.bundle)
    assert bundle.copy_to(tmp_path / "copy").transformer.id == bundle.transformer.id
    (bundle.transformer.directory / "fp32.onnx").write_bytes(b"damaged")
    with pytest.raises(UserError, match=r"transformer/fp32\.onnx is missing or damaged"):
        bundle.copy_to(tmp_path / "second-copy")
