"""A generated rigid part on a plain belt: a board with a row of contacts and a colored cap."""

import cv2
import numpy as np

BELT_COLOR = (70, 90, 60)


def make_board(seed, contact_count=8, cap_color=(50, 60, 190), shift=None, angle_degrees=None):
    """Return a 480 x 360 BGR image. `shift` (x, y) and `angle_degrees` default to a small jitter."""
    rng = np.random.default_rng(seed)
    image = np.full((360, 480, 3), BELT_COLOR, np.uint8)
    cv2.rectangle(image, (130, 100), (350, 260), (190, 195, 200), cv2.FILLED)
    cv2.circle(image, (180, 150), 26, cap_color, cv2.FILLED, cv2.LINE_AA)
    cv2.rectangle(image, (270, 120), (330, 165), (30, 30, 30), cv2.FILLED)
    for index in range(contact_count):
        cv2.rectangle(image, (160 + 18 * index, 215), (167 + 18 * index, 240), (40, 150, 200), cv2.FILLED)
    pose = cv2.getRotationMatrix2D((240, 180), rng.uniform(-2, 2) if angle_degrees is None else angle_degrees, 1)
    pose[:, 2] += rng.uniform(-5, 5, 2) if shift is None else shift
    image = cv2.warpAffine(image, pose, (480, 360), borderValue=BELT_COLOR)
    mottling = cv2.resize(rng.normal(0, 2.5, (18, 24)), (480, 360), interpolation=cv2.INTER_CUBIC)[..., None]
    return (image * rng.uniform(0.96, 1.04) + mottling + rng.normal(0, 1.5, image.shape)).clip(0, 255).astype(np.uint8)
