import numpy as np
import pytest

from siamese_edge.edge.cameras.drivers.interface import DriverConfig, RawFrame
from siamese_edge.edge.cameras.interface import CameraControls, Frame
from siamese_edge.edge.cameras.validator import FrameValidator
from siamese_edge.edge.config.camera import CameraSettings
from siamese_edge.edge.core.reason_codes import ReasonCode

PERIOD_S = 0.04
IMAGE = np.arange(64, dtype=np.uint16).reshape(8, 8) * 60
CHANGING_IMAGES = [IMAGE + index for index in range(1, 40)]


def validate_images(images, is_inter_frame_coded=False, has_timestamps=True, **settings):
    """Return the event for the last of `images`, which arrive at regular intervals."""
    validator = FrameValidator(DriverConfig("stream", CameraSettings(**settings), None, CameraControls()))
    for index, image in enumerate(images, 1):
        timestamp_s = index * PERIOD_S if has_timestamps else None
        raw = RawFrame(image, timestamp_s, is_inter_frame_coded=is_inter_frame_coded)
        event = validator.validate_frame(raw, now=100 + index * PERIOD_S)
    return event


@pytest.mark.parametrize(
    ("is_inter_frame_coded", "setting", "is_frozen"),
    [(False, None, True), (True, None, False), (True, True, True), (False, False, False)],
)
def test_only_inter_frame_codecs_may_repeat_pixels_by_default(is_inter_frame_coded, setting, is_frozen):
    event = validate_images([*CHANGING_IMAGES, IMAGE, IMAGE], is_inter_frame_coded, equal_frames_are_frozen=setting)
    assert event.failure.reason_code == ReasonCode.CAMERA_FROZEN if is_frozen else event.image is IMAGE


def test_damaged_frame_between_two_identical_ones_does_not_hide_the_freeze():
    assert validate_images([*CHANGING_IMAGES, IMAGE, None, IMAGE]).failure.reason_code == ReasonCode.CAMERA_FROZEN


def test_clipped_frames_are_left_to_the_image_quality_check():
    assert isinstance(validate_images([np.zeros_like(IMAGE)] * 40), Frame)


@pytest.mark.parametrize("has_timestamps", [True, False])
def test_damaged_frames_do_not_lengthen_the_frame_period(has_timestamps):
    images = [entry for image in CHANGING_IMAGES for entry in (None, None, None, image)]
    assert validate_images(images, has_timestamps=has_timestamps).period_s == pytest.approx(PERIOD_S)
