"""The preprocessor without an encoder. Equal tiles imply equal scores."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from siamese_edge.edge.core.errors import UserError
from siamese_edge.edge.core.reason_codes import ReasonCode
from siamese_edge.edge.core.recipe import Exemplar, Recipe, RecipeSettings
from siamese_edge.edge.core.types import Box, Size
from siamese_edge.edge.preprocessing.image_quality import ImageQuality
from siamese_edge.edge.preprocessing.preprocessor import Preprocessor
from tests.support.galleries import add_noise
from tests.support.plates import fill_box, render_plate

PLATES = [render_plate(seed) for seed in range(4)]
PLATE = render_plate(50)
STICKER_BOX = Box(130, 76, 46, 56)


def fit_preprocessor(good_images, fault_images=(), **recipe_settings):
    labeled_images = [("good", image) for image in good_images] + [("dent", image) for image in fault_images]
    images = {Exemplar(str(index), label, Size.of(image)): image for index, (label, image) in enumerate(labeled_images)}
    recipe = Recipe(1, "test", 1, RecipeSettings(**recipe_settings), tuple(images))
    return Preprocessor.from_recipe(recipe, images.__getitem__, None)


def extract_pixels(preprocessor, image):
    tiles, alignment_error = preprocessor.extract_tiles(image)
    assert alignment_error is None
    return np.array([(tile.image, tile.raw_image) for tile in tiles])


def find_reason_code(preprocessor, good_images, image):
    """Return the code of the first guard that rejects `image`, or None."""
    qualities = [ImageQuality.from_tiles(preprocessor.extract_tiles(good_image)[0]) for good_image in good_images]
    try:
        preprocessor.extract_validated_tiles(image, ImageQuality.compute_limits(qualities))
        preprocessor.validate_range(image)
    except UserError as error:
        return error.reason_code
    return None


def convert_to_16_bit(image, gain=16, offset=0):
    return (image * float(gain) + offset).astype(np.uint16)


def convert_to_thermal(image):
    return convert_to_16_bit(image, gain=2, offset=29_000)


def test_fault_exemplars_change_neither_size_check_nor_alignment_nor_brightness():
    good_images = [render_plate(seed, angle=50 * seed) for seed in range(6)]
    expected = fit_preprocessor(good_images)
    actual = fit_preprocessor(good_images, [PLATE[:100, :100]] * 7 + [PLATE // 4, convert_to_16_bit(PLATE)])
    assert actual.aligner.pose_estimator and actual.intensity_mapping == expected.intensity_mapping
    assert np.array_equal(extract_pixels(actual, good_images[3]), extract_pixels(expected, good_images[3]))
    assert find_reason_code(actual, good_images, PLATE[:100, :100]) == ReasonCode.IMAGE_SIZE_MISMATCH


def test_recipe_without_good_exemplars_takes_its_guards_from_the_faults():
    preprocessor = fit_preprocessor([], PLATES)
    assert find_reason_code(preprocessor, PLATES, PLATE) is None
    assert find_reason_code(preprocessor, PLATES, PLATE[:200]) == ReasonCode.IMAGE_SIZE_MISMATCH


@pytest.mark.parametrize("noise_std", [0, 2])
@pytest.mark.parametrize("sigma", [5, 8, 12, 20, 40])
def test_strong_blur_is_an_error_with_or_without_sensor_noise(sigma, noise_std):
    frame = add_noise(cv2.GaussianBlur(PLATE, (0, 0), sigma), 0, noise_std)
    assert find_reason_code(fit_preprocessor(PLATES), PLATES, frame) == ReasonCode.IMAGE_BLURRED


def test_any_size_is_accepted_if_the_good_exemplars_vary():
    good_images = [PLATES[0], PLATES[1][10:]]
    assert find_reason_code(fit_preprocessor(good_images), good_images, PLATE[:, 20:]) is None


@pytest.mark.parametrize("gain", [1, 4, 16, 64, 257])
def test_16_bit_recipe_gives_the_tiles_of_the_8_bit_recipe(gain):
    preprocessor = fit_preprocessor([convert_to_16_bit(image, gain) for image in PLATES])
    expected = extract_pixels(fit_preprocessor(PLATES), PLATE)
    assert np.array_equal(extract_pixels(preprocessor, convert_to_16_bit(PLATE, gain)), expected)
    assert np.array_equal(extract_pixels(preprocessor, PLATE), expected)


@pytest.mark.parametrize(
    ("exemplar_gain", "frame_gain", "expected"),
    [
        (16, 18, None),
        (16, 5, ReasonCode.IMAGE_TOO_DARK),
        (16, 4, ReasonCode.IMAGE_TOO_DARK),
        (16, 1, ReasonCode.IMAGE_TOO_DARK),
        (257, 16, ReasonCode.IMAGE_TOO_DARK),
        (16, 257, ReasonCode.IMAGE_SATURATED),
        (4, 8, ReasonCode.IMAGE_BIT_DEPTH_MISMATCH),
        (4, 64, ReasonCode.IMAGE_SATURATED),
        (None, 257, None),
        (None, 16, ReasonCode.IMAGE_TOO_DARK),
    ],
)
def test_bit_depth_is_fixed_by_the_good_exemplars(exemplar_gain, frame_gain, expected):
    good_images = [convert_to_16_bit(image, exemplar_gain) if exemplar_gain else image for image in PLATES]
    frame = convert_to_16_bit(PLATE, frame_gain)
    assert find_reason_code(fit_preprocessor(good_images), good_images, frame) == expected


def test_narrow_range_keeps_its_contrast_and_rejects_8_bit_frames():
    good_images = [convert_to_thermal(image) for image in PLATES]
    preprocessor = fit_preprocessor(good_images)
    assert np.ptp(extract_pixels(preprocessor, convert_to_thermal(PLATE))) >= 64
    assert find_reason_code(preprocessor, good_images, convert_to_thermal(PLATE)) is None
    assert find_reason_code(preprocessor, good_images, PLATE) == ReasonCode.IMAGE_BIT_DEPTH_MISMATCH


def test_good_exemplars_of_8_and_16_bits_share_one_scale():
    dim_plates = [image // 4 + 100 for image in PLATES]
    preprocessor = fit_preprocessor([*dim_plates[:3], convert_to_16_bit(dim_plates[3])])
    assert np.array_equal(preprocessor.intensity_mapping.convert(convert_to_16_bit(PLATE)), PLATE)


def test_good_exemplars_of_12_and_16_bits_are_rejected():
    with pytest.raises(UserError, match=r"exemplar 1 reaches .* of the exemplar 0"):
        fit_preprocessor([convert_to_16_bit(PLATES[0]), convert_to_16_bit(PLATES[1], 257)])


def test_values_beyond_the_mapping_are_an_error_only_in_the_inspected_area():
    good_images = [convert_to_16_bit(image, 4) for image in PLATES]
    preprocessor = fit_preprocessor(good_images, regions=[Box(60, 50, 200, 150)], ignore=[STICKER_BOX])
    inside, hot_pixel, outside = Box(90, 170, 5, 5), Box(90, 170, 1, 1), Box(10, 10, 20, 20)
    frames = [fill_box(good_images[0], box, 4095) for box in (inside, hot_pixel, outside, STICKER_BOX)]
    reason_codes = [find_reason_code(preprocessor, good_images, frame) for frame in frames]
    assert reason_codes == [ReasonCode.IMAGE_BIT_DEPTH_MISMATCH, None, None, None]


@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    boxes=st.lists(st.builds(Box, *[st.integers(0, 150)] * 2, *[st.integers(1, 100)] * 2), min_size=1, max_size=3),
    scale=st.sampled_from([0.8, 1, 2.3]),
    pixel_format=st.sampled_from(["gray", "color", "thermal"]),
    smallest_defect_px=st.sampled_from([None, 3]),
)
def test_ignored_pixels_of_frames_and_exemplars_do_not_change_the_tiles(boxes, scale, pixel_format, smallest_defect_px):
    random = np.random.default_rng(0)
    convert = {"gray": np.copy, "color": lambda image: np.dstack([image] * 3), "thermal": convert_to_thermal}
    images = [convert[pixel_format](cv2.resize(image, None, fx=scale, fy=scale)) for image in (PLATES[0], PLATE)]
    changed_images = [image.copy() for image in images]
    for image in changed_images:
        for box in boxes:
            pixels = image[box.y : box.y + box.h, box.x : box.x + box.w]
            pixels[:] = random.integers(0, np.iinfo(image.dtype).max, pixels.shape)
    expected, actual = (
        extract_pixels(fit_preprocessor([exemplar], ignore=boxes, smallest_defect_px=smallest_defect_px), frame)
        for exemplar, frame in (images, changed_images)
    )
    assert np.array_equal(actual, expected)


def test_ignored_box_on_a_located_part_changes_neither_pose_nor_tiles():
    preprocessor = fit_preprocessor(PLATES, ignore=[STICKER_BOX], locate=True)
    reference_pixels = extract_pixels(preprocessor, PLATES[0]).astype(int)
    random = np.random.default_rng(0)
    for seed in range(12):
        pose = {"angle": random.uniform(-180, 180), "shift": random.uniform(-25, 25, 2)}
        expected = extract_pixels(preprocessor, render_plate(seed, **pose))
        assert np.abs(expected - reference_pixels).mean() < 3
        for pixels in (0, 255, random.integers(0, 256, (STICKER_BOX.h, STICKER_BOX.w))):
            actual = extract_pixels(preprocessor, render_plate(seed, sticker=(STICKER_BOX, pixels), **pose))
            assert np.array_equal(actual, expected)


@pytest.mark.parametrize("box", [Box(0, 0, 120, 50), STICKER_BOX, Box(0, 0, 320, 140)])
@pytest.mark.parametrize(
    ("image", "expected"),
    [
        (PLATE, None),
        (PLATE // 20, ReasonCode.IMAGE_TOO_DARK),
        (np.full_like(PLATE, 255), ReasonCode.IMAGE_SATURATED),
        (np.full_like(PLATE, 120), ReasonCode.IMAGE_BLANK),
        (cv2.GaussianBlur(PLATE, (0, 0), 4), ReasonCode.IMAGE_BLURRED),
    ],
    ids=["good", "dark", "saturated", "blank", "blurred"],
)
def test_sharp_content_in_an_ignored_box_does_not_mask_bad_image_quality(image, expected, box):
    frame = fill_box(image, box, np.random.default_rng(0).integers(0, 256, (box.h, box.w)))
    assert find_reason_code(fit_preprocessor(PLATES, ignore=[box]), PLATES, frame) == expected


@pytest.mark.parametrize("ignore", [[], [STICKER_BOX]])
def test_alignment_errors_have_their_own_reason_codes(ignore):
    preprocessor = fit_preprocessor(PLATES, regions=[Box(80, 70, 160, 116)], ignore=ignore, locate=True)
    noise = np.random.default_rng(0).integers(0, 256, PLATE.shape, np.uint8)
    assert preprocessor.extract_tiles(noise)[1].reason_code == ReasonCode.PART_NOT_FOUND
    assert preprocessor.extract_tiles(render_plate(0, shift=(0, 84)))[1].reason_code == ReasonCode.REGION_OUTSIDE_IMAGE


def test_rotation_beyond_twice_that_of_the_good_exemplars_is_an_error():
    preprocessor = fit_preprocessor([render_plate(0, angle=angle) for angle in (0, 30, -30, 35)])
    assert preprocessor.extract_tiles(render_plate(1, angle=55))[1] is None
    assert preprocessor.extract_tiles(render_plate(1, angle=120))[1].reason_code == ReasonCode.PART_ROTATED
