"""`JobQueue` connects a frame source to a trigger strategy. The inspection loop takes its jobs from it."""

import logging
import math
import threading
import time

from ..cameras.drivers.interface import HardwareTrigger
from ..cameras.factory import open_source
from ..cameras.interface import BadFrame, CameraControls, CaptureEvent, Frame, FrameSource, Outage
from ..config.camera import CameraSettings
from ..config.trigger import TriggerSettings
from ..core.failure import Failure
from ..core.reason_codes import ReasonCode
from ..core.recipe import Recipe
from ..core.types import Size
from .arrival import ArrivalTriggerStrategy
from .free_running import FreeRunningStrategy
from .hardware import HardwareTriggerStrategy
from .interface import Job, JobQueueState
from .plc import PlcTriggerStrategy, compute_frame_tolerance_s
from .strategy import TriggerStrategy

_READ_TIMEOUT_S = 0.2
_STATION_STOPPING = Failure(ReasonCode.STATION_STOPPING, "The station is stopping. Send the part through again.")
_RECORDING_ENDED = Failure(
    ReasonCode.RECORDING_ENDED, "The recording has ended. Restart the station, or set camera.loop."
)

log = logging.getLogger(__name__)


def open_job_queue(camera: CameraSettings, trigger: TriggerSettings, recipe: Recipe | None = None) -> "JobQueue":
    """Open the configured source with the camera controls of `recipe`. Raises `UserError` if it is misconfigured."""
    hardware_trigger = HardwareTrigger(trigger.input, trigger.delay_ms) if trigger.mode == "hardware" else None
    return JobQueue(open_source(camera, hardware_trigger, CameraControls.from_recipe(recipe)), trigger, recipe)


class JobQueue:
    """Only one thread may call `get_next_job`. The other methods are thread-safe.

    A live source is read continuously by a background thread. A recording is read on demand by `get_next_job`.
    """

    def __init__(self, source: FrameSource, settings: TriggerSettings, recipe: Recipe | None = None) -> None:
        self.live = source.live
        self._source = source
        self._settings = settings
        self._strategy = _create_strategy(settings, source)
        self._condition = threading.Condition()
        self._is_stopped = False
        self._camera_failure: Failure | None = None
        self._latest_frame: Frame | None = None
        self._frame_count = 0
        self._accepted_size: Size | None = None
        self._exemplar_sizes = _get_good_exemplar_sizes(recipe)
        self._capture_thread = threading.Thread(target=self._read_live_source, name="camera", daemon=True)
        if source.live:
            self._handle_event(source.read(0))  # so that `get_state` is correct as soon as the constructor returns
            self._capture_thread.start()

    def __enter__(self) -> "JobQueue":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_finished(self) -> bool:
        """True once a recording has ended and all its jobs were taken. Never in a PLC mode: triggers need a result."""
        with self._condition:
            return self._source.ended and not self._settings.is_plc_triggered and not self._strategy.job_count

    @property
    def frame_tolerance_s(self) -> float:
        """The maximum time from a PLC trigger to its frame, stalls included. Infinite for a recording."""
        frame = self._latest_frame
        return compute_frame_tolerance_s(self._settings, frame.period_s if frame else 0) if self.live else math.inf

    def get_next_job(self, timeout_s: float) -> Job | None:
        """Return the next job in trigger order, or None after `timeout_s`.

        A recording is read at least once if a frame is needed, even with a timeout of 0.
        """
        timeout_at = time.monotonic() + timeout_s
        has_read_recording = False
        while True:
            with self._condition:
                now = time.monotonic()
                if job := self._strategy.pop_job(now):
                    return job
                is_playing = not (self.live or self._is_stopped or self._source.ended)
                should_read = is_playing and self._strategy.needs_frame(now)
                if self.is_finished or (now >= timeout_at and (has_read_recording or not should_read)):
                    return None
                if not should_read:
                    self._condition.wait(min(timeout_at, self._strategy.get_next_timer_at(now)) - now)
                    continue
            self._read_recording(max(timeout_at - now, 0))
            has_read_recording = True

    def add_trigger(
        self,
        trigger_id: int,
        expected_recipe: int | None = None,
        rejection: Failure | None = None,
        max_delay_s: float = 0.0,
    ) -> bool:
        """Register a PLC trigger. Return False if it produces no job: it is a duplicate, or this is not a PLC mode.

        With `rejection`, the job fails with it. `max_delay_s` is an upper bound on the time that the trigger spent in
        transit, and counts against `frame_tolerance_s`.
        """
        with self._condition:
            self._condition.notify_all()
            return isinstance(self._strategy, PlcTriggerStrategy) and self._strategy.on_trigger(
                trigger_id, time.monotonic(), expected_recipe, rejection, max_delay_s
            )

    def apply_recipe(self, recipe: Recipe) -> None:
        """Set the camera's exposure, gain, focus and default frame size from `recipe`."""
        self._exemplar_sizes = _get_good_exemplar_sizes(recipe)
        self._source.set_controls(CameraControls.from_recipe(recipe))

    def get_latest_frame(self) -> Frame | None:
        """Return the newest frame, triggered or not. None while the camera is disconnected or frozen."""
        return self._latest_frame

    def get_state(self) -> JobQueueState:
        with self._condition:
            return JobQueueState(
                camera=self._source.name,
                failure=self._camera_failure or self._strategy.failure,
                size=Size.of(self._latest_frame.image) if self._latest_frame else None,
                frame_count=self._frame_count,
                skipped_frame_count=self._strategy.skipped_frame_count,
                queued_job_count=self._strategy.job_count,
                duplicate_trigger_count=self._strategy.duplicate_trigger_count,
            )

    def stop(self) -> None:
        """Fail all pending and future triggers. `get_next_job` still returns their jobs."""
        with self._condition:
            self._is_stopped = True
            self._strategy.fail_all_jobs(_STATION_STOPPING)
            self._condition.notify_all()

    def close(self) -> None:
        self.stop()
        self._source.close()
        if self._capture_thread.is_alive():
            self._capture_thread.join()

    def _read_live_source(self) -> None:
        while not self._is_stopped:
            try:
                self._handle_event(self._source.read(_READ_TIMEOUT_S))
            except Exception as error:  # such as MemoryError or a failed process start; the thread must survive it
                log.debug("Reading the camera failed", exc_info=True)
                message = f"Reading the camera failed with {type(error).__name__}. Check the station's free memory."
                self._handle_event(Outage(self._source.name, Failure(ReasonCode.CAMERA_DRIVER_FAILED, message)))
                time.sleep(_READ_TIMEOUT_S)

    def _read_recording(self, timeout_s: float) -> None:
        if event := self._source.read(timeout_s):
            self._handle_event(event)
        if self._source.ended and self._settings.is_plc_triggered:
            self._handle_event(Outage(self._source.name, _RECORDING_ENDED))

    def _handle_event(self, event: CaptureEvent | None) -> None:
        now = time.monotonic()
        is_hardware_triggered = self._settings.mode == "hardware"
        with self._condition:
            if self._is_stopped:
                return
            if isinstance(event, Frame):
                self._handle_frame(event, now)
            elif isinstance(event, Outage):
                self._latest_frame = None
                self._begin_outage(event, now)
            elif isinstance(event, BadFrame) and (not self.live or is_hardware_triggered):
                # Only here does each frame stand for one part. From a continuous camera, the next frame is used.
                self._strategy.on_bad_frame(event, now)
            elif event is None and self._latest_frame is None and is_hardware_triggered:
                self._end_outage()  # the camera is connected again and waits for a pulse
            self._condition.notify_all()

    def _handle_frame(self, frame: Frame, now: float) -> None:
        self._latest_frame = frame
        self._frame_count += 1
        size = Size.of(frame.image)
        if not self.live or self._accepted_size in (None, size) or size in self._exemplar_sizes:
            self._accepted_size = size
            self._end_outage()
            self._strategy.on_frame(frame)
            return
        failure = Failure(
            ReasonCode.CAMERA_RESOLUTION_CHANGED,
            f"The camera's resolution changed from {self._accepted_size} to {size}. Set it back, or restart and teach.",
        )
        if self._settings.mode == "hardware":
            self._camera_failure = failure
            self._strategy.on_bad_frame(BadFrame(frame.source, failure, frame.counter), now)
        else:
            self._begin_outage(Outage(frame.source, failure), now)

    def _begin_outage(self, outage: Outage, now: float) -> None:
        self._camera_failure = outage.failure
        self._strategy.on_outage(outage, now)

    def _end_outage(self) -> None:
        if self._camera_failure:
            self._camera_failure = None
            self._strategy.on_recovery()


def _create_strategy(settings: TriggerSettings, source: FrameSource) -> TriggerStrategy:
    if settings.is_plc_triggered:
        return PlcTriggerStrategy(settings, source.name, source.live)
    if not source.live:  # a recording waits for the station, so no verdict can be late
        settings = settings.model_copy(update={"deadline_ms": math.inf})
    classes = {"free": FreeRunningStrategy, "hardware": HardwareTriggerStrategy, "arrival": ArrivalTriggerStrategy}
    return classes[settings.mode](settings, source.name, source.live)


def _get_good_exemplar_sizes(recipe: Recipe | None) -> frozenset[Size]:
    return frozenset(exemplar.size for exemplar in recipe.exemplars if exemplar.is_good) if recipe else frozenset()
