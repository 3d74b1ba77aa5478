import re
import time

import cv2
import numpy as np
import pytest

from siamese_edge.edge.config.camera import CameraSettings
from siamese_edge.edge.config.trigger import TriggerSettings
from siamese_edge.edge.core.errors import UserError
from siamese_edge.edge.core.reason_codes import ReasonCode
from siamese_edge.edge.triggers.job_queue import open_job_queue
from tests.support.cameras import require_next_job, truncate_jpeg


def collect_jobs(source, **trigger_settings):
    with open_job_queue(CameraSettings(source=str(source)), TriggerSettings(**trigger_settings)) as job_queue:
        jobs = []
        while not job_queue.is_finished:
            jobs += filter(None, [job_queue.get_next_job(0)])
        assert job_queue.get_state().skipped_frame_count == 0
        return jobs


@pytest.fixture
def image_directory(tmp_path):
    for number in (1, 2, 10):
        cv2.imwrite(str(tmp_path / f"{number}.png"), np.full((20 + number, 30, 3), number, np.uint8))
    (tmp_path / "3.png").write_text("not an image")
    return tmp_path


@pytest.fixture
def video_path(tmp_path, monkeypatch):
    """A relative path that looks like a URL, to a Motion JPEG file whose frame N has the gray level 20 * N."""
    writer = cv2.VideoWriter(str(tmp_path / "at 10:30.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 25, (64, 48))
    for level in range(0, 200, 20):
        writer.write(np.random.default_rng(level).integers(level, level + 16, (48, 64, 3), np.uint8))
    writer.release()
    monkeypatch.chdir(tmp_path)
    return (tmp_path / "at 10:30.avi").relative_to(tmp_path)


@pytest.mark.parametrize("mode", ["free", "hardware"])
def test_every_file_of_a_directory_gets_a_job_in_natural_order(image_directory, mode):
    jobs = collect_jobs(image_directory, mode=mode, deadline_ms=0.001)
    assert [job.source for job in jobs] == [str(image_directory / f"{number}.png") for number in (1, 2, 3, 10)]
    assert [job.image is None for job in jobs] == [False, False, True, False]
    assert "3.png" in jobs[2].failure.message
    assert jobs[2].failure.reason_code != ReasonCode.UNSPECIFIED
    assert all(job.triggered == (mode == "hardware") and job.check_deadline() is None for job in jobs)


def test_every_frame_of_a_video_gets_a_job(video_path):
    assert [job.image.mean() // 20 for job in collect_jobs(video_path)] == list(range(10))


def test_truncated_video_ends_with_an_error(video_path):
    data = video_path.read_bytes()
    video_path.write_bytes(data[: (data.index(b"movi") + len(data)) // 2])
    assert "of 10 frames" in collect_jobs(video_path)[-1].failure.message


def test_truncated_jpeg_in_a_video_is_an_error(video_path):
    data = video_path.read_bytes()
    jpeg = re.findall(rb"\xff\xd8.*?\xff\xd9", data, re.DOTALL)[4]
    video_path.write_bytes(data.replace(jpeg, truncate_jpeg(jpeg).ljust(len(jpeg), b"\0")))
    reason_codes = [job.failure and job.failure.reason_code for job in collect_jobs(video_path)]
    assert reason_codes == [None] * 4 + [ReasonCode.FRAME_DAMAGED] + [None] * 5


@pytest.mark.parametrize(("loop", "levels"), [(False, [1, 2, None, 10, None, None]), (True, [1, 2, None, 10, 1, 2])])
def test_each_plc_trigger_takes_the_next_file(image_directory, loop, levels):
    trigger = TriggerSettings(mode="mqtt", deadline_ms=60_000)
    with open_job_queue(CameraSettings(source=str(image_directory), loop=loop), trigger) as job_queue:
        assert job_queue.get_next_job(0.01) is None
        assert all(job_queue.add_trigger(trigger_id, max_delay_s=10) for trigger_id in range(6))
        jobs = [require_next_job(job_queue) for _ in range(6)]
        assert not job_queue.is_finished
    assert [job.trigger for job in jobs] == list(range(6))
    assert [None if job.image is None else job.image[0, 0, 0] for job in jobs] == levels


def test_fps_limits_the_playback_rate(image_directory):
    started_at = time.monotonic()
    with open_job_queue(CameraSettings(source=str(image_directory), fps=20), TriggerSettings()) as job_queue:
        for _ in range(4):
            require_next_job(job_queue)
    assert time.monotonic() - started_at >= 3 / 20


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("missing.mp4", "There is no camera"),
        ("x" * 300, "There is no camera"),
        ("notes.mp4", "not a video"),
        ("", "no images"),
    ],
)
def test_invalid_recording_raises_without_library_output(tmp_path, capfd, name, message):
    (tmp_path / "notes.mp4").write_text("not a video")
    with pytest.raises(UserError, match=message):
        collect_jobs(tmp_path / name)
    assert capfd.readouterr().err == ""
