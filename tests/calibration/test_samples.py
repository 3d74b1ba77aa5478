import cv2
import numpy as np

from siamese_edge.calibration.samples import read_samples
from siamese_edge.deploy.demo.parts import make_part, write_parts
from siamese_edge.edge.core.types import Size


def test_samples_have_the_tile_size_of_a_default_recipe(tmp_path):
    write_parts(tmp_path, {"good": 2})
    assert [Size.of(image) for image in read_samples([str(tmp_path)], None)] == [Size(368, 272)] * 2
    assert [Size.of(image) for image in read_samples([str(tmp_path)], Size(28, 28))] == [Size(28, 28)] * 2


def test_12_bit_samples_share_one_mapping_and_equal_their_8_bit_versions(tmp_path):
    bright = make_part(0).image
    for bit_depth in (8, 12):
        (tmp_path / str(bit_depth)).mkdir()
        for name, image in (("bright", bright), ("dark", bright // 8)):
            pixels = image if bit_depth == 8 else image.astype(np.uint16) << 4
            cv2.imwrite(str(tmp_path / str(bit_depth) / f"{name}.png"), pixels)
    expected, actual = (np.array(list(read_samples([str(tmp_path / name)], None))) for name in ("8", "12"))
    assert actual.dtype == np.uint8
    np.testing.assert_array_equal(actual, expected)
