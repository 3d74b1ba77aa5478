"""The accuracy of a fitted gallery on generated parts, with the pretrained encoder."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from siamese_edge.deploy.demo.parts import RenderedPart, make_part
from siamese_edge.edge.backends import open_backend
from siamese_edge.edge.inspection.inspector import Inspector
from siamese_edge.edge.model.bundle import Bundle
from siamese_edge.edge.model.gallery import Gallery
from tests.support.galleries import add_noise, build_inspector, get_verdicts, make_flanges


@pytest.fixture(scope="module")
def training_parts():
    return make_flanges("good", 20) + make_flanges("scratch", 4, 100) + make_flanges("dent", 4, 200)


@pytest.fixture(scope="module")
def default_inspector(backend, training_parts):
    return build_inspector(backend, training_parts)


def test_new_parts_get_the_correct_verdict_fault_and_box(default_inspector):
    assert get_verdicts(default_inspector, make_flanges("good", 20, 1000)).count("ok") >= 17
    for part in make_flanges("scratch", 5, 1100) + make_flanges("dent", 5, 1200):
        result = default_inspector.inspect(part.image)
        assert (result.verdict, result.matches[0].fault, len(result.matches)) == ("nok", part.label, 2)
        assert cv2.rectangleIntersectionArea(result.box, part.box) > 0


def test_noisy_copy_of_each_exemplar_gets_its_label(default_inspector, training_parts):
    results = [default_inspector.inspect(add_noise(part.image)) for part in training_parts]
    assert [result.fault or "good" for result in results] == [part.label for part in training_parts]
    assert default_inspector.gallery.find_misclassified_exemplars(default_inspector.recipe.settings) == ()


def test_untaught_faults_are_rejected_as_unknown(default_inspector):
    results = [
        default_inspector.inspect(part.image) for part in make_flanges("stain", 5, 1300) + make_flanges("chip", 5, 1400)
    ]
    assert {result.verdict for result in results} == {"nok"}
    assert [result.fault for result in results].count("unknown") >= 6


def test_one_class_gallery_accepts_good_parts_and_rejects_faults(backend):
    inspector = build_inspector(backend, make_flanges("good", 20))
    assert get_verdicts(inspector, make_flanges("good", 30, 1000)).count("ok") >= 25
    assert get_verdicts(inspector, make_flanges("scratch", 5, 1100) + make_flanges("chip", 5, 1400)) == ["nok"] * 10


def test_rejected_part_passes_once_it_is_taught_as_good(backend, default_inspector, training_parts):
    stained = make_part(1300, "stain").image
    assert get_verdicts(default_inspector, [stained]) == ["nok"]
    inspector = build_inspector(backend, [*training_parts, stained])
    assert get_verdicts(inspector, [add_noise(stained)]) == ["ok"]
    assert get_verdicts(inspector, make_flanges("scratch", 4, 1100)) == ["nok"] * 4


def test_escaped_fault_is_rejected_once_it_is_taught(backend, default_inspector, training_parts):
    def make_faint_scratch(seed, strength):
        scratched = make_part(seed, "scratch")
        image = cv2.addWeighted(scratched.image, strength, make_part(seed).image, 1 - strength, 0)
        return RenderedPart(image, "hairline", scratched.box)

    candidates = (make_faint_scratch(1500, strength) for strength in 0.7 ** np.arange(1, 12))
    missed = next(part for part in candidates if get_verdicts(default_inspector, [part]) == ["ok"])
    result = build_inspector(backend, [*training_parts, missed]).inspect(add_noise(missed.image))
    assert (result.verdict, result.fault) == ("nok", "hairline")


def test_mislabeled_duplicate_is_reported_as_misclassified_and_good_parts_still_pass(backend, training_parts):
    inspector = build_inspector(
        backend, [*training_parts, RenderedPart(add_noise(training_parts[0].image, deviation=0.5), "dent", None)]
    )
    good, *_, duplicate = inspector.recipe.exemplars
    assert {good.id, duplicate.id} & set(inspector.gallery.find_misclassified_exemplars(inspector.recipe.settings))
    assert get_verdicts(inspector, make_flanges("good", 20, 1000)).count("ok") >= 17


def test_near_duplicates_of_good_exemplars_do_not_lower_the_threshold(backend, training_parts):
    inspector = build_inspector(backend, training_parts + [add_noise(part.image) for part in training_parts[:20]])
    assert get_verdicts(inspector, make_flanges("good", 20, 1000)).count("ok") >= 17


def test_gallery_without_good_exemplars_classifies_and_rejects_every_part(backend, training_parts):
    inspector = build_inspector(backend, training_parts[20:])
    result = inspector.inspect(training_parts[0].image)
    assert (result.verdict, result.threshold, len(result.matches)) == ("nok", None, 2)


def test_one_good_exemplar_passes_itself_and_no_fault(backend, training_parts):
    assert (
        get_verdicts(build_inspector(backend, training_parts[:1]), [training_parts[0], *training_parts[20:]])
        == ["ok"] + ["nok"] * 8
    )


@pytest.mark.parametrize(
    "drift",
    [
        lambda image: cv2.convertScaleAbs(image, alpha=0.8),
        lambda image: cv2.convertScaleAbs(image, alpha=1.2),
        lambda image: cv2.GaussianBlur(image, (0, 0), 0.6),
        lambda image: cv2.warpAffine(
            image, np.array([[1.0, 0, 7], [0, 1, 5]]), (480, 360), borderMode=cv2.BORDER_REFLECT
        ),
    ],
    ids=["darker", "brighter", "blurred", "shifted"],
)
def test_drift_changes_few_verdicts(default_inspector, drift):
    assert (
        get_verdicts(default_inspector, [drift(part.image) for part in make_flanges("good", 12, 1000)]).count("ok")
        >= 10
    )
    assert get_verdicts(default_inspector, [drift(part.image) for part in make_flanges("dent", 4, 1200)]) == ["nok"] * 4


def test_deserialized_gallery_gives_the_same_result(backend, default_inspector, training_parts):
    restored = Inspector(default_inspector.recipe, Gallery.from_bytes(default_inspector.gallery.to_bytes()), backend)
    expected, actual = (inspector.inspect(training_parts[-1].image) for inspector in (default_inspector, restored))
    assert replace(actual, latency_ms=0) == replace(expected, latency_ms=0)


def test_encoder_training_exemplars_affect_neither_normalizer_nor_threshold(
    bundle, default_inspector, training_parts, tmp_path
):
    recipe = default_inspector.recipe
    training_ids = tuple(exemplar.id for exemplar in recipe.exemplars[10:24])
    fine_tuned = Bundle(bundle.directory, bundle.manifest.model_copy(update={"trained_on": training_ids}))
    gallery = build_inspector(open_backend("cpu-int8", fine_tuned, tmp_path), training_parts).gallery
    assert gallery.encoder_training_ids == training_ids
    assert gallery.exemplar_scores[0].held_out_score != default_inspector.gallery.exemplar_scores[0].held_out_score
    altered_scores = tuple(
        replace(scores, held_out_score=99.0) if scores.exemplar_id in training_ids else scores
        for scores in gallery.exemplar_scores
    )
    altered = replace(gallery, exemplar_scores=altered_scores)
    assert altered.compute_threshold(recipe.settings) == gallery.compute_threshold(recipe.settings)
    errors = altered.count_held_out_errors(recipe.settings)
    assert errors == gallery.count_held_out_errors(recipe.settings)
    assert (errors.good_count, errors.fault_count) == (10, 4)
