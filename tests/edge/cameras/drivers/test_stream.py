"""The stream driver on real RTSP and HTTP servers."""

import time

import numpy as np
import pytest

from siamese_edge.edge.cameras.probe import probe_camera
from siamese_edge.edge.config.camera import CameraSettings
from siamese_edge.edge.config.trigger import TriggerSettings
from siamese_edge.edge.core.errors import UserError
from siamese_edge.edge.core.reason_codes import ReasonCode
from siamese_edge.edge.triggers.job_queue import open_job_queue
from tests.support.broker import wait_until
from tests.support.cameras import (
    PASSWORD,
    MjpegCamera,
    RtspCamera,
    require_next_job,
    trigger_and_get_job,
    truncate_jpeg,
    wait_for_camera_failure,
)

BIT_COUNT = 20
STARTED_AT = time.monotonic()
PLC_TRIGGER = TriggerSettings(mode="mqtt")


def render_timestamp():
    """Return an image whose stripes encode the current time, so that a stale frame can be detected."""
    centiseconds = int((time.monotonic() - STARTED_AT) * 100) + 1
    stripes = np.array([centiseconds >> bit & 1 for bit in range(BIT_COUNT)], np.uint8).repeat(16) * 200 + 20
    return np.ascontiguousarray(np.broadcast_to(stripes[None, :, None], (64, BIT_COUNT * 16, 3)))


def decode_timestamp(image):
    return STARTED_AT + sum(1 << bit for bit in range(BIT_COUNT) if image[32, bit * 16 + 8, 0] > 120) / 100


def trigger_and_check_timestamp(job_queue):
    job = trigger_and_get_job(job_queue)
    assert job.image is None or decode_timestamp(job.image) >= job.triggered_at
    return job


def wait_for_image(job_queue):
    wait_until(lambda: trigger_and_check_timestamp(job_queue).image is not None, "an image")


@pytest.fixture
def camera(tmp_path):
    with RtspCamera(tmp_path, render_timestamp) as camera:
        yield camera


def test_frames_are_newer_than_their_trigger_through_stall_freeze_and_disconnection(camera, capfd):
    with open_job_queue(CameraSettings(source=camera.url), PLC_TRIGGER) as job_queue:
        for _ in range(3):
            wait_for_image(job_queue)

        # Shorter than camera.timeout_ms. The buffered frames arrive in one burst, after the trigger.
        camera.suspend()
        time.sleep(0.45)
        job_queue.add_trigger(0)
        camera.resume()
        job = require_next_job(job_queue)
        assert job.image is None or decode_timestamp(job.image) >= job.triggered_at

        wait_for_image(job_queue)
        camera.suspend()
        assert trigger_and_get_job(job_queue).image is None
        assert wait_until(lambda: job_queue.get_state().failure)
        assert job_queue.get_latest_frame() is None
        camera.resume()
        wait_for_image(job_queue)
        assert job_queue.get_state().failure is None

        camera.stop()
        assert trigger_and_get_job(job_queue).image is None
        texts = [wait_for_camera_failure(job_queue, ReasonCode.CAMERA_DISCONNECTED).message]
        texts += [trigger_and_get_job(job_queue).failure.message, repr(job_queue.get_state())]
        camera.start()
        wait_for_image(job_queue)
        texts.append(repr(trigger_and_get_job(job_queue)))
    assert all("127.0.0.1" in text and PASSWORD not in text for text in texts)
    assert PASSWORD not in "".join(capfd.readouterr())


def test_h264_may_repeat_a_static_scene_and_free_running_skips_to_the_newest_frame(tmp_path):
    with (
        RtspCamera(tmp_path, render_timestamp()) as camera,
        open_job_queue(CameraSettings(source=camera.url), TriggerSettings()) as job_queue,
    ):
        wait_until(lambda: job_queue.get_state().skipped_frame_count > 2 * camera.FPS, "two seconds of frames")
        older_frame = wait_until(job_queue.get_latest_frame)
        wait_until(lambda: (frame := job_queue.get_latest_frame()) and frame is not older_frame)
        newest_frame = wait_until(job_queue.get_latest_frame)
        job = wait_until(lambda: (job := require_next_job(job_queue)).image is not None and job)
    assert np.array_equal(newest_frame.image, older_frame.image)
    assert job.captured_at >= newest_frame.captured_at
    assert not job.triggered


@pytest.mark.parametrize("protocol", ["http", "rtsp"])
def test_truncated_and_repeated_jpegs_are_never_inspected(tmp_path, protocol):
    scene = render_timestamp
    with (
        MjpegCamera(scene) if protocol == "http" else RtspCamera(tmp_path, scene, codec="mjpeg") as camera,
        open_job_queue(CameraSettings(source=camera.url), PLC_TRIGGER) as job_queue,
    ):
        wait_for_image(job_queue)
        camera.transform_jpeg = truncate_jpeg
        assert trigger_and_get_job(job_queue).image is None
        wait_for_camera_failure(job_queue, ReasonCode.FRAME_DAMAGED)
        camera.transform_jpeg = bytes
        wait_for_image(job_queue)
        camera.repeats_frame = True
        assert trigger_and_get_job(job_queue).image is None
        wait_for_camera_failure(job_queue, ReasonCode.CAMERA_FROZEN)


def test_motion_jpeg_over_http_has_its_measured_frame_period():
    with MjpegCamera(np.full((48, 64, 3), 90, np.uint8), fps=10) as camera:
        frame = probe_camera(CameraSettings(source=camera.url))
    assert frame.image.mean() == pytest.approx(90, abs=2)
    assert frame.period_s > 0.07, "FFmpeg reports 0.04"


def test_camera_that_is_unreachable_at_startup_is_retried(tmp_path):
    camera = RtspCamera(tmp_path, render_timestamp)
    with open_job_queue(CameraSettings(source=camera.url), PLC_TRIGGER) as job_queue:
        assert "does not answer" in job_queue.get_state().failure.message
        assert trigger_and_get_job(job_queue).failure.reason_code == ReasonCode.CAMERA_DISCONNECTED
        with camera:
            wait_for_image(job_queue)


def test_wrong_password_is_reported_without_the_password(camera, capfd):
    with pytest.raises(UserError, match="refuses the password") as error:
        probe_camera(CameraSettings(source=camera.url.replace(PASSWORD, "hunter2")))
    assert "hunter2" not in str(error.value) + "".join(capfd.readouterr())
