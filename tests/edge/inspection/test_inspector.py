"""Verdicts with the pretrained encoder: regions, alignment, tiling, bit depth and the image guards."""

import cv2
import numpy as np
import pytest

from siamese_edge.deploy.demo.parts import RenderedPart, render_empty_belt
from siamese_edge.edge.core.reason_codes import ReasonCode
from siamese_edge.edge.core.recipe import Recipe, RecipeSettings
from siamese_edge.edge.core.types import Box
from siamese_edge.edge.inspection.batch import inspect_files
from siamese_edge.edge.inspection.inspector import Inspector
from siamese_edge.edge.inspection.overlay import draw_overlay
from tests.support.galleries import build_inspector, get_verdicts, make_flanges
from tests.support.plates import STUDS, fill_box, render_plate, render_sheet

DEGRADATIONS = {
    ReasonCode.IMAGE_TOO_DARK: lambda image: image // 20,
    ReasonCode.IMAGE_SATURATED: lambda image: cv2.convertScaleAbs(image, alpha=5),
    ReasonCode.IMAGE_BLANK: lambda image: image // 32 + 120,
    ReasonCode.IMAGE_BLURRED: lambda image: cv2.GaussianBlur(image, (0, 0), 6),
    ReasonCode.IMAGE_SIZE_MISMATCH: lambda image: image[:300],
}


@pytest.fixture(scope="module")
def plate_inspector(backend):
    return build_inspector(backend, map(render_plate, range(15)))


@pytest.fixture(scope="module")
def flange_inspector(backend):
    """Its fault exemplars include one of each degradation, which must not disable a guard."""
    degraded_parts = [
        RenderedPart(degrade(part.image), part.label, None)
        for degrade, part in zip(DEGRADATIONS.values(), make_flanges("dent", len(DEGRADATIONS), 200))
    ]
    return build_inspector(backend, make_flanges("good", 8) + degraded_parts)


def test_missing_or_displaced_stud_is_rejected(plate_inspector):
    assert get_verdicts(plate_inspector, map(render_plate, range(50, 60))).count("ok") >= 8
    faulty_plates = [render_plate(60, STUDS[:3]), render_plate(61, [*STUDS[:3], (150, 100)])]
    assert get_verdicts(plate_inspector, faulty_plates) == ["nok", "nok"]


def test_mirrored_part_is_rejected_unless_the_recipe_allows_it(backend, plate_inspector):
    mirrored_plates = [render_plate(seed)[:, ::-1].copy() for seed in range(50, 54)]
    assert get_verdicts(plate_inspector, mirrored_plates) == ["nok"] * 4
    mirror_inspector = build_inspector(backend, map(render_plate, range(15)), mirror="yes")
    assert get_verdicts(mirror_inspector, mirrored_plates).count("ok") >= 3


def test_only_regions_are_inspected_and_ignored_pixels_do_not_change_the_score(backend):
    ignored_box = Box(70, 110, 100, 86)
    inspector = build_inspector(
        backend, map(render_plate, range(15)), regions=[Box(70, 60, 100, 136)], ignore=[ignored_box]
    )
    inside, ignored, outside = (
        get_verdicts(inspector, [render_plate(seed, defect_at=point) for seed in range(50, 60)])
        for point in [(135, 82), (140, 172), (220, 110)]
    )
    assert inside.count("ok") == 0 and min(ignored.count("ok"), outside.count("ok")) >= 8
    plate = render_plate(50)
    scores = [inspector.inspect(fill_box(plate, ignored_box, value)).score for value in (0, 255)]
    assert scores == [inspector.inspect(plate).score] * 2


def test_regions_follow_a_located_part_and_a_missing_part_is_an_error(backend):
    poses = np.random.default_rng(0).uniform((-180, -15, -15), (180, 15, 15), (25, 3)) * (np.arange(25) > 0)[:, None]
    plates = [render_plate(seed, angle=angle, shift=shift) for seed, (angle, *shift) in enumerate(poses)]
    inspector = build_inspector(backend, plates[:15], regions=[Box(86, 76, 80, 104)], locate=True)
    assert get_verdicts(inspector, plates[15:]).count("ok") >= 8
    inside, outside = (
        get_verdicts(
            inspector, [render_plate(seed, angle=36 * seed, shift=(10, -8), defect_at=point) for seed in range(50, 60)]
        )
        for point in [(135, 122), (222, 105)]
    )
    assert inside.count("ok") == 0 and outside.count("ok") >= 8
    other_part = cv2.resize(make_flanges("good", 1)[0].image[:, :, 0], (320, 256))[::-1] ^ 255
    assert inspector.inspect(other_part).reason_code == ReasonCode.PART_NOT_FOUND


def test_defect_of_10_pixels_in_5_megapixels_is_found(backend):
    inspector = build_inspector(backend, [render_sheet(seed, 2592, 1944) for seed in range(8)], smallest_defect_px=10)
    good_sheet = render_sheet(50, 2592, 1944)
    result = inspector.inspect(cv2.circle(good_sheet.copy(), (2000, 1500), 5, 60, -1))
    assert (inspector.inspect(good_sheet).verdict, result.verdict) == ("ok", "nok")
    assert cv2.rectangleIntersectionArea(result.box, (1995, 1495, 10, 10)) > 0


def test_narrow_defect_in_a_wide_image_is_found(backend):
    inspector = build_inspector(backend, [render_sheet(seed, 3000, 200) for seed in range(10)])
    assert get_verdicts(inspector, [render_sheet(seed, 3000, 200) for seed in range(50, 60)]).count("ok") >= 8
    assert inspector.inspect(fill_box(render_sheet(50, 3000, 200), Box(2500, 80, 8, 40), 60)).score > 10


def test_thermal_frames_are_inspected_and_a_hot_spot_is_a_fault(backend):
    def render_thermal_plate(seed, **options):
        return render_plate(seed, **options).astype(np.uint16) + 29_000

    inspector = build_inspector(backend, map(render_thermal_plate, range(15)))
    assert get_verdicts(inspector, map(render_thermal_plate, range(50, 60))).count("ok") >= 8
    hot_plate = fill_box(render_thermal_plate(60), Box(130, 110, 12, 12), 35_000)
    assert get_verdicts(inspector, [render_thermal_plate(61, studs=STUDS[:3]), hot_plate]) == ["nok", "nok"]
    overlay = draw_overlay(hot_plate, inspector.inspect(hot_plate))
    assert (overlay.dtype, overlay.shape) == (np.uint8, (256, 320, 3))


def test_defect_that_clipping_hides_is_an_error(backend):
    def render_bright_plate(seed):
        return (render_plate(seed) * 6.5).clip(max=1023).astype(np.uint16)

    inspector = build_inspector(backend, map(render_bright_plate, range(8)))
    plate = render_bright_plate(0)
    assert inspector.inspect(plate).verdict == "ok"
    result = inspector.inspect(fill_box(plate, Box(130, 110, 12, 12), 4095))
    assert (result.verdict, result.reason_code) == ("error", ReasonCode.IMAGE_BIT_DEPTH_MISMATCH)


@pytest.mark.parametrize("reason_code", DEGRADATIONS)
def test_degraded_image_is_an_error_even_after_such_a_fault_was_taught(flange_inspector, reason_code):
    result = flange_inspector.inspect(DEGRADATIONS[reason_code](make_flanges("good", 1)[0].image))
    assert (result.verdict, result.score, result.reason_code) == ("error", None, reason_code)


def test_empty_belt_is_not_ok_and_is_no_camera_error(flange_inspector):
    belts = [render_empty_belt(seed) for seed in range(3)]
    assert "ok" not in get_verdicts(flange_inspector, belts)
    assert flange_inspector.find_image_error(belts[0]) is None
    assert flange_inspector.find_image_error(belts[0] // 20).reason_code == ReasonCode.IMAGE_TOO_DARK


def test_untaught_recipe_gives_an_error(backend):
    result = Inspector(Recipe(1, "test", 0, RecipeSettings()), None, backend).inspect(render_plate(0))
    assert (result.verdict, result.reason_code) == ("error", ReasonCode.NOT_TAUGHT)


def test_unreadable_files_give_errors_in_order(plate_inspector, tmp_path):
    jpeg = cv2.imencode(".jpg", render_plate(0))[1].tobytes()
    (tmp_path / "truncated.jpg").write_bytes(jpeg[: len(jpeg) // 2] + b"\xff\xd9")
    (tmp_path / "text.png").write_text("text")
    paths = [str(tmp_path / name) for name in ("truncated.jpg", "missing.png", "text.png")]
    assert [(result.source, result.reason_code) for result in inspect_files(plate_inspector, paths)] == list(
        zip(paths, [ReasonCode.IMAGE_DAMAGED, ReasonCode.IMAGE_UNREADABLE, ReasonCode.IMAGE_UNSUPPORTED])
    )
