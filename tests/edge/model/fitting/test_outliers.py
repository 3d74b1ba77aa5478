import cv2
import numpy as np
import pytest

from tests.support.boards import make_board
from tests.support.galleries import add_noise, build_inspector, make_flanges


@pytest.fixture(scope="module")
def boards():
    return [make_board(seed) for seed in range(8)]


@pytest.mark.parametrize("index", [0, 5])
def test_stray_good_exemplar_is_named_and_changes_no_score(backend, boards, index):
    stray = make_flanges("good", 1)[0].image  # of another size, too
    clean, mixed = (build_inspector(backend, images) for images in (boards, [*boards[:index], stray, *boards[index:]]))
    assert (clean.gallery.outlier_ids, mixed.gallery.outlier_ids) == ((), (mixed.recipe.exemplars[index].id,))
    for image in (make_board(20), make_board(21, contact_count=7)):
        assert mixed.inspect(image).score == clean.inspect(image).score
    assert mixed.inspect(stray).verdict != "ok"


def test_two_exemplars_of_a_rare_variant_are_kept(backend, boards):
    variants = [cv2.resize(part.image, (480, 360)) for part in make_flanges("good", 2)]
    assert build_inspector(backend, [*boards, *variants]).gallery.outlier_ids == ()


@pytest.mark.parametrize(("part_count", "shot_count"), [(1, 8), (3, 3), (8, 1)])
def test_repeated_shots_of_a_part_count_as_one(backend, boards, part_count, shot_count):
    shots = [add_noise(board, seed, deviation=2) for board in boards[:part_count] for seed in range(shot_count)]
    gallery = build_inspector(backend, shots).gallery
    part_indices = np.reshape([scores.part_index for scores in gallery.exemplar_scores], (part_count, shot_count))
    assert gallery.good_part_count == part_count and (part_indices == part_indices[:, :1]).all()
