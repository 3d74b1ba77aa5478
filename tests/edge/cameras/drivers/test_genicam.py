"""The GenICam driver on Aravis's emulated camera, over real GigE Vision packets."""

import ctypes
from contextlib import closing

import numpy as np
import pytest

from siamese_edge.edge.cameras.drivers.genicam import GenICamDriver
from siamese_edge.edge.cameras.drivers.interface import DriverConfig
from siamese_edge.edge.cameras.interface import CameraControls
from siamese_edge.edge.cameras.probe import probe_camera
from siamese_edge.edge.config.camera import CameraSettings
from siamese_edge.edge.config.trigger import TriggerSettings
from siamese_edge.edge.core.errors import UserError
from siamese_edge.edge.core.reason_codes import ReasonCode
from siamese_edge.edge.triggers.job_queue import open_job_queue
from tests.support.broker import wait_until
from tests.support.cameras import (
    GigeCamera,
    create_recipe,
    in_network_namespace,
    require_next_job,
    trigger_and_get_image,
    trigger_and_get_job,
    wait_for_camera_failure,
)

SETTINGS = CameraSettings(source=GigeCamera.source)
PLC_TRIGGER = TriggerSettings(mode="mqtt")
HARDWARE_TRIGGER = TriggerSettings(mode="hardware", deadline_ms=60_000)


def create_image(blue_level):
    return np.full((48, 64, 3), (blue_level, 100, 200), np.uint8)


def send_pulse(camera, image):
    camera.set_image(image)
    camera.send_command("pulse")


def summarize_job(job):
    return job.trigger, job.failure.reason_code if job.failure else job.image[9, 9, 0]


@in_network_namespace
def test_frames_have_the_exposure_of_the_active_recipe(tmp_path):
    with GigeCamera(tmp_path, create_image(7)):
        with pytest.raises(UserError, match="refuses the recipe's focus=5000"):
            open_job_queue(SETTINGS, TriggerSettings(), create_recipe(focus=5000))
        with open_job_queue(SETTINGS, PLC_TRIGGER, create_recipe(exposure_us=2000, gain=2, focus=50)) as job_queue:
            image = trigger_and_get_image(job_queue)
            assert tuple(image[9, 9]) == (7, 100, 200)
            assert image[0, 0, 0] == 20
            job_queue.apply_recipe(create_recipe(exposure_us=5000))
            assert trigger_and_get_image(job_queue)[0, 0, 0] == 50
            job_queue.apply_recipe(create_recipe())
            assert trigger_and_get_image(job_queue)[0, 0, 0] == 100, "the camera's own exposure is restored"


@pytest.mark.parametrize("bit_depth", [10, 12, 16])
@in_network_namespace
def test_mono_frames_reach_the_job_as_unscaled_uint16(tmp_path, bit_depth):
    bright = np.linspace(0, 2**bit_depth - 1, 48 * 64).astype(np.uint16).reshape(48, 64)
    with (
        GigeCamera(tmp_path, bright, f"Mono{bit_depth}") as camera,
        open_job_queue(SETTINGS, HARDWARE_TRIGGER) as job_queue,
    ):
        for expected in (bright, bright // 16):
            send_pulse(camera, expected)
            image = require_next_job(job_queue).image
            assert (image.dtype, image.shape) == (np.uint16, (48, 64))
            assert np.array_equal(image[1:-1], expected[1:-1])
        assert job_queue.get_latest_frame().bit_depth == bit_depth


@in_network_namespace
def test_packed_pixel_format_is_rejected_with_the_supported_ones(tmp_path):
    with (
        GigeCamera(tmp_path, np.zeros((48, 64), np.uint16), "Mono12Packed"),
        pytest.raises(UserError, match=r"0x010c0006 is not supported.*unpacked Mono10"),
    ):
        probe_camera(SETTINGS)


@in_network_namespace
def test_repeated_pixels_are_a_freeze(tmp_path):
    with GigeCamera(tmp_path, create_image(7)) as camera, open_job_queue(SETTINGS, PLC_TRIGGER) as job_queue:
        trigger_and_get_image(job_queue)
        camera.send_command("repeat")
        wait_until(lambda: "repeats one frame" in repr(job_queue.get_state().failure))
        assert trigger_and_get_job(job_queue).failure.reason_code == ReasonCode.CAMERA_FROZEN


@in_network_namespace
def test_stream_sizes_its_socket_buffer_automatically(tmp_path):
    config, mode = DriverConfig("genicam", SETTINGS, None, CameraControls()), ctypes.c_int()
    with GigeCamera(tmp_path, create_image(7)), closing(GenICamDriver(config)) as driver:
        wait_until(driver.grab_frame)
        stream = ctypes.c_void_p(driver._stream)
        ctypes.CDLL("libgobject-2.0.so.0").g_object_get(stream, b"socket-buffer", ctypes.byref(mode), None)
    aravis = ctypes.CDLL("libaravis-0.8.so.0")
    aravis.arv_gv_stream_socket_buffer_get_type.restype = ctypes.c_size_t
    aravis.g_enum_to_string.restype = ctypes.c_char_p
    name = aravis.g_enum_to_string(ctypes.c_size_t(aravis.arv_gv_stream_socket_buffer_get_type()), mode)
    assert name == b"ARV_GV_STREAM_SOCKET_BUFFER_AUTO"


@pytest.mark.parametrize("trigger_selector", ["FrameStart", "FrameBurstStart"])
@in_network_namespace
def test_each_pulse_gives_exactly_one_frame(tmp_path, trigger_selector):
    with (
        GigeCamera(tmp_path, create_image(0), trigger_selector=trigger_selector) as camera,
        open_job_queue(SETTINGS, HARDWARE_TRIGGER) as job_queue,
    ):
        for level in range(1, 6):
            send_pulse(camera, create_image(level))
        assert [summarize_job(require_next_job(job_queue)) for _ in range(3)] == [(1, 1), (2, 2), (3, 3)]


@in_network_namespace
def test_lost_frame_does_not_shift_triggers_and_disconnection_is_detected_without_a_pulse(tmp_path):
    with GigeCamera(tmp_path, create_image(0)) as camera, open_job_queue(SETTINGS, HARDWARE_TRIGGER) as job_queue:
        assert job_queue.get_next_job(1.7) is None, "waiting for a pulse is not a timeout"
        send_pulse(camera, create_image(1))
        jobs = [require_next_job(job_queue)]
        camera.send_command("lost-pulse")
        send_pulse(camera, create_image(3))
        jobs += [require_next_job(job_queue), require_next_job(job_queue)]
        assert [summarize_job(job) for job in jobs] == [(1, 1), (2, ReasonCode.FRAME_MISSING), (3, 3)]

        camera.stop()
        job = require_next_job(job_queue)
        assert (job.trigger, job.image) == (None, None)
        wait_for_camera_failure(job_queue, ReasonCode.CAMERA_DISCONNECTED)
        camera.start()
        wait_until(lambda: job_queue.get_state().failure is None)
        send_pulse(camera, create_image(4))
        assert summarize_job(require_next_job(job_queue)) == (4, 4)
