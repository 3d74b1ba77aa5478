import cv2
import numpy as np
import pytest

from siamese_edge.edge.core.recipe import Exemplar, Recipe, RecipeSettings
from siamese_edge.edge.core.types import Box, Size
from siamese_edge.edge.preprocessing.preprocessor import Preprocessor
from tests.support.boards import BELT_COLOR, make_board


def fit_preprocessor(good_images, fault_box=None, **settings):
    exemplars = [Exemplar(str(index), "good", Size.of(image)) for index, image in enumerate(good_images)]
    if fault_box:
        exemplars.append(Exemplar("1", "scratch", Size.of(good_images[1]), fault_box))
    recipe = Recipe(1, "test", 1, RecipeSettings(**settings), tuple(exemplars))
    return Preprocessor.from_recipe(recipe, lambda exemplar: good_images[int(exemplar.id)], None)


def compute_tile_difference(preprocessor, first_image, second_image):
    first, second = (preprocessor.extract_tiles(image)[0][0].image for image in (first_image, second_image))
    return cv2.absdiff(first, second).mean()


def make_texture(seed):
    noise = np.random.default_rng(seed).normal(0, 90, (240, 320))
    return (128 + cv2.GaussianBlur(noise, (0, 0), 2)).clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def boards():
    return [make_board(seed) for seed in range(8)]


def test_window_covers_the_part_and_little_of_the_belt(boards):
    x, y, width, height = fit_preprocessor(boards).tiler.window
    assert 100 < x < 125 and 70 < y < 95 and 355 < x + width < 380 and 265 < y + height < 290


def test_rigid_part_is_aligned_within_its_usual_range_only(boards):
    preprocessor = fit_preprocessor(boards)
    centered, moved, displaced = (
        make_board(0, shift=shift, angle_degrees=angle) for shift, angle in (((0, 0), 0), ((14, -9), 3), ((90, 0), 0))
    )
    assert compute_tile_difference(preprocessor, centered, moved) < 4
    assert compute_tile_difference(preprocessor, centered, displaced) > 20


def test_window_turns_with_a_part_that_lies_diagonally_in_the_reference():
    images = [make_board(seed, angle_degrees=40 + 47 * seed) for seed in range(8)]
    preprocessor = fit_preprocessor(images)
    assert preprocessor.aligner.part_locator.has_free_pose
    assert preprocessor.tiler.window.w * preprocessor.tiler.window.h < 1.6 * 220 * 160


def test_part_whose_outline_varies_is_centered():
    def make_pendant(seed, center_x):
        image, rng = np.full((360, 480, 3), BELT_COLOR, np.uint8), np.random.default_rng(seed)
        axes = int(rng.integers(8, 70)), 110
        return cv2.ellipse(image, (center_x, 180), axes, 0, 0, 360, (220, 220, 220), 5)

    preprocessor = fit_preprocessor([make_pendant(seed, 160 + 20 * seed) for seed in range(8)])
    assert not preprocessor.aligner.part_locator.is_rigid and preprocessor.tiler.window.w < 200
    assert compute_tile_difference(preprocessor, make_pendant(9, 170), make_pendant(9, 290)) < 2


def test_textures_stay_whole_also_with_a_seam():
    textures = [make_texture(seed) for seed in range(8)]
    seamed = [cv2.line(texture // 8 + 100, (150, 0), (150, 240), 255, 30) for texture in textures]
    for images in (textures, seamed):
        assert fit_preprocessor(images).tiler.window == Box(0, 0, 320, 240)


def test_fault_box_outside_the_window_keeps_the_whole_frame(boards):
    assert fit_preprocessor(boards, Box(200, 180, 20, 20)).aligner.part_locator
    assert fit_preprocessor(boards, Box(20, 20, 30, 10)).tiler.window == Box(0, 0, 480, 360)


@pytest.mark.parametrize("settings", [{"regions": (Box(0, 0, 480, 360),)}, {"mirror": "yes"}])
def test_regions_and_mirroring_switch_the_locator_off(boards, settings):
    assert fit_preprocessor(boards, **settings).aligner.part_locator is None
