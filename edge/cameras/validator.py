"""Decides whether a frame from a driver is complete, new and recent, and assigns its capture time."""

import numpy as np

from ..core.failure import Failure
from ..core.reason_codes import ReasonCode
from ..core.types import Image
from .address import redact_source
from .clock import FrameClock
from .drivers.interface import DriverConfig, RawFrame
from .interface import BadFrame, Frame

_STREAM_LATENCY_S = 0.5
"""The default allowance for a network camera's encoder. B-frames delay each frame by about 0.4 s, undetectably."""
_MAX_BUFFER_DELAY_S = 0.5


class FrameValidator:
    """Holds the state of one connection to a camera."""

    def __init__(self, config: DriverConfig) -> None:
        self._settings = config.settings
        self._is_hardware_triggered = config.trigger is not None
        self._name = redact_source(config.settings.source)
        self._clock = FrameClock()
        self._previous_image: Image | None = None

    def validate_frame(self, raw: RawFrame, now: float) -> Frame | BadFrame:
        """`now` is the time at which the driver returned `raw`, on `time.monotonic()`."""
        if raw.image is None:
            # Damaged frames count toward the frame period, which would otherwise grow and widen the frame tolerance.
            if raw.timestamp_s is not None or not self._clock.has_timestamps:
                self._clock.estimate_capture_time(raw.timestamp_s, now)
            return self._reject(
                raw, ReasonCode.FRAME_DAMAGED, "sent a damaged frame. Check its cable and the USB or network load"
            )
        available_at = self._clock.estimate_capture_time(raw.timestamp_s, now)
        is_repeated = self._is_repeated(raw.image, raw.is_inter_frame_coded)
        self._previous_image = raw.image
        if available_at is None or is_repeated:
            return self._reject(raw, ReasonCode.CAMERA_FROZEN, "is frozen: it repeats one frame. Power-cycle it")
        period_s = 0.0 if self._is_hardware_triggered else self._clock.period_s
        max_delay_s = max(_MAX_BUFFER_DELAY_S, 3 * period_s)
        if self._is_hardware_triggered:
            # The frames arrive at irregular intervals, and each belongs to its pulse however late it is.
            available_at = now if raw.timestamp_s is None else available_at
        elif not self._clock.is_synchronized:
            return self._reject(
                raw, ReasonCode.FRAME_DELAYED, "sends frames at irregular intervals. Lower its resolution or frame rate"
            )
        elif now - available_at > max_delay_s:
            predicate = (
                f"sends frames {(now - available_at) * 1000:.0f} ms late (limit {max_delay_s * 1000:.0f} ms). "
                "Lower its resolution or frame rate"
            )
            return self._reject(raw, ReasonCode.FRAME_DELAYED, predicate)
        captured_at = available_at - self._get_latency_s(period_s)
        return Frame(raw.image, self._name, captured_at, period_s, raw.counter, raw.bit_depth)

    def _is_repeated(self, image: Image, is_inter_frame_coded: bool) -> bool:
        """Sensor noise makes consecutive frames differ, unless they are uniformly clipped to black or white.

        Only an inter-frame codec such as H.264 reproduces a static scene exactly.
        """
        is_enabled = self._settings.equal_frames_are_frozen
        if is_enabled is None:
            is_enabled = not is_inter_frame_coded
        if not is_enabled or (previous := self._previous_image) is None:
            return False
        # Every 16th row is compared first, which is enough to tell most frames apart.
        return np.array_equal(image[::16], previous[::16]) and np.array_equal(image, previous) and bool(np.ptp(image))

    def _get_latency_s(self, period_s: float) -> float:
        if self._settings.latency_ms is not None:
            return self._settings.latency_ms / 1000
        is_network_stream = "://" in self._settings.source
        # One period for the exposure and one for the readout.
        return 2 * period_s + (_STREAM_LATENCY_S if is_network_stream else 0)

    def _reject(self, raw: RawFrame, reason_code: ReasonCode, predicate: str) -> BadFrame:
        return BadFrame(self._name, Failure(reason_code, f"Camera {self._name} {predicate}."), raw.counter)
