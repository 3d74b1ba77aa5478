"""The path from a frame to a prediction."""

import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest

from siamese_edge.edge.backends import open_backend
from siamese_edge.edge.core.errors import UserError
from siamese_edge.edge.core.reason_codes import ReasonCode
from siamese_edge.edge.model import predictor as predictor_module
from siamese_edge.edge.model.predictor import Predictor
from tests.support.galleries import build_inspector, make_flanges, make_small_parts
from tests.support.tiny import create_tiny_bundle, make_small_part


@pytest.fixture
def tiny_backend(tmp_path):
    return open_backend("cpu-fp32", create_tiny_bundle(tmp_path / "encoder"), tmp_path)


def test_blurred_fault_exemplar_does_not_relax_the_quality_limits(tiny_backend):
    good_parts, (fault,) = make_flanges("good", 3), make_flanges("dent", 1, 100)
    blurred_fault = replace(fault, image=cv2.GaussianBlur(fault.image, (0, 0), 4))
    gallery = build_inspector(tiny_backend, [*good_parts, blurred_fault]).gallery
    assert gallery.quality_limits == build_inspector(tiny_backend, good_parts).gallery.quality_limits
    with pytest.raises(UserError) as error:
        Predictor(gallery, tiny_backend).predict(cv2.GaussianBlur(good_parts[0].image, (0, 0), 4), threshold=1e6)
    assert error.value.reason_code == ReasonCode.IMAGE_BLURRED


def test_recipe_without_good_exemplars_takes_its_quality_limits_from_the_faults(tiny_backend):
    parts = make_flanges("dent", 2)
    inspector, image = build_inspector(tiny_backend, parts), parts[0].image
    assert inspector.inspect(image).verdict == "nok"
    assert inspector.inspect(cv2.GaussianBlur(image, (0, 0), 4)).reason_code == ReasonCode.IMAGE_BLURRED


def test_prediction_does_not_depend_on_the_batch_size(tiny_backend, monkeypatch):
    images = [cv2.resize(make_small_part(seed), (900, 600)) for seed in range(3)]
    inspector = build_inspector(tiny_backend, images[:2], smallest_defect_px=4, mirror="no")
    predictor = Predictor(inspector.gallery, tiny_backend)
    expected = predictor.predict(images[2], 2.0)
    monkeypatch.setattr(predictor_module, "MAX_BATCH_SIZE", 3)
    actual = predictor.predict(images[2], 2.0)
    assert len(actual.patch_scores[0].scores) == len(actual.patch_scores[0].tiles) > 3
    assert actual.score == expected.score
    np.testing.assert_array_equal(actual.patch_scores[0].scores, expected.patch_scores[0].scores)


def test_predicting_with_a_stored_gallery_imports_neither_onnx_nor_the_fitting_code(tiny_backend, tmp_path):
    (tmp_path / "gallery").write_bytes(build_inspector(tiny_backend, make_small_parts("good", 2)).gallery.to_bytes())
    np.save(tmp_path / "image", make_small_part(0))
    program = """
import pathlib, sys, numpy
from siamese_edge.edge.backends import open_backend
from siamese_edge.edge.model.bundle import Bundle
from siamese_edge.edge.model.gallery import Gallery
from siamese_edge.edge.model.predictor import Predictor
directory = pathlib.Path(sys.argv[1])
backend = open_backend("cpu-fp32", Bundle.open(directory / "encoder"), directory)
gallery = Gallery.from_bytes((directory / "gallery").read_bytes())
print(Predictor(gallery, backend).predict(numpy.load(directory / "image.npy"), 2.0).is_accepted)
print(*(name for name in ("onnx", "siamese_edge.edge.model.fitting") if name in sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True).split() == ["True"]
