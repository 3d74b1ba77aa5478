"""The code that runs in the capture process. Camera libraries can hang or crash, and only a process can be killed.

The station sends one `DriverConfig` and then any number of `CameraControls`. The process sends `CaptureReport`s.
"""

import math
import os
import socket
import threading
import time
from contextlib import closing
from dataclasses import dataclass, replace

import cv2

from ..core.errors import UserError
from ..core.failure import Failure
from ..core.reason_codes import ReasonCode
from .address import redact_source
from .channel import Channel
from .drivers.interface import CameraDisconnectedError, CameraDriver, DriverConfig
from .drivers.registry import open_driver
from .interface import BadFrame, CameraControls, CaptureEvent, Frame, Outage
from .validator import FrameValidator

RECONNECT_INTERVAL_S = 0.5
EXIT_TIMEOUT_S = 0.5


@dataclass(frozen=True)
class CaptureReport:
    event: CaptureEvent | None
    """None means that the camera is connected and waits for a hardware trigger."""
    controls: CameraControls
    """The controls that were in effect."""
    is_fatal: bool = False
    """The event is an outage that reconnecting will not end, such as a rejected setting."""


def create_outdated_controls_failure(camera_name: str) -> Failure:
    return Failure(
        ReasonCode.FRAME_CONTROLS_OUTDATED,
        f"Camera {camera_name} has not yet applied the recipe's camera settings. Pause the line after a recipe switch.",
    )


def run_capture_process(station_socket: socket.socket) -> None:
    """The entry point of the capture process. It exits when the station closes the socket or dies."""
    # FFmpeg and GStreamer print the address, password included, to stdout and stderr.
    null_descriptor = os.open(os.devnull, os.O_WRONLY)
    for descriptor in (1, 2):
        os.dup2(null_descriptor, descriptor)
    cv2.setNumThreads(1)
    channel = Channel(station_socket)
    loop = _CaptureLoop(channel.receive(), channel)

    def receive_controls() -> None:
        try:
            while True:
                loop.requested_controls = channel.receive()
        finally:
            loop.stop_event.set()
            time.sleep(EXIT_TIMEOUT_S)  # lets a driver that is not hung restore the camera's settings
            os._exit(0)

    threading.Thread(target=receive_controls, daemon=True).start()
    loop.run()


class _CaptureLoop:
    def __init__(self, config: DriverConfig, channel: Channel) -> None:
        self.requested_controls = self._active_controls = config.controls
        self.stop_event = threading.Event()
        self._config, self._channel = config, channel
        self._name = redact_source(config.settings.source)

    def run(self) -> None:
        while not self.stop_event.is_set():
            self._active_controls = self.requested_controls
            try:
                with closing(open_driver(replace(self._config, controls=self._active_controls))) as driver:
                    try:
                        self._forward_frames(driver)
                    except CameraDisconnectedError as error:  # reported before `close`, which can block for seconds
                        self._report_disconnection(error)
            except CameraDisconnectedError as error:
                self._report_disconnection(error)
            except UserError as error:
                is_specific = error.reason_code != ReasonCode.UNSPECIFIED
                failure = Failure(error.reason_code if is_specific else ReasonCode.CAMERA_MISCONFIGURED, str(error))
                self._send_report(Outage(self._name, failure), is_fatal=True)
            self.stop_event.wait(RECONNECT_INTERVAL_S)

    def _forward_frames(self, driver: CameraDriver) -> None:
        """Send frames until the process stops or the driver must be reopened."""
        validator = FrameValidator(self._config)
        driver.set_controls(self._active_controls)
        controls_changed_at = -math.inf
        while not self.stop_event.is_set():
            if (controls := self.requested_controls) != self._active_controls:
                if driver.requires_reopen(controls):
                    self._send_report(Outage(self._name, create_outdated_controls_failure(self._name)))
                    return
                self._active_controls = controls
                driver.set_controls(controls)
                controls_changed_at = time.monotonic()
            if raw := driver.grab_frame():
                event = validator.validate_frame(raw, time.monotonic())
                if isinstance(event, Frame) and event.captured_at < controls_changed_at:
                    event = BadFrame(self._name, create_outdated_controls_failure(self._name), raw.counter)
                self._send_report(event)
            elif self._config.trigger:
                self._send_report(None)

    def _report_disconnection(self, error: CameraDisconnectedError) -> None:
        self._send_report(Outage(self._name, Failure(ReasonCode.CAMERA_DISCONNECTED, f"Camera {self._name} {error}.")))

    def _send_report(self, event: CaptureEvent | None, is_fatal: bool = False) -> None:
        self._channel.send(CaptureReport(event, self._active_controls, is_fatal))
