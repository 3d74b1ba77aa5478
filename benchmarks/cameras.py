"""The time to detect a camera fault, and the CPU cost of a live camera and of the arrival trigger.

    python -m benchmarks.cameras [--rounds N]

It requires ffmpeg, mediamtx and GStreamer's base plugins.
"""

import argparse
import resource
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from siamese_edge.deploy.demo.parts import make_part
from siamese_edge.edge.cameras.interface import Frame
from siamese_edge.edge.config.camera import CameraSettings
from siamese_edge.edge.config.trigger import TriggerSettings
from siamese_edge.edge.triggers.arrival import ArrivalTriggerStrategy
from siamese_edge.edge.triggers.job_queue import open_job_queue
from tests.support.broker import wait_until
from tests.support.cameras import RtspCamera

FULL_HD_PIPELINE = (
    "videotestsrc is-live=true pattern=black ! video/x-raw,format=BGR,width=1920,height=1080,framerate=30/1"
)
PLC_TRIGGER = TriggerSettings(mode="mqtt")


def measure_fault_detection(camera: RtspCamera, round_count: int) -> None:
    with open_job_queue(CameraSettings(source=camera.url), PLC_TRIGGER) as job_queue:

        def measure_transition_s(action: Callable[[], object], expect_failure: bool) -> float:
            started_at = time.monotonic()
            action()
            wait_until(lambda: bool(job_queue.get_state().failure) == expect_failure)
            return time.monotonic() - started_at

        wait_until(lambda: not job_queue.get_state().failure)
        faults = {"frozen": (camera.suspend, camera.resume), "disconnected": (camera.stop, camera.start)}
        for name, (inject_fault, clear_fault) in faults.items():
            times_s = [
                (measure_transition_s(inject_fault, True), measure_transition_s(clear_fault, False))
                for _ in range(round_count)
            ]
            detection_s, recovery_s = np.max(times_s, axis=0)
            print(
                f"RTSP stream {name}: detected after {detection_s:.2f} s, recovered after {recovery_s:.2f} s "
                f"(maximum of {round_count})"
            )


def measure_capture_cost(duration_s: float) -> None:
    settings = CameraSettings(source=FULL_HD_PIPELINE, equal_frames_are_frozen=False)
    with open_job_queue(settings, PLC_TRIGGER) as job_queue:
        initial_count, before = job_queue.get_state().frame_count, resource.getrusage(resource.RUSAGE_SELF)
        time.sleep(duration_s)
        frame_count, after = job_queue.get_state().frame_count - initial_count, resource.getrusage(resource.RUSAGE_SELF)
    cpu_ms = (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime) * 1000
    print(
        f"1920 x 1080 from the capture process: {frame_count / duration_s:.1f} fps, "
        f"{cpu_ms / frame_count:.1f} ms of CPU time per frame"
    )


def measure_arrival_cost() -> None:
    strategy, times_ms = ArrivalTriggerStrategy(TriggerSettings(mode="arrival"), "belt"), []
    for offset in np.linspace(-1, 1, 60):
        image = np.asarray(cv2.resize(make_part(0, offset=offset).image, (1920, 1080)), np.uint8)
        started_at = time.perf_counter()
        strategy.on_frame(Frame(image, "belt", 0, 1 / 30))
        times_ms.append((time.perf_counter() - started_at) * 1000)
    print(f"Arrival trigger on 1920 x 1080: {statistics.median(times_ms):.1f} ms per frame")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    round_count = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as directory, RtspCamera(Path(directory), make_part(0).image) as rtsp_camera:
        measure_fault_detection(rtsp_camera, round_count)
    measure_capture_cost(duration_s=round_count)
    measure_arrival_cost()
