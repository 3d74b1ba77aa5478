import cv2
import numpy as np
import pytest

from siamese_edge.edge.core.errors import UserError
from siamese_edge.edge.core.types import Size
from siamese_edge.train.config import SplitConfig
from siamese_edge.train.data.loading import load_split


def write_classes(directory, image_counts):
    rng = np.random.default_rng(0)
    for name, count in image_counts.items():
        (directory / name).mkdir()
        for index in range(count):
            cv2.imwrite(str(directory / name / f"{index}.png"), rng.integers(0, 256, (8, 8), np.uint8))


def load_subsets(path, **config):
    split = load_split(path, Size(8, 8), SplitConfig(**config), seed=0)
    return split.train, split.validation, split.test


def test_split_by_class_tests_on_last_classes_in_natural_order(tmp_path):
    write_classes(tmp_path, {f"s{index}": 2 for index in range(1, 41)})
    subsets = load_subsets(tmp_path, by="class", test=0.125, validation=0.125)
    expected = [[f"s{index}" for index in indices] for indices in (range(1, 31), range(31, 36), range(36, 41))]
    assert [subset.class_names for subset in subsets] == expected


def test_shots_count_training_and_validation_images_together(tmp_path):
    write_classes(tmp_path, {"a": 12, "b": 9})
    assert [np.bincount(subset.labels).tolist() for subset in load_subsets(tmp_path, shots=5)] == [
        [4, 4],
        [1, 1],
        [7, 4],
    ]


def test_index_groups_and_duplicate_images_share_a_group_id(tmp_path):
    write_classes(tmp_path, {"a": 5, "b": 3})
    (tmp_path / "a/copy.png").write_bytes((tmp_path / "a/0.png").read_bytes())
    (tmp_path / "index.csv").write_text("path,group\na/copy.png,one\na/1.png,one\na/2.png,\na/3.png,\n")
    group_ids = np.concatenate([subset.group_ids for subset in load_subsets(tmp_path)])
    assert sorted(np.unique(group_ids, return_counts=True)[1]) == [1] * 6 + [3]


def test_npz_keeps_its_test_set_and_drops_duplicates_of_test_images(tmp_path):
    x = np.random.default_rng(0).integers(0, 256, (26, 8, 8), np.uint8)
    x[0] = x[20]
    y = np.arange(26) % 2
    np.savez(tmp_path / "set.npz", x_train=x[:20], y_train=y[:20], x_test=x[20:], y_test=y[20:])
    train, validation, test = load_subsets(tmp_path / "set.npz")
    np.testing.assert_array_equal(test.images[..., 0], x[20:])
    assert len(train) + len(validation) == 19


@pytest.mark.parametrize("layout", ["directory", "npz"])
def test_12_bit_images_share_one_mapping_so_dark_images_stay_dark(tmp_path, layout):
    labels = np.arange(12) % 2
    x = np.random.default_rng(0).integers(0, 4096, (12, 8, 8), np.uint16)
    x[labels == 1] //= 16
    path = tmp_path / "set.npz" if layout == "npz" else tmp_path
    np.savez(tmp_path / "set.npz", x_train=x[:8], y_train=labels[:8], x_test=x[8:], y_test=labels[8:])
    for index, (image, label) in enumerate(zip(x, labels)):
        (tmp_path / str(label)).mkdir(exist_ok=True)
        cv2.imwrite(str(tmp_path / str(label) / f"{index}.png"), image)
    actual = {image[..., 0].tobytes() for subset in load_subsets(path) for image in subset.images}
    assert actual == {(image >> 4).astype(np.uint8).tobytes() for image in x}


@pytest.mark.parametrize(
    ("image_counts", "by", "message"),
    [
        ({}, "part", "fewer than two classes"),
        ({"a": 5}, "part", "fewer than two classes"),
        ({"a": 5, "b": 2}, "part", "class b has images of only 2"),
        ({"a": 5, "b": 5, "c": 5}, "class", "split.by=part"),
    ],
)
def test_insufficient_data_raises_user_error(tmp_path, image_counts, by, message):
    write_classes(tmp_path, image_counts)
    with pytest.raises(UserError, match=message):
        load_subsets(tmp_path, by=by)


@pytest.mark.parametrize("content", [None, b"", b"not a zip"])
def test_invalid_npz_raises_user_error(tmp_path, content):
    if content is not None:
        (tmp_path / "set.npz").write_bytes(content)
    with pytest.raises(UserError, match="neither a directory nor"):
        load_subsets(tmp_path / "set.npz")
