import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from siamese_edge.edge.utils.intensity import IntensityMapping, IntensityRange, convert_for_display

RAMP = np.tile(np.arange(256, dtype=np.uint8), (8, 1))


@pytest.mark.parametrize("bit_depth", [8, 10, 12, 14, 16])
def test_full_range_data_maps_to_its_8_most_significant_bits(bit_depth):
    assert np.array_equal(convert_for_display(RAMP.astype(np.uint16) << (bit_depth - 8)), RAMP)


def test_8_bit_image_is_returned_unchanged_by_any_mapping():
    assert convert_for_display(RAMP, IntensityMapping(7000, 2, is_windowed=True)) is RAMP


def test_hot_and_dead_pixels_do_not_change_the_mapping():
    image = RAMP.astype(np.uint16) + 29_000
    expected = IntensityMapping.from_image(image)
    image[3, 50], image[5, 90] = 65_535, 0
    assert expected.is_windowed and IntensityMapping.from_image(image) == expected


@settings(derandomize=True, deadline=None, max_examples=500)
@given(st.integers(0, 65_535), st.integers(0, 65_535) | st.integers(0, 600))
def test_fitted_range_is_not_clipped_and_keeps_its_contrast(low, span):
    high = min(low + span, 65_535)
    mapping = IntensityMapping.from_ranges([IntensityRange(low, high)])
    assert 0 <= mapping.black_level <= low and high <= mapping.white_level <= 65_535
    darkest, brightest = mapping.convert(np.array([[low, high]], np.uint16))[0].tolist()
    assert brightest - darkest >= min(high - low, 63)
