"""The CUDA kernels against brute-force NumPy code. These tests need a GPU."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

DISTANCE_FUNCTIONS = {
    "euclidean": lambda a, b: np.sqrt(((a - b) ** 2).sum()),
    "cosine": lambda a, b: 1 - (a * b).sum() / max(np.sqrt((a * a).sum() * (b * b).sum()), 1e-12),
    "l1": lambda a, b: np.abs(a - b).sum(),
}


@pytest.fixture(scope="module")
def kernels(gpu):
    from siamese_edge.edge.backends.tensorrt.kernels import Kernels

    with gpu:
        yield Kernels(gpu)


def search_on_gpu(kernels, queries, bank, previous_queries=()):
    """Return the indices and squared distances for `queries`, after a search for each of `previous_queries`."""
    from siamese_edge.edge.backends.tensorrt.device import DeviceBuffer
    from siamese_edge.edge.backends.tensorrt.kernels import NearestSearch

    buffer = DeviceBuffer(kernels.gpu, queries.shape, np.float32)
    search = NearestSearch(kernels, buffer, bank.astype(np.int8))
    for values in [*previous_queries, queries]:
        buffer.upload(values)
        search.enqueue()
        kernels.gpu.synchronize()
    return search.indices.read().tolist(), search.squared_distances.read().tolist()


def search_by_brute_force(queries, bank):
    distances = [((query - bank) ** 2).sum(axis=1) for query in np.rint(queries).clip(-127, 127).astype(np.int64)]
    return [row.argmin() for row in distances], [row.min() for row in distances]


@pytest.mark.parametrize(
    ("query_count", "row_count", "channel_count"),
    [
        (1, 1, 1),
        (1, 300, 3),
        (300, 1, 7),
        (127, 129, 63),
        (128, 128, 64),
        (129, 127, 65),
        (257, 385, 152),
        (5, 9, 2049),
    ],
)
def test_search_is_exact_for_any_size(kernels, query_count, row_count, channel_count):
    rng = np.random.default_rng(query_count + row_count)
    queries = rng.normal(0, 70, (query_count, channel_count)).astype("f4")
    bank = rng.integers(-127, 128, (row_count, channel_count))
    assert search_on_gpu(kernels, queries, bank) == search_by_brute_force(queries, bank)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(1, 200), st.integers(1, 400), st.integers(1, 5), st.integers(0, 99))
def test_lowest_index_wins_a_tie_and_halves_round_to_even(kernels, query_count, row_count, channel_count, seed):
    rng = np.random.default_rng(seed)
    queries = rng.integers(-5, 6, (query_count, channel_count)) / 2
    bank = rng.integers(-2, 3, (row_count, channel_count))
    assert search_on_gpu(kernels, queries, bank) == search_by_brute_force(queries, bank)


def test_maximum_distance_neither_overflows_nor_loses_to_padding(kernels):
    from siamese_edge.edge.backends.tensorrt.kernels import MAX_CHANNELS

    queries, bank = np.full((2, MAX_CHANNELS), 1e9), np.full((3, MAX_CHANNELS), -127)
    assert search_on_gpu(kernels, queries, bank) == ([0, 0], [254**2 * MAX_CHANNELS] * 2)


def test_exact_match_in_the_previous_search_does_not_affect_the_next(kernels):
    queries, bank = np.random.default_rng(0).integers(-127, 128, (2, 40, 30))
    assert search_on_gpu(kernels, queries, bank, previous_queries=[bank[:1]]) == search_by_brute_force(queries, bank)


@pytest.mark.parametrize("metric", DISTANCE_FUNCTIONS)
@pytest.mark.parametrize(("query_count", "fault_count", "size"), [(1, 1, 1), (3, 11, 31), (2, 4, 32), (25, 67, 333)])
def test_fault_distances_follow_the_metric(kernels, metric, query_count, fault_count, size):
    from siamese_edge.edge.backends.tensorrt.device import DeviceBuffer
    from siamese_edge.edge.backends.tensorrt.kernels import FaultDistances

    rng = np.random.default_rng(size)
    queries, faults = (rng.normal(size=(count, size)).astype("f4") for count in (query_count, fault_count))
    faults[0] = 0
    stage = FaultDistances(kernels, DeviceBuffer.from_array(kernels.gpu, queries), faults, metric)
    stage.enqueue()
    expected = [[DISTANCE_FUNCTIONS[metric](query.astype(float), fault) for fault in faults] for query in queries]
    np.testing.assert_allclose(stage.distances.read(), expected, rtol=1e-5, atol=1e-6)
