"""Tests that read the emulated driver's counters or inject an error into it. test_emulated.py runs them."""

import ctypes
import gc
import threading
import weakref

import pytest

from siamese_edge.deploy.demo.parts import make_part
from siamese_edge.edge.core.reason_codes import ReasonCode
from siamese_edge.edge.inspection.inspector import Inspector

CUDA_ERROR_ILLEGAL_ADDRESS = 700


def get_driver_variable(name, value_type=ctypes.c_long):
    return value_type.in_dll(ctypes.CDLL("libcuda.so.1"), name)


def test_inspection_uploads_the_tile_once_allocates_nothing_and_downloads_no_embeddings(inspector):
    counters = [get_driver_variable(name) for name in ("allocation_count", "uploaded_bytes", "downloaded_bytes")]
    initial_values = [counter.value for counter in counters]
    assert inspector.inspect(make_part(9).image).verdict != "error"
    allocation_count, uploaded_bytes, downloaded_bytes = (
        counter.value - initial for counter, initial in zip(counters, initial_values)
    )
    (scorer,) = inspector.gallery.scorers
    width, height = scorer.matcher_spec.tile_size
    assert (allocation_count, uploaded_bytes) == (0, width * height * 3 + 4)
    embedding_bytes = 4 * scorer.grid.width * scorer.grid.height * inspector.backend.bundle.manifest.channels
    assert downloaded_bytes < 0.1 * embedding_bytes


@pytest.mark.filterwarnings("error")
def test_inspector_deleted_on_another_thread_frees_its_buffers_and_engines(inspector, open_gpu_backend, gpu):
    inspector.backend.create_matcher(inspector.gallery.scorers[0].matcher_spec)  # loads the kernels, which stay
    backend, live_allocation_count = open_gpu_backend(), get_driver_variable("live_allocation_count")
    gc.collect()
    with gpu:
        initial_count = live_allocation_count.value
    inspectors = [Inspector(inspector.recipe, inspector.gallery, backend)]
    engines = [weakref.ref(engine.native) for engine in backend.engines._engines.get_live_items().values()]
    assert len(engines) == 3 and live_allocation_count.value > initial_count
    (thread := threading.Thread(target=inspectors.clear)).start()
    thread.join()
    with gpu:
        assert live_allocation_count.value == initial_count
        assert [engine() for engine in engines] == [None] * 3


def test_cuda_error_gives_the_verdict_error_and_marks_the_back_end_as_failed(inspector):
    inspector = Inspector(inspector.recipe, inspector.gallery, inspector.backend)
    sticky_error = get_driver_variable("sticky_error", ctypes.c_int)
    sticky_error.value = CUDA_ERROR_ILLEGAL_ADDRESS
    try:
        result = inspector.inspect(make_part(0).image)
    finally:
        sticky_error.value = 0
    assert (result.verdict, result.reason_code) == ("error", ReasonCode.BACKEND_FAILED)
    assert "CUDA error" in result.reason
    assert inspector.backend_error
