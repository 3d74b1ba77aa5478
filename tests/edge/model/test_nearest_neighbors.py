import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from siamese_edge.edge.model.nearest_neighbors import NearestNeighborIndex


@given(st.integers(1, 300), st.integers(1, 70), st.integers(1, 160), st.sampled_from([1, 63]), st.integers(0, 99))
def test_search_equals_brute_force_with_ties_and_clipping(query_count, row_count, channel_count, max_value, seed):
    rng = np.random.default_rng(seed)
    memory_bank = rng.integers(-max_value, max_value + 1, (row_count, channel_count)).astype(np.int8)
    queries = rng.normal(0, 3 * max_value, (query_count, channel_count)).astype(np.float32)
    row_mask = np.append(rng.random(row_count - 1) < 0.3, False)
    all_distances = np.array([((np.rint(query).clip(-127, 127) - memory_bank) ** 2).sum(axis=1) for query in queries])
    for excluded_rows in (None, row_mask):
        expected = all_distances if excluded_rows is None else np.where(excluded_rows, np.inf, all_distances)
        indices, distances = NearestNeighborIndex(memory_bank).find_nearest(queries, excluded_rows)
        assert indices.tolist() == expected.argmin(axis=1).tolist()
        assert distances.tolist() == expected.min(axis=1).tolist()
