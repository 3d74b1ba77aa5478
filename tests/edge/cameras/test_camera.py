"""The supervision of the capture process."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from siamese_edge.edge.config.camera import CameraSettings
from siamese_edge.edge.config.trigger import TriggerSettings
from siamese_edge.edge.core.errors import UserError
from siamese_edge.edge.core.reason_codes import ReasonCode
from siamese_edge.edge.triggers.job_queue import open_job_queue
from tests.support.broker import wait_until
from tests.support.cameras import PASSWORD, require_gstreamer_plugin

# A frame is larger than the socket's buffer, so that a suspended process can stop in the middle of a message.
PIPELINE = "videotestsrc is-live=true pattern=ball ! video/x-raw,format=BGRx,width=640,height=480,framerate=25/1"


@pytest.fixture(autouse=True)
def require_test_source():
    require_gstreamer_plugin("videotestsrc")


def list_capture_processes(parent="self"):
    children = " ".join(path.read_text() for path in Path(f"/proc/{parent}/task").glob("*/children")).split()
    return [int(pid) for pid in children if b"spawn_main" in read_command_line(pid)]


def read_command_line(pid):
    """Return b"" for a process that has ended."""
    try:
        return Path(f"/proc/{pid}/cmdline").read_bytes()
    except OSError:
        return b""


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("987", "no camera at /dev/video987"),
        ("/dev/null", "is no camera"),
        ("nosuchsrc user-pw=hunter2 ! queue", 'no element "nosuchsrc"'),
        ("csi:0", "nvarguscamerasrc"),
    ],
)
def test_missing_camera_raises_a_one_line_error_and_leaves_no_process(capfd, source, message):
    with pytest.raises(UserError, match=message) as error:
        open_job_queue(CameraSettings(source=source), TriggerSettings())
    assert "\n" not in str(error.value)
    assert "hunter2" not in str(error.value)
    assert capfd.readouterr().err == ""
    assert not list_capture_processes()


def test_hardware_trigger_is_rejected_without_a_frame_counter():
    with pytest.raises(UserError, match="no frame counter"):
        open_job_queue(CameraSettings(source="0"), TriggerSettings(mode="hardware"))


@pytest.mark.parametrize(
    ("signal_number", "reason_code"),
    [(signal.SIGSTOP, ReasonCode.CAMERA_FROZEN), (signal.SIGKILL, ReasonCode.CAMERA_DRIVER_FAILED)],
)
def test_hung_or_crashed_capture_process_gives_an_error_and_is_replaced(signal_number, reason_code):
    with open_job_queue(CameraSettings(source=PIPELINE), TriggerSettings()) as job_queue:
        (first_pid,) = list_capture_processes()
        os.kill(first_pid, signal_number)
        wait_until(
            lambda: (job := job_queue.get_next_job(1)) and job.failure and job.failure.reason_code == reason_code
        )
        wait_until(lambda: (job := job_queue.get_next_job(1)) and job.image is not None)
        assert first_pid not in list_capture_processes()
    assert not list_capture_processes()


def test_capture_process_hides_the_password_and_exits_when_the_station_is_killed():
    script = (
        "from siamese_edge.edge.cameras.factory import CameraSettings, open_source\n"
        "camera = open_source(CameraSettings(source=input())); print(flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as station:
        station.stdin.write(f"{PIPELINE} ! identity name={PASSWORD}\n".encode())
        station.stdin.flush()
        station.stdout.readline()
        (capture_pid,) = list_capture_processes(station.pid)
        assert (
            PASSWORD.encode() not in read_command_line(capture_pid) + Path(f"/proc/{capture_pid}/environ").read_bytes()
        )
        station.kill()
    wait_until(lambda: not read_command_line(capture_pid))
