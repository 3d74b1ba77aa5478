"""The GStreamer driver on real pipelines."""

import numpy as np
import pytest

from siamese_edge.edge.cameras.probe import probe_camera
from siamese_edge.edge.config.camera import CameraSettings
from siamese_edge.edge.config.trigger import TriggerSettings
from siamese_edge.edge.core.reason_codes import ReasonCode
from siamese_edge.edge.triggers.job_queue import open_job_queue
from tests.support.broker import wait_until
from tests.support.cameras import (
    MjpegCamera,
    require_gstreamer_plugin,
    trigger_and_get_image,
    trigger_and_get_job,
    truncate_jpeg,
    wait_for_camera_failure,
)

STATIC_PIPELINE = "videotestsrc is-live=true pattern=red ! video/x-raw,format=BGRx,width=66,height=48,framerate=25/1"


@pytest.mark.parametrize("suffix", ["", " ! appsink drop=1"])
def test_pipeline_gives_bgr_frames(suffix):
    require_gstreamer_plugin("videotestsrc")
    frame = probe_camera(CameraSettings(source=STATIC_PIPELINE + suffix, equal_frames_are_frozen=False))
    assert np.array_equal(frame.image, np.full((48, 66, 3), (0, 0, 255)))
    assert frame.period_s == pytest.approx(0.04)


def test_pipeline_with_an_inter_frame_codec_may_repeat_pixels():
    require_gstreamer_plugin("theora")
    source = f"{STATIC_PIPELINE} ! videoconvert ! theoraenc ! decodebin"
    with open_job_queue(CameraSettings(source=source), TriggerSettings(mode="mqtt")) as job_queue:
        wait_until(lambda: np.array_equal(trigger_and_get_image(job_queue), trigger_and_get_image(job_queue)))


def test_jpeg_decoder_never_gives_a_truncated_or_repeated_frame():
    require_gstreamer_plugin("jpeg")
    with MjpegCamera(np.full((48, 64, 3), (30, 90, 200), np.uint8)) as camera:
        source = f"souphttpsrc location={camera.url} is-live=true do-timestamp=true ! multipartdemux ! jpegdec"
        settings = CameraSettings(source=source, latency_ms=300)
        with open_job_queue(settings, TriggerSettings(mode="mqtt")) as job_queue:
            trigger_and_get_image(job_queue)
            camera.transform_jpeg = truncate_jpeg
            assert trigger_and_get_job(job_queue).image is None
            wait_for_camera_failure(job_queue, ReasonCode.FRAME_DAMAGED)
            camera.transform_jpeg = bytes
            trigger_and_get_image(job_queue)
            camera.repeats_frame = True
            assert trigger_and_get_job(job_queue).image is None
            wait_for_camera_failure(job_queue, ReasonCode.CAMERA_FROZEN)
