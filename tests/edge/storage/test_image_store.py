import os

import cv2
import numpy as np
import pytest

from siamese_edge.deploy.demo.parts import make_part
from siamese_edge.edge.core.errors import UserError
from siamese_edge.edge.core.reason_codes import ReasonCode
from siamese_edge.edge.storage import image_store
from siamese_edge.edge.storage.image_store import ImageStore, compute_image_id
from siamese_edge.edge.utils.images import decode_image

GRAY = cv2.cvtColor(make_part(1).image[::2, ::2], cv2.COLOR_BGR2GRAY)
GRAY_12_BIT = GRAY.astype(np.uint16) * 16 + 5


@pytest.fixture
def store(tmp_path):
    (tmp_path / "exemplars").mkdir()
    return ImageStore(tmp_path / "exemplars", tmp_path / "cache")


def encode_image(image, suffix):
    return cv2.imencode(suffix, image)[1].tobytes()


def store_file(store, data):
    return store.store_image(decode_image(data, "part"), data)


def corrupt_file(path):
    """Zero 64 bytes and keep the size and timestamps, as a disk error does."""
    status, data = path.stat(), bytearray(path.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 64] = bytes(64)
    path.write_bytes(data)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".bmp", ".tif", ".pnm"])
def test_damaged_file_is_reported_despite_earlier_verification_and_repaired_by_storing_it_again(store, suffix):
    data = encode_image(GRAY, suffix)
    id = store_file(store, data)
    store.verify_images([id])
    corrupt_file(store.get_path(id))
    for check in (store.read_image, lambda id: store.verify_images([id])):
        with pytest.raises(UserError, match=f"{id}{suffix} is damaged") as error:
            check(id)
        assert error.value.reason_code == ReasonCode.EXEMPLAR_DAMAGED
    assert store_file(store, data) == id and store.find_damaged([id]) == {}


def test_find_damaged_lists_missing_and_swapped_files(store):
    intact_id, missing_id, swapped_id = (store.store_image(GRAY + offset) for offset in range(3))
    store.get_path(missing_id).replace(store.get_path(swapped_id))
    errors = store.find_damaged([intact_id, missing_id, swapped_id])
    assert {id: error.reason_code for id, error in errors.items()} == {
        missing_id: ReasonCode.EXEMPLAR_MISSING,
        swapped_id: ReasonCode.EXEMPLAR_DAMAGED,
    }


def test_verified_file_is_not_decoded_again(store, monkeypatch):
    id = ImageStore(store.directory).store_image(GRAY)
    store.verify_images([id])
    monkeypatch.setattr(image_store, "decode_image", lambda *_: pytest.fail("decoded again"))
    assert store.find_damaged([id]) == {}


def test_16_bit_images_are_stored_losslessly_under_distinct_ids(store):
    images = GRAY, GRAY_12_BIT, GRAY_12_BIT + 1, GRAY_12_BIT // 4
    ids = [store.store_image(image) for image in images]
    assert len(set(ids)) == len(images)
    assert all(np.array_equal(store.read_image(id), image) for id, image in zip(ids, images))


@pytest.mark.parametrize(
    ("suffix", "data"),
    [
        (".png", encode_image(GRAY_12_BIT, ".png")),
        (".tif", encode_image(GRAY.astype(np.uint16) * 257, ".tif")),
        (".pnm", b"P5 %d %d 4090\n" % GRAY.shape[::-1] + GRAY_12_BIT.astype(">u2").tobytes()),
    ],
    ids=["12-bit PNG", "16-bit TIFF", "PGM with maxval"],
)
def test_16_bit_file_under_its_version_1_id_verifies_and_keeps_that_id(store, suffix, data):
    version_1_id = compute_image_id(GRAY)  # the hash of the 8-bit conversion
    path = store.directory / f"{version_1_id}{suffix}"
    path.write_bytes(data)
    assert store.find_damaged([version_1_id]) == {}
    assert np.array_equal(store.read_image(version_1_id), decode_image(data, "part"))
    assert store_file(store, data) == store.store_image(GRAY) == version_1_id
    assert path.read_bytes() == data
    corrupt_file(path)
    assert list(store.find_damaged([version_1_id])) == [version_1_id]
    assert store_file(store, data) == version_1_id and path.read_bytes() == data


def test_only_old_unreferenced_images_are_deleted(store):
    referenced_id, old_id, recent_id = (store.store_image(GRAY + offset) for offset in range(3))
    for id in (referenced_id, old_id):
        os.utime(store.get_path(id), (0, 0))
    store.delete_unreferenced({referenced_id})
    for directory in (store.directory, store.cache_directory):
        assert {path.stem for path in directory.iterdir()} == {referenced_id, recent_id}
