"""The USB driver on an emulated Video4Linux device (tests/support/v4l2_emulator.c)."""

import subprocess
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest

from siamese_edge.edge.cameras.factory import open_source
from siamese_edge.edge.cameras.interface import BadFrame, Frame
from siamese_edge.edge.cameras.probe import probe_camera
from siamese_edge.edge.config.camera import CameraSettings
from siamese_edge.edge.config.trigger import TriggerSettings
from siamese_edge.edge.core.errors import UserError
from siamese_edge.edge.core.reason_codes import ReasonCode
from siamese_edge.edge.core.types import Size
from siamese_edge.edge.triggers.job_queue import open_job_queue
from tests.support import cameras
from tests.support.broker import wait_until
from tests.support.cameras import create_recipe, trigger_and_get_image, truncate_jpeg, wait_for_camera_failure
from tests.support.requirements import require_program

PLC_TRIGGER = TriggerSettings(mode="mqtt")


@pytest.fixture(scope="module")
def emulator_library(tmp_path_factory):
    library = tmp_path_factory.mktemp("v4l2") / "emulator.so"
    source = Path(cameras.__file__).with_name("v4l2_emulator.c")
    subprocess.run([require_program("cc"), "-shared", "-fPIC", "-O1", "-o", library, source, "-ldl"], check=True)
    return library


@pytest.fixture
def device(emulator_library, tmp_path, monkeypatch):
    device = tmp_path / "usb-camera"
    device.symlink_to("/dev/zero")
    monkeypatch.setenv("LD_PRELOAD", str(emulator_library))
    monkeypatch.setenv("V4L2_DEVICE", str(device))
    return device


@pytest.fixture
def set_buffers(tmp_path, monkeypatch):
    def write_buffers(fourccs, buffers):
        """`buffers` holds (error flag, data) pairs."""
        for index, (has_error, data) in enumerate(buffers):
            (tmp_path / str(index)).write_bytes(bytes([has_error]) + data)
        monkeypatch.setenv("V4L2_FOURCCS", fourccs)
        monkeypatch.setenv("V4L2_FRAMES", str(tmp_path))

    return write_buffers


def encode_buffer(fourcc, level, size=Size(320, 240)):  # noqa: B008 (immutable)
    """Return a gray frame of the given 8-bit level, with slight noise."""
    gray = np.random.default_rng(level).integers(level, level + 2, size[::-1], np.uint8)
    if fourcc == "MJPG":
        return cv2.imencode(".jpg", cv2.cvtColor(gray, cv2.COLOR_GRAY2BGR))[1].tobytes()
    if fourcc == "YUYV":
        return np.dstack([16 + gray * (219 / 255), np.full_like(gray, 128)]).round().astype(np.uint8).tobytes()
    return (gray.astype("<u2") * 16).tobytes()


def test_recipe_controls_survive_a_replug_and_are_restored_by_the_next_recipe(device):
    def get_controls():
        return tuple(trigger_and_get_image(job_queue)[9, 9])

    manual_recipe = create_recipe(exposure_us=2000, gain=3, focus=40)
    with open_job_queue(CameraSettings(source=str(device)), PLC_TRIGGER, manual_recipe) as job_queue:
        assert get_controls() == (20, 3, 40)
        job_queue.apply_recipe(create_recipe(gain=7))
        assert get_controls() == (100, 7, 20)

        device.unlink()
        wait_until(lambda: "There is no camera" in repr(job_queue.get_state().failure))
        assert job_queue.get_state().failure.reason_code == ReasonCode.CAMERA_DISCONNECTED
        device.symlink_to("/dev/zero")
        assert get_controls() == (100, 7, 20)

        job_queue.apply_recipe(create_recipe(gain=900))
        assert "gain=900" in wait_for_camera_failure(job_queue, ReasonCode.CAMERA_MISCONFIGURED).message
        job_queue.apply_recipe(manual_recipe)
        assert get_controls() == (20, 3, 40)


def test_configured_size_is_used_or_rejected(device):
    settings = CameraSettings(source=str(device), width=320, height=240, fps=30)
    with open_job_queue(settings, PLC_TRIGGER, create_recipe(Size(640, 480))) as job_queue:
        assert trigger_and_get_image(job_queue).shape == (240, 320, 3)
    with pytest.raises(UserError, match=r"does not support 1280 x 720.*320 x 240, 640 x 480, 800 x 600, 1920 x 1080"):
        probe_camera(CameraSettings(source=str(device), width=1280, height=720))


def test_default_size_is_the_largest_at_15_fps_until_a_recipe_has_exemplars(device):
    with open_job_queue(CameraSettings(source=str(device)), PLC_TRIGGER, create_recipe()) as job_queue:
        assert Size.of(trigger_and_get_image(job_queue)) == (800, 600)
        job_queue.apply_recipe(create_recipe(Size(640, 480)))
        assert Size.of(trigger_and_get_image(job_queue)) == (640, 480)
        job_queue.apply_recipe(create_recipe(gain=5))
        assert Size.of(trigger_and_get_image(job_queue)) == (640, 480)


def test_probe_uses_the_size_and_controls_of_the_recipe(device):
    image = probe_camera(CameraSettings(source=str(device)), create_recipe(Size(320, 240), gain=7)).image
    assert (Size.of(image), image[9, 9, 1]) == ((320, 240), 7)


def test_jpeg_is_selected_when_only_it_is_fast_enough_at_the_largest_size(device, set_buffers):
    set_buffers("YUYVMJPG", [(False, encode_buffer("MJPG", level, Size(1920, 1080))) for level in (60, 180)])
    assert Size.of(probe_camera(CameraSettings(source=str(device))).image) == (1920, 1080)


@pytest.mark.parametrize(("fourcc", "scale"), [("MJPG", 1), ("YUYV", 1), ("Y12 ", 16)])
def test_flagged_and_incomplete_buffers_are_never_frames(device, set_buffers, fourcc, scale):
    first, second, damaged = (encode_buffer(fourcc, level) for level in (60, 180, 120))
    buffers = [(False, first), (True, damaged), (False, second), (False, damaged[: len(damaged) // 2]), (False, b"")]
    if fourcc == "MJPG":
        buffers.append((False, truncate_jpeg(damaged)))
    set_buffers(fourcc, buffers)
    frames, reason_codes = [], set()
    with closing(open_source(CameraSettings(source=str(device), width=320, timeout_ms=30_000))) as source:
        while len(frames) < 6:
            event = source.read(1)
            assert isinstance(event, Frame | BadFrame)
            if isinstance(event, Frame):
                frames.append(event)
            else:
                reason_codes.add(event.failure.reason_code)
    assert {round(frame.image.mean() / scale, -1) for frame in frames} == {60, 180}
    assert all(np.ptp(frame.image) < 5 * scale for frame in frames)
    assert ReasonCode.FRAME_DAMAGED in reason_codes
