import cv2
import numpy as np
import pytest

from siamese_edge.deploy.demo.parts import RenderedPart
from siamese_edge.edge.core.types import Box
from tests.support.boards import make_board
from tests.support.galleries import build_inspector, get_verdicts


def add_stain(image):
    return cv2.circle(image, (240, 180), 12, (20, 20, 20), cv2.FILLED)


def add_loose_piece(image):
    return cv2.rectangle(image, (30, 300), (50, 312), (190, 195, 200), cv2.FILLED)


def overlaps(first, second):
    return abs(first.x + first.w / 2 - second.x - second.w / 2) < (first.w + second.w) / 2 and (
        abs(first.y + first.h / 2 - second.y - second.h / 2) < (first.h + second.h) / 2
    )


@pytest.fixture(scope="module")
def inspector(backend):
    """Its taught fault lies far from the good parts, which raises the threshold."""
    stained = [RenderedPart(add_stain(make_board(seed)), "stain", None) for seed in range(50, 53)]
    return build_inspector(backend, [*map(make_board, range(15)), *stained])


@pytest.mark.parametrize("gain", [0.8, 1, 1.2])
def test_good_parts_pass_under_drifting_light(inspector, gain):
    images = [cv2.convertScaleAbs(make_board(seed), alpha=gain) for seed in range(100, 108)]
    assert get_verdicts(inspector, images) == ["ok"] * 8


@pytest.mark.parametrize(
    ("change", "expected_box"),
    [
        ({"contact_count": 7}, Box(286, 215, 7, 25)),
        ({"contact_count": 9}, Box(304, 215, 7, 25)),
        ({"cap_color": (50, 100, 190)}, Box(154, 124, 52, 52)),
    ],
)
def test_untaught_count_or_shade_is_rejected_and_located(inspector, change, expected_box):
    for seed in range(100, 103):
        result = inspector.inspect(make_board(seed, **change))
        assert result.verdict == "nok" and overlaps(result.box, expected_box)


def test_piece_beside_the_part_is_rejected_as_unknown(inspector):
    result = inspector.inspect(add_loose_piece(make_board(100)))
    assert (result.verdict, result.fault) == ("nok", "unknown") and overlaps(result.box, Box(30, 300, 20, 12))


def test_faint_scratch_on_the_belt_passes(inspector):
    image = cv2.line(make_board(100), (20, 30), (110, 320), (100, 120, 90), 1)
    assert inspector.inspect(image).verdict == "ok"


def test_displaced_part_is_rejected(inspector):
    assert inspector.inspect(make_board(100, shift=np.array([80, 0]))).verdict == "nok"


def test_empty_dark_belt_is_no_camera_failure_and_no_good_part(backend):
    def darken_belt(image):
        return cv2.convertScaleAbs(image, alpha=1.4, beta=-80)

    inspector = build_inspector(backend, [darken_belt(make_board(seed)) for seed in range(6)])
    empty_belt = darken_belt(make_board(100, shift=np.array([500, 0])))
    assert inspector.find_image_error(empty_belt) is None and inspector.inspect(empty_belt).verdict != "ok"
