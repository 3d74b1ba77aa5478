import numpy as np
import pytest

from siamese_edge.train.finetune.crops import CROP_SIDE_PX, CropSampler
from siamese_edge.train.finetune.dataset import PATCH_STRIDE, TrainingTile
from siamese_edge.train.finetune.synthetic_defects import VISIBILITY_THRESHOLD, add_defect

GRID_SIDE = CROP_SIDE_PX // PATCH_STRIDE


def make_tile(label):
    """Return a gray tile. A fault is a white rectangle that coincides with the mask."""
    image, mask = np.full((240, 320, 3), 100, np.uint8), np.full((240, 320), label == "good")
    if label != "good":
        image[144:160, 200:224], mask[144:160, 200:224] = 255, True
    return TrainingTile(image, label, 0, mask)


def sample_batch(labels):
    return CropSampler([make_tile(label) for label in labels]).sample_batch(np.random.default_rng(0))


def test_fault_mask_follows_augmentation():
    crops = sample_batch(["scratch"])
    patches = crops.images[..., 0].reshape(-1, GRID_SIDE, PATCH_STRIDE, GRID_SIDE, PATCH_STRIDE)
    brightness = patches.mean(axis=(2, 4)).reshape(crops.masks.shape)
    assert crops.masks[brightness > 170].all()
    assert (crops.masks.sum(axis=1) > 0).all() and (crops.masks.sum(axis=1) < 25).all()
    assert len({image.tobytes() for image in crops.images}) == len(crops.images)


@pytest.mark.parametrize(
    ("labels", "expected"), [(["good", "dent"], {-1, 0, 1}), (["good"], {-1, 0}), (["dent", "scratch"], {1, 2})]
)
def test_batch_shape_is_independent_of_recipe_labels(labels, expected):
    crops = sample_batch(labels)
    assert set(crops.labels) == expected
    assert [array.shape for array in crops] == [array.shape for array in sample_batch(["good", "a"])]


def test_synthetic_defect_is_small_and_mask_covers_visible_change():
    rng = np.random.default_rng(0)
    crop = rng.integers(60, 200, (CROP_SIDE_PX, CROP_SIDE_PX, 3), np.uint8)
    for _ in range(30):
        defective, mask = add_defect(crop, rng)
        assert 0 < mask.mean() < 0.25
        assert np.abs(defective.astype(int) - crop)[~mask].max() <= VISIBILITY_THRESHOLD
