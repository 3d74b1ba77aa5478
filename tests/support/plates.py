"""Synthetic gray images with known geometry, for tests of regions, alignment and tiling."""

import cv2
import numpy as np

from tests.support.galleries import add_noise

STUDS = [(110, 100), (190, 100), (110, 150), (150, 150)]


def render_plate(seed, studs=STUDS, angle=0.0, shift=(0, 0), defect_at=None, sticker=None):
    """Render a notched plate with studs on a dark table, 320 x 256 pixels.

    `sticker` is a box and its pixels, which move with the plate.
    """
    random = np.random.default_rng(seed)
    image = np.full((256, 320), 40, np.uint8)
    cv2.fillPoly(image, [np.array([(80, 70), (240, 70), (240, 130), (200, 130), (200, 186), (80, 186)])], 170)
    for stud in studs:
        cv2.circle(image, stud, 9, 90, -1, cv2.LINE_AA)
    if defect_at:
        cv2.drawMarker(image, defect_at, 255, cv2.MARKER_TILTED_CROSS, 12, 2)
    if sticker:
        image = fill_box(image, *sticker)
    pose = cv2.getRotationMatrix2D((160, 128), angle + random.uniform(-1, 1), 1)
    pose[:, 2] += shift + random.uniform(-2, 2, 2)
    return add_noise(cv2.warpAffine(image, pose, (320, 256), borderValue=40), seed, 2)


def render_sheet(seed, width, height):
    grain = np.random.default_rng(seed).normal(0, 1, (height // 4, width // 4)).astype(np.float32)
    return (140 + 5 * cv2.resize(grain, (width, height), interpolation=cv2.INTER_CUBIC)).astype(np.uint8)


def fill_box(image, box, pixels):
    """Return a copy of `image` with a value or an array of the box's shape written into `box`."""
    filled = image.copy()
    filled[box.y : box.y + box.h, box.x : box.x + box.w] = pixels
    return filled
