import pytest

from siamese_edge.deploy.demo.parts import make_part
from siamese_edge.edge.backends import open_backend
from siamese_edge.edge.backends.tensorrt.probe import find_gpu_error
from tests.support.galleries import build_inspector
from tests.support.jetson import create_small_bundle


@pytest.fixture(scope="session")
def gpu():
    """A real GPU, or the emulated one when test_emulated.py runs these tests."""
    if gpu_error := find_gpu_error():
        pytest.skip(f"needs a GPU: {gpu_error.partition('. ')[0]}")
    from siamese_edge.edge.backends.tensorrt.device import open_gpu

    return open_gpu()


@pytest.fixture(scope="session")
def open_gpu_backend(gpu, bundle, tmp_path_factory):
    """A function that opens a new back end. All share one directory of engines, and by default a small input size."""
    directory = tmp_path_factory.mktemp("gpu")
    small_bundle = create_small_bundle(bundle, directory / "encoder")
    return lambda name="tensorrt-int8", bundle=small_bundle: open_backend(name, bundle, directory)


@pytest.fixture(scope="session")
def training_parts():
    return [make_part(seed, label) for seed, label in enumerate(["good"] * 5 + ["chip", "stain"])]


@pytest.fixture(scope="session")
def inspector(open_gpu_backend, training_parts):
    return build_inspector(open_gpu_backend(), training_parts)
