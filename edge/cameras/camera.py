"""The station's side of a live camera: it supervises the capture process and replaces it if it hangs or dies."""

import logging
import socket
import threading
import time
from contextlib import suppress
from dataclasses import replace

from ..core.errors import UserError
from ..core.failure import Failure
from ..core.reason_codes import ReasonCode
from ..utils.process import start_process
from .address import find_stable_device_path, redact_source
from .capture import (
    EXIT_TIMEOUT_S,
    RECONNECT_INTERVAL_S,
    CaptureReport,
    create_outdated_controls_failure,
    run_capture_process,
)
from .channel import Channel
from .drivers.interface import DriverConfig
from .interface import BadFrame, CameraControls, CaptureEvent, Frame, Outage

_CONNECT_TIMEOUT_S = 15.0
"""Decoding starts at a key frame, and some cameras send one only every few seconds."""
_MIN_RECEIVE_TIMEOUT_S = 0.2
"""If the timeout expired because the station itself stalled, the camera still gets this long to deliver a frame."""

log = logging.getLogger(__name__)


class Camera:
    """A live `FrameSource`."""

    live = True
    ended = False

    def __init__(self, config: DriverConfig) -> None:
        """Wait for the first frame or outage. Raise `UserError` for an outage that reconnecting will not end."""
        settings = config.settings
        self.name = redact_source(settings.source)
        if config.kind == "device":
            settings = settings.model_copy(update={"source": str(find_stable_device_path(settings.source))})
        self._config = replace(config, settings=settings, controls=CameraControls())
        self._lock = threading.Lock()
        self._closed_event = threading.Event()
        self._process: _CaptureProcess | None = None
        self._timeout_at = 0.0
        self.set_controls(config.controls)
        self._start_process()
        try:
            self._first_event = self._wait_for_first_event()
        except BaseException:
            self.close()
            raise

    def read(self, timeout_s: float) -> CaptureEvent | None:
        if self._first_event:
            event, self._first_event = self._first_event, None
            return event
        if self._process is None:
            if self._closed_event.wait(RECONNECT_INTERVAL_S):
                return None
            self._start_process()
        report = self._receive_report()
        if isinstance(report.event, Frame) and report.controls != self._config.controls:
            return BadFrame(self.name, create_outdated_controls_failure(self.name), report.event.counter)
        return report.event

    def set_controls(self, controls: CameraControls) -> None:
        kind = self._config.kind
        if kind in ("stream", "pipeline"):
            if replace(controls, frame_size=None) != CameraControls():
                log.warning("Exposure, gain and focus cannot be sent to %s. Set them in the camera itself.", self.name)
            return
        with self._lock:
            # A recipe without exemplars keeps the current size.
            frame_size = (controls.frame_size or self._config.controls.frame_size) if kind == "device" else None
            controls = replace(controls, frame_size=frame_size)
            if controls != self._config.controls:
                self._config = replace(self._config, controls=controls)
                if self._process:
                    self._process.send(controls)

    def close(self) -> None:
        self._closed_event.set()
        self._stop_process(grace_period_s=2 * EXIT_TIMEOUT_S)

    def _wait_for_first_event(self) -> CaptureEvent | None:
        while isinstance((report := self._receive_report()).event, BadFrame) and not self._config.trigger:
            pass
        if report.is_fatal and isinstance(report.event, Outage):
            raise UserError(report.event.failure.message, reason_code=report.event.failure.reason_code)
        return report.event

    def _start_process(self) -> None:
        with self._lock:
            if not self._closed_event.is_set():
                self._process = _CaptureProcess(self._config)
        self._timeout_at = time.monotonic() + _CONNECT_TIMEOUT_S

    def _receive_report(self) -> CaptureReport:
        process, timeout_ms = self._process, self._config.settings.timeout_ms
        try:
            if process is None:
                raise EOFError
            report = process.channel.receive(max(self._timeout_at - time.monotonic(), _MIN_RECEIVE_TIMEOUT_S))
        except TimeoutError:
            message = (
                f"Camera {self.name} is frozen: it sent no frame within camera.timeout_ms={timeout_ms:g}. "
                "Check its power and cable."
            )
            return self._abort_capture(Failure(ReasonCode.CAMERA_FROZEN, message))
        except EOFError:
            message = f"The driver of camera {self.name} crashed. Check the camera and its settings."
            return self._abort_capture(Failure(ReasonCode.CAMERA_DRIVER_FAILED, message))
        now = time.monotonic()
        if isinstance(report.event, Outage):
            self._timeout_at = now + _CONNECT_TIMEOUT_S
        elif isinstance(report.event, BadFrame) and not self._config.trigger:
            if now > self._timeout_at:
                return self._abort_capture(report.event.failure)
        else:
            self._timeout_at = now + timeout_ms / 1000
        return report

    def _abort_capture(self, failure: Failure) -> CaptureReport:
        self._stop_process(grace_period_s=0)
        return CaptureReport(Outage(self.name, failure), self._config.controls)

    def _stop_process(self, grace_period_s: float) -> None:
        with self._lock:
            process, self._process = self._process, None
        if process:
            process.stop(grace_period_s)


class _CaptureProcess:
    def __init__(self, config: DriverConfig) -> None:
        station_socket, child_socket = socket.socketpair()
        self.channel = Channel(station_socket)
        with child_socket:
            self._process = start_process(run_capture_process, child_socket, name="capture")
        self.send(config)

    def send(self, message: DriverConfig | CameraControls) -> None:
        with suppress(OSError):  # the next `receive` reports that the process has ended
            self.channel.send(message)

    def stop(self, grace_period_s: float) -> None:
        """Kill the process unless it exits within `grace_period_s`, in which it can restore the camera's settings."""
        self.channel.close()
        self._process.join(grace_period_s)
        self._process.kill()
        self._process.join(0.2)  # a process that is blocked in a USB kernel driver ends later
