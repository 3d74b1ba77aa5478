import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from siamese_edge.deploy.demo.parts import FAULTS, SIZE, make_part


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.sampled_from(FAULTS))
def test_fault_is_visible_and_inside_its_box(seed, fault):
    part = make_part(seed, fault)
    x, y, w, h = part.box
    assert 0 <= x < x + w <= SIZE.width and 0 <= y < y + h <= SIZE.height
    difference = np.abs(part.image.astype(int) - make_part(seed).image).max(axis=2)
    assert (difference[y : y + h, x : x + w] > 30).sum() > 30
    difference[max(y - 2, 0) : y + h + 2, max(x - 2, 0) : x + w + 2] = 0
    assert difference.max() < 45  # a chip also moves the shadow
