"""The TensorRT back end against the CPU. These tests need a GPU."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import onnx
import pytest

from siamese_edge.deploy.demo.parts import make_part
from siamese_edge.edge.backends.tensorrt.network import Network
from siamese_edge.edge.core.errors import UserError
from siamese_edge.edge.core.reason_codes import ReasonCode
from siamese_edge.edge.core.types import Size
from siamese_edge.edge.inspection.inspector import Inspector
from siamese_edge.edge.model.bundle import EncoderKind
from siamese_edge.edge.model.reference import ReferenceMatcher
from siamese_edge.edge.preprocessing.tiler import convert_to_encoder_input
from tests.support.galleries import build_inspector
from tests.support.jetson import create_small_bundle
from tests.support.tiny import add_tiny_transformer

PACKAGE = "siamese_edge.edge.backends.tensorrt"


def test_pretrained_encoder_runs_90_percent_of_its_convolutions_in_int8(open_gpu_backend, bundle):
    int8_count, total_count = (
        open_gpu_backend(bundle=bundle).load_encoder(EncoderKind.PRIMARY, Size(320, 320)).count_convolutions()
    )
    assert total_count > 10
    assert int8_count >= 0.9 * total_count


def test_faulty_frame_of_the_default_tile_size_is_rejected(open_gpu_backend, bundle, training_parts):
    result = build_inspector(open_gpu_backend(bundle=bundle), training_parts).inspect(make_part(100, "stain").image)
    assert (result.verdict, result.backend) == ("nok", "tensorrt-int8")


def test_fp16_back_end_uses_no_int8(open_gpu_backend, training_parts):
    inspector = build_inspector(open_gpu_backend("tensorrt-fp16"), training_parts)
    assert inspector.inspect(make_part(0).image).verdict == "ok"
    assert [int8_count for int8_count, _ in inspector.backend.count_int8_convolutions().values()] == [0]


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "l1"])
def test_matcher_equals_the_reference_on_a_batch(inspector, metric):
    (scorer,), backend = inspector.gallery.scorers, inspector.backend
    spec = replace(scorer.matcher_spec, metric=metric)
    tiles = [
        inspector.gallery.preprocessor.extract_tiles(make_part(50, label).image)[0][0] for label in ("dent", "good")
    ]
    images = np.concatenate([convert_to_encoder_input(tile.image) for tile in tiles])
    embeddings = backend.load_encoder(EncoderKind.PRIMARY, spec.tile_size).encode(images)
    actual_outputs = backend.create_matcher(spec).match(embeddings, [0, 0])
    for actual, expected in zip(actual_outputs, ReferenceMatcher(spec).match(embeddings, [0, 0]), strict=True):
        for name, values in vars(expected).items():
            assert np.linalg.norm(getattr(actual, name) - values) < 0.02 * np.linalg.norm(values), name


def test_accurate_profile_runs_both_encoders(open_gpu_backend, inspector, training_parts, tmp_path):
    backend = open_gpu_backend(bundle=add_tiny_transformer(create_small_bundle(inspector.backend.bundle, tmp_path)))
    accurate_inspector = build_inspector(backend, training_parts, profile="accurate")
    results = [accurate_inspector.inspect(training_parts[index].image) for index in (0, -1)]
    assert [(result.verdict, result.profile) for result in results] == [("ok", "accurate"), ("nok", "accurate")]
    assert list(backend.count_int8_convolutions()) == [Size(128, 96)]
    assert {"encoder", "transformer_encoder"} <= backend.measure_stage_times(accurate_inspector.gallery, 1).keys()


def test_concurrent_inspections_get_their_own_results(inspector):
    images = [make_part(seed).image for seed in range(60, 63)]
    expected_scores = [inspector.inspect(image).score for image in images]
    with ThreadPoolExecutor(3) as pool:
        assert [result.score for result in pool.map(inspector.inspect, images)] == expected_scores
    assert len(set(expected_scores)) == 3


@pytest.mark.usefixtures("inspector")
def test_teaching_builds_no_engine(open_gpu_backend, monkeypatch):
    monkeypatch.setattr(f"{PACKAGE}.engines.build_plan", lambda *_: pytest.fail("an engine was built"))
    for labels in (["good"], ["dent"], ["good", "good", "dent"]):
        parts = [make_part(seed, label) for seed, label in enumerate(labels)]
        assert build_inspector(open_gpu_backend(), parts).inspect(parts[0].image).verdict != "error"


@pytest.mark.parametrize(
    ("output_name", "message"), [("patches", "differ from FP32"), ("patch_distances", "patch_distances differs")]
)
def test_engine_with_wrong_outputs_never_reaches_an_inspector(
    open_gpu_backend, inspector, monkeypatch, output_name, message
):
    from siamese_edge.edge.backends.tensorrt.engines import Binding

    original_enqueue = Binding.enqueue

    def enqueue_and_negate(binding):
        original_enqueue(binding)
        if output := binding.outputs.get(output_name):
            output.upload(-output.read())

    monkeypatch.setattr(Binding, "enqueue", enqueue_and_negate)
    backend = open_gpu_backend()
    for _ in range(2):  # the refused engine must not be returned from a cache
        with pytest.raises(UserError, match=message) as error:
            Inspector(inspector.recipe, inspector.gallery, backend)
        assert error.value.reason_code == ReasonCode.BACKEND_MISMATCH


@pytest.mark.parametrize(
    ("kernel_name", "message"), [("pack_queries", "search kernel"), ("compute_fault_distances", "fault kernel")]
)
def test_kernel_that_skips_a_channel_never_reaches_a_matcher(inspector, monkeypatch, kernel_name, message):
    from siamese_edge.edge.backends.tensorrt.checks import load_kernels
    from siamese_edge.edge.backends.tensorrt.kernels import Kernels

    original_launch = Kernels.launch

    def launch_with_fewer_channels(kernels, name, *arguments):
        *leading, channel_count, last = arguments
        original_launch(kernels, name, *leading, channel_count - 1 if name == kernel_name else channel_count, last)

    monkeypatch.setattr(Kernels, "launch", launch_with_fewer_channels)
    load_kernels.cache_clear()
    with pytest.raises(UserError, match=message):
        inspector.backend.create_matcher(inspector.gallery.scorers[0].matcher_spec)


def test_build_error_names_the_unsupported_operator(gpu, tmp_path):
    from siamese_edge.edge.backends.tensorrt.builder import build_plan

    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> g (float[2] x) => (float[2] y) {y = Unsupported(x)}'
    )
    with pytest.raises(UserError, match=r"could not build the test graph .*Unsupported"):
        build_plan(Network("test graph", model.SerializeToString(), {}), tmp_path / "timings")
