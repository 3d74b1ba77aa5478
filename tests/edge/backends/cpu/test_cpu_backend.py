import gc
import platform
import sys
import weakref

import numpy as np
import pytest

from siamese_edge.edge.backends import open_backend
from siamese_edge.edge.core.types import Size
from siamese_edge.edge.model.bundle import EncoderKind
from tests.support.galleries import build_inspector, get_verdicts, make_flanges, make_small_parts
from tests.support.tiny import create_tiny_bundle


@pytest.fixture(params=sorted({platform.machine(), "aarch64"}))
def tiny_backend(request, tmp_path, monkeypatch):
    """On x86-64, the CPU back end with each of its two runtimes."""
    monkeypatch.setattr(platform, "machine", lambda: request.param)
    return open_backend("cpu-fp32", create_tiny_bundle(tmp_path / "encoder"), tmp_path)


def test_compiled_encoder_is_shared_and_freed_with_its_last_inspector(tiny_backend):
    first, second = (build_inspector(tiny_backend, make_small_parts("good", count)) for count in (1, 2))
    encoder = weakref.ref(
        tiny_backend.load_encoder(EncoderKind.PRIMARY, first.gallery.scorers[0].matcher_spec.tile_size)
    )
    gc.disable()  # a reference cycle would delay the release until a collection
    try:
        del first
        assert encoder() is not None
        del second
        assert encoder() is None
    finally:
        gc.enable()


def test_batch_gives_the_same_embeddings_as_single_tiles(tiny_backend):
    encoder = tiny_backend.load_encoder(EncoderKind.PRIMARY, Size(64, 48))
    tiles = np.random.default_rng(0).integers(0, 256, (3, 48, 64, 3), np.uint8)
    embeddings = np.asarray(encoder.encode(tiles))
    assert embeddings.shape == (3, 6, 8, 16)
    np.testing.assert_array_equal(embeddings, [np.asarray(encoder.encode(tile[None]))[0] for tile in tiles])


def test_int8_encoder_inspects_on_arm_without_openvino(bundle, tmp_path, monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    for module_name in ("openvino", "siamese_edge.edge.backends.cpu.openvino_encoder"):
        monkeypatch.setitem(sys.modules, module_name, None)  # importing it now raises ImportError
    inspector = build_inspector(open_backend("cpu-int8", bundle, tmp_path), make_flanges("good", 5), mirror="no")
    assert get_verdicts(inspector, make_flanges("good", 1) + make_flanges("stain", 2, 100)) == ["ok", "nok", "nok"]
