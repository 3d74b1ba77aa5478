import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from siamese_edge.edge.preprocessing.brightness import BrightnessNormalizer, compute_intensity_quantiles
from siamese_edge.edge.preprocessing.tiler import Tile


def make_tile(part_level, background_level):
    image = np.full((96, 96), background_level, np.uint8)
    image[24:72] = part_level
    return Tile(image, 0, np.eye(3), image)


def normalize(reference_tile, tile):
    normalizer = BrightnessNormalizer.from_quantiles([compute_intensity_quantiles([reference_tile])])
    return normalizer.normalize_tiles([tile])[0].image.astype(int)


@given(st.integers(200, 255), st.integers(200, 254), st.integers(85, 125))
@example(255, 249, 120)
def test_one_level_more_in_the_background_changes_the_output_little(reference_level, level, part_level):
    reference = make_tile(100, reference_level)
    first, second = (normalize(reference, make_tile(part_level, level + step)) for step in (0, 1))
    assert np.abs(first - second).max() <= 8


def test_overexposed_frame_returns_to_the_reference_and_keeps_its_white_background():
    reference = make_tile(100, 252)
    assert np.abs(normalize(reference, make_tile(120, 255)) - reference.image).max() <= 1
