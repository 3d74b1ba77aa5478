"""Buffers the images of results between the inspection loop and the thread that writes them."""

import shutil
import threading
from collections import deque

import cv2

from ...core.failure import Failure
from ...core.reason_codes import ReasonCode
from ...core.types import Image
from .images import EncodedImage, ResultImageStore, encode_image

MAX_RAW_BYTES = 128 * 2**20
"""While more than this is queued uncompressed, `add_image` compresses on the calling thread."""
MAX_ENCODED_BYTES = 128 * 2**20
"""While more than this is queued compressed, the disk has stalled and further images are lost."""
RESERVE_BYTES = 200 * 10**6
"""Images leave this much disk space free, for teaching and for the results themselves."""


class ImageQueue:
    """One thread adds and one thread writes. Memory is bounded, and every image that is not stored is counted."""

    def __init__(self, store: ResultImageStore) -> None:
        self._store = store
        self._queue: deque[tuple[int, Image | EncodedImage]] = deque()
        self._raw_bytes = self._encoded_bytes = 0
        self._lost_count = self._reported_lost_count = 0
        self._loss_cause = ""
        self._is_disk_low = False
        self._free_bytes = 0
        self._lock = threading.Lock()

    def add_image(self, result_id: int, image: Image) -> None:
        """Queue a frame without disk I/O.

        If frames arrive faster than the writer compresses them, compress here. That slows the inspection loop to a
        rate at which no image is dropped.
        """
        queued: Image | EncodedImage | None = image
        if self._raw_bytes >= MAX_RAW_BYTES:
            if self._encoded_bytes >= MAX_ENCODED_BYTES:
                self._count_loss(f"{MAX_ENCODED_BYTES // 2**20} MB of images were already waiting for the disk")
                return
            queued = self._encode(image)
        if queued is not None:
            with self._lock:
                self._queue.append((result_id, queued))
                self._account(queued, +1)

    def write_images(self, last_result_id: int) -> dict[int, int]:
        """Write the queued images up to `last_result_id`. Return the size in bytes of each new file, by result id."""
        file_sizes = {}
        self._check_free_space()
        while self._queue and self._queue[0][0] <= last_result_id:
            result_id, image = self._queue.popleft()
            if byte_count := self._write_image(result_id, image):
                file_sizes[result_id] = byte_count
            with self._lock:
                self._account(image, -1)
        return file_sizes

    def poll_failure(self) -> Failure | None:
        """Return why images are not being stored. A loss whose cause has ended is returned once."""
        with self._lock:
            has_new_loss, self._reported_lost_count = self._lost_count > self._reported_lost_count, self._lost_count
            total = f"Images not stored since the start: {self._lost_count}."
            if self._is_disk_low:
                return Failure(
                    ReasonCode.DISK_NEARLY_FULL,
                    f"The disk of {self._store.directory} has {self._free_bytes / 1e6:.0f} MB free, and images are "
                    f"stored only above {RESERVE_BYTES / 1e6:.0f} MB. {total} Free space, or lower history.budget_mb.",
                )
            if has_new_loss:
                return Failure(
                    ReasonCode.HISTORY_IMAGES_LOST,
                    f"Images could not be stored in {self._store.directory}: {self._loss_cause}. {total} "
                    "Check the disk.",
                )
            return None

    def _write_image(self, result_id: int, image: Image | EncodedImage) -> int:
        """Return the size of the file in bytes, or 0 if the image was lost."""
        self._check_free_space()
        if self._is_disk_low:
            self._count_loss("the disk was nearly full")
        elif encoded := image if isinstance(image, EncodedImage) else self._encode(image):
            try:
                self._store.write_image(result_id, encoded)
                return len(encoded.data)
            except OSError as error:
                self._count_loss(error.strerror or str(error))
        return 0

    def _encode(self, image: Image) -> EncodedImage | None:
        try:
            return encode_image(image)
        except cv2.error as error:
            self._count_loss(f"compression failed ({error.err})")
            return None

    def _check_free_space(self) -> None:
        self._free_bytes = shutil.disk_usage(self._store.directory.parent).free
        self._is_disk_low = self._free_bytes < RESERVE_BYTES

    def _count_loss(self, cause: str) -> None:
        with self._lock:
            self._lost_count, self._loss_cause = self._lost_count + 1, cause

    def _account(self, image: Image | EncodedImage, sign: int) -> None:
        if isinstance(image, EncodedImage):
            self._encoded_bytes += sign * len(image.data)
        else:
            self._raw_bytes += sign * image.nbytes
