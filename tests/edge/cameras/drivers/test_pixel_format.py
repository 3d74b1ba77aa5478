import numpy as np
import pytest

from siamese_edge.edge.cameras.drivers import pixel_format

BLUE, GREEN, RED = 40, 120, 200
Y, U, V = 132, 80, 169  # the same color in limited-range BT.601


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("BGR8", [[BLUE, GREEN, RED] * 4] * 4),
        ("BGRX8", [[BLUE, GREEN, RED, 0] * 4] * 4),
        ("RGB8", [[RED, GREEN, BLUE] * 4] * 4),
        ("YUYV", [[Y, U, Y, V] * 2] * 4),
        ("UYVY", [[U, Y, V, Y] * 2] * 4),
        ("NV12", [[Y] * 4] * 4 + [[U, V] * 2] * 2),
        ("NV21", [[Y] * 4] * 4 + [[V, U] * 2] * 2),
        ("I420", [[Y] * 4] * 4 + [[U] * 4, [V] * 4]),
        ("YV12", [[Y] * 4] * 4 + [[V] * 4, [U] * 4]),
        ("BAYER_RG8", [[RED, GREEN] * 2, [GREEN, BLUE] * 2] * 2),
        ("BAYER_GR8", [[GREEN, RED] * 2, [BLUE, GREEN] * 2] * 2),
        ("BAYER_GB8", [[GREEN, BLUE] * 2, [RED, GREEN] * 2] * 2),
        ("BAYER_BG8", [[BLUE, GREEN] * 2, [GREEN, RED] * 2] * 2),
    ],
)
def test_color_formats_convert_to_bgr_unless_a_byte_is_missing(name, rows):
    data, buffer_format = np.array(rows, np.uint8).ravel(), getattr(pixel_format, name)
    image = buffer_format.convert_buffer(data, 4, 4)
    assert image == pytest.approx(np.full((4, 4, 3), (BLUE, GREEN, RED)), abs=3)
    assert not np.shares_memory(image, data)
    assert buffer_format.convert_buffer(data[:-1], 4, 4) is None


def test_row_padding_is_removed():
    padded = np.array([[1, 4095, 9], [3, 256, 9]], "<u2")
    image = pixel_format.MONO12.convert_buffer(padded.view(np.uint8).ravel(), width=2, height=2, stride=6)
    assert image.tolist() == [[1, 4095], [3, 256]]
