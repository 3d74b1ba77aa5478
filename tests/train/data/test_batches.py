import cv2
import numpy as np
import pytest

from siamese_edge.edge.core.types import Size
from siamese_edge.train.config import AugmentConfig, StreamConfig
from siamese_edge.train.data.augmentation import Augmentation
from siamese_edge.train.data.batches import BatchSampler, count_confusions, mine_offline_triplets, stream_batches
from siamese_edge.train.data.dataset import EmbeddedSubset, ImageSet

LABELS = np.repeat([0, 1, 2], 10)


def make_noise(seed=0):
    return np.random.default_rng(seed).integers(0, 256, (16, 16, 3), np.uint8)


def make_subset(values, labels):
    """Return one-dimensional embeddings."""
    return EmbeddedSubset(np.array(values, float)[:, None], np.array(labels), np.arange(len(labels)))


def sample_batch(dataset_images, subset=None, augment_config=None, **config):
    dataset = ImageSet(np.array(dataset_images), LABELS, np.arange(30), ("a", "b", "c"))
    sampler = BatchSampler(dataset, StreamConfig(**config), augment_config or AugmentConfig(), "euclidean")
    return sampler.create_batch_function(lambda: subset)(np.random.default_rng(0))


@pytest.mark.parametrize("kind", ["pairs", "classes", "offline"])
def test_batch_has_balanced_and_correctly_labeled_pairs(kind):
    batch = sample_batch([make_noise(seed) for seed in range(30)], make_subset(range(30), LABELS), kind=kind)
    assert len(batch.positive_pairs) == len(batch.negative_pairs) > 0
    assert np.equal(*batch.labels[batch.positive_pairs.T]).all()
    assert np.not_equal(*batch.labels[batch.negative_pairs.T]).all()


def test_class_batch_has_k_images_of_p_classes_and_all_positive_pairs():
    batch = sample_batch([make_noise()] * 30, kind="classes", classes=2, images=4)
    assert np.unique(batch.labels, return_counts=True)[1].tolist() == [4, 4]
    assert len({tuple(pair) for pair in batch.positive_pairs}) == 2 * 4 * 3


def test_augmentation_is_shared_within_a_pair_and_differs_between_pairs():
    batch = sample_batch([make_noise()] * 30, augment_config=AugmentConfig(rotate=30, shift=0.1, light=0.2))
    np.testing.assert_array_equal(batch.images[::2], batch.images[1::2])
    assert len({image.tobytes() for image in batch.images}) == 32


def test_hard_positives_pair_sharpest_fifth_with_blurriest_fifth():
    images = [cv2.GaussianBlur(make_noise(), (0, 0), 0.4 + 0.1 * level) for level in range(10)]
    batch = sample_batch(images * 3, hard_positives=1)
    blur_levels = {image.tobytes(): level for level, image in enumerate(images)}
    sharp, blurred = (
        {blur_levels[image.tobytes()] for image in batch.images[column]} for column in batch.positive_pairs.T
    )
    assert (sharp, blurred) == ({0, 1}, {8, 9})


def test_hard_negatives_come_from_confused_classes():
    subset = make_subset([0, 1.1, 50, 51, 0.5, 1.5], [0, 0, 1, 1, 2, 2])
    assert count_confusions(subset, np.arange(3), "euclidean").tolist() == [[0, 0, 2], [0, 0, 0], [2, 0, 0]]
    batch = sample_batch([make_noise()] * 30, subset, hard_negatives=1)
    assert set(batch.labels[batch.negative_pairs].ravel()) == {0, 2}


def test_offline_mining_selects_farthest_positive_and_nearest_negative():
    triplets = mine_offline_triplets(make_subset([0, 1, 5, 3.5, 9], [0, 0, 0, 1, 1]), "euclidean")
    assert triplets.tolist() == [[0, 2, 3], [1, 2, 3], [2, 0, 3], [3, 4, 2], [4, 3, 2]]


def test_stream_samples_batches_lazily():
    batch, calls = sample_batch([make_noise()] * 30), []
    batches = stream_batches(lambda rng: calls.append(1) or batch, 10**12, np.random.default_rng(0))
    assert len(list(batches.take(5))) == 5
    assert len(calls) < 12


def test_default_augmentation_is_the_identity():
    augmentation = Augmentation.sample(AugmentConfig(), Size(16, 16), np.random.default_rng(0))
    np.testing.assert_array_equal(augmentation(make_noise()), make_noise())
