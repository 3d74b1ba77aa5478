import io
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from siamese_edge.edge.core.types import Size
from siamese_edge.edge.model.serialization import compute_digest, deserialize, serialize


@dataclass(frozen=True)
class Record:
    array: np.ndarray
    data: bytes
    size: Size | None


small_arrays = arrays(st.sampled_from(["i1", "f4", "?"]), array_shapes(min_dims=0, min_side=0))


@given(small_arrays, st.binary(), st.sampled_from([None, Size(3, 4)]))
def test_round_trip_preserves_values_types_and_shapes(array, data, size):
    restored = deserialize(Record, serialize(Record(array.T, data, size)))
    np.testing.assert_array_equal(restored.array, array.T, strict=True)
    assert (restored.data, restored.size, type(restored.size)) == (data, size, type(size))


def test_digest_depends_on_values_shape_and_type():
    zeros = np.zeros((2, 2), np.int8)
    variants = [zeros, zeros + 1, zeros.ravel(), zeros.astype(np.uint8), zeros.tobytes(), [zeros, None]]
    assert len({compute_digest(variant) for variant in variants}) == len(variants)
    assert compute_digest(zeros) == compute_digest(zeros.copy())


def test_pickled_entry_is_refused():
    stream = io.BytesIO()
    np.savez(stream, structure=np.array([print], object))
    with pytest.raises(ValueError, match="allow_pickle"):
        deserialize(Record, stream.getvalue())
