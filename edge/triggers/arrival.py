"""Arrival mode: one job for each part that comes into view, and none for an empty belt.

A moving part is inspected in the frame where it is nearest the center. A part that is put down is inspected once it is
stationary and no blob touches the frame border. Positions and distances are fractions of the frame's width and height.
"""

from dataclasses import dataclass, field

import numpy as np

from ..cameras.interface import Frame, Outage
from ..config.trigger import TriggerSettings
from ..core.failure import Failure
from ..core.reason_codes import ReasonCode
from ..core.types import Float32Array
from .background_subtractor import BackgroundSubtractor, Blob
from .interface import Job
from .strategy import TriggerStrategy

_MAX_MATCH_DISTANCE = 0.45
"""The maximum distance between a track's predicted position and the blob that continues it."""
_MIN_TRAVEL = 0.15
"""The minimum continuous travel of a part that is carried by the belt."""
_TRACK_TIMEOUT_S = 0.2
_MAX_FRAME_GAP_S = 0.5
_BACKGROUND_TIMEOUT_S = 5.0
"""A stationary border blob, or a change of illumination, becomes background after this time."""
_PART_NOT_FULLY_VISIBLE = Failure(
    ReasonCode.PART_NOT_FULLY_VISIBLE,
    "An object crossed the frame but was never fully visible. Aim the camera, or increase the gap between parts.",
)
_ILLUMINATION_CHANGED = Failure(
    ReasonCode.ILLUMINATION_CHANGED,
    "The illumination changed or the camera is covered, so arriving parts cannot be detected. Check both.",
)


def _create_zero_vector() -> Float32Array:
    return np.zeros(2, np.float32)


@dataclass
class _Track:
    """One blob followed across frames. All vectors are (x, y)."""

    blob: Blob
    velocity: Float32Array
    """The displacement per frame. Until `has_measured_velocity`, it is the last known belt velocity."""
    has_measured_velocity: bool = False
    continuous_travel: Float32Array = field(default_factory=_create_zero_vector)
    """The displacement since the blob last jumped or changed its shape."""
    total_travel: Float32Array = field(default_factory=_create_zero_vector)
    unmatched_s: float = 0.0
    area_at_job: float | None = None
    """The blob's area when its job was queued. None before that."""

    def update_blob(self, blob: Blob) -> None:
        previous, self.blob, self.unmatched_s = self.blob, blob, 0.0
        previous_speed, self.velocity = np.linalg.norm(self.velocity), _compute_displacement(previous, blob)
        has_jumped = self.has_measured_velocity and np.linalg.norm(self.velocity) > 3 * previous_speed + 0.03
        self.has_measured_velocity = True
        if not has_jumped:
            self.continuous_travel = self.continuous_travel + self.velocity
            self.total_travel = self.total_travel + self.velocity
        # A part on a belt grows only while it enters and shrinks only while it leaves, unlike a hand or a shadow.
        area_ratio = blob.area / previous.area
        has_shrunk = blob.is_fully_visible and area_ratio < (0.7 if previous.is_fully_visible else 0.9)
        has_grown = previous.is_fully_visible and area_ratio > 1.4
        # A hand that grips an inspected part may exchange it for another one.
        is_gripped = self.area_at_job and not blob.is_fully_visible and blob.area > 1.5 * self.area_at_job
        if has_jumped or has_shrunk or has_grown or is_gripped:
            self.continuous_travel = _create_zero_vector()
        if is_gripped:
            self.area_at_job = None


def _compute_displacement(previous: Blob, current: Blob) -> Float32Array:
    """Return the (x, y) shift common to opposite sides of the box, which excludes shadows and changes of shape.

    A side on the frame border cannot move, so it takes the shift of the opposite side.
    """
    shifts = current.box - previous.box
    is_on_border = np.isin(previous.box, (0, 1)) | np.isin(current.box, (0, 1))
    top_left_shift, bottom_right_shift = np.where(is_on_border, shifts[::-1], shifts)
    return np.median([top_left_shift, bottom_right_shift, np.zeros(2)], axis=0).astype(np.float32)


class ArrivalTriggerStrategy(TriggerStrategy):
    def __init__(self, settings: TriggerSettings, source: str, live: bool = True) -> None:
        super().__init__(settings, source, live)
        self._subtractor: BackgroundSubtractor | None = None
        self._tracks: list[_Track] = []
        self._belt_velocity = _create_zero_vector()
        self._previous_frame: Frame | None = None
        self._stationary_s = self._unobstructed_s = 0.0
        self._trigger_id = 0

    def on_frame(self, frame: Frame) -> None:
        if self._subtractor is None:
            self._subtractor = BackgroundSubtractor(frame, self.settings.contrast, self.settings.smallest_part)
        self._check_frame_gap(frame)
        segmentation = self._subtractor.segment_frame(frame)
        self._stationary_s = 0.0 if segmentation.has_motion else self._stationary_s + frame.period_s
        self._unobstructed_s = self._unobstructed_s + frame.period_s if segmentation.is_unobstructed else 0.0
        if segmentation.illumination_changed and not self.failure:
            self._add_job(Job(frame.source, frame.captured_at, failure=_ILLUMINATION_CHANGED))
        self.failure = _ILLUMINATION_CHANGED if segmentation.illumination_changed else None
        self._queue_moving_parts(self._update_tracks(segmentation.blobs, frame.period_s), frame)
        if min(self._stationary_s, self._unobstructed_s) > self.settings.settle_ms / 1000:
            self._queue_stationary_parts(frame)
            self._subtractor.mark_foreground_seen()
        if self._stationary_s > _BACKGROUND_TIMEOUT_S and segmentation.illumination_changed:
            self._subtractor.reset_background()
        elif self._stationary_s > _BACKGROUND_TIMEOUT_S and not segmentation.is_unobstructed:
            self._subtractor.absorb_border_blobs()
        self._previous_frame = frame

    def on_outage(self, outage: Outage, now: float) -> None:
        super().on_outage(outage, now)
        self._tracks.clear()
        self._stationary_s, self._previous_frame = 0.0, None

    def _check_frame_gap(self, frame: Frame) -> None:
        """Treat a long interval between two live frames as an outage that has already ended."""
        if not self._live or not self._previous_frame:
            return
        gap_s = frame.captured_at - self._previous_frame.captured_at
        max_gap_s = max(_MAX_FRAME_GAP_S, 5 * frame.period_s)
        if gap_s > max_gap_s:
            message = (
                f"The camera sent no usable frame for {gap_s * 1000:.0f} ms (limit {max_gap_s * 1000:.0f} ms), so a "
                "part may have passed uninspected. Check its cable and the network load."
            )
            self.on_outage(Outage(frame.source, Failure(ReasonCode.FRAME_MISSING, message)), frame.captured_at)
            self.on_recovery()

    def _update_tracks(self, blobs: tuple[Blob, ...], period_s: float) -> list[tuple[_Track, Blob]]:
        """Match blobs to tracks greedily by distance. Return each matched track with its previous blob."""
        candidates = sorted(
            (float(np.linalg.norm(blob.center - track.blob.center - track.velocity)), track_index, blob_index)
            for track_index, track in enumerate(self._tracks)
            for blob_index, blob in enumerate(blobs)
        )
        matches: dict[int, int] = {}
        for distance, track_index, blob_index in candidates:
            if distance < _MAX_MATCH_DISTANCE and track_index not in matches and blob_index not in matches.values():
                matches[track_index] = blob_index
        matched_tracks = []
        for track_index, track in enumerate(self._tracks):
            if track_index in matches:
                matched_tracks.append((track, track.blob))
                track.update_blob(blobs[matches[track_index]])
            else:
                track.unmatched_s += period_s
        self._tracks = [
            track
            for track in self._tracks
            if track.unmatched_s == 0 or (track.blob.is_fully_visible and track.unmatched_s <= _TRACK_TIMEOUT_S)
        ]
        new_blobs = (blob for blob_index, blob in enumerate(blobs) if blob_index not in matches.values())
        self._tracks += [_Track(blob, self._belt_velocity) for blob in new_blobs]
        return matched_tracks

    def _queue_moving_parts(self, matched_tracks: list[tuple[_Track, Blob]], frame: Frame) -> None:
        """Queue a job when a track crosses the center, with this frame or the previous one, whichever is nearer."""
        selected_frame = None
        for track, previous in matched_tracks:
            if track.area_at_job:
                continue
            current = track.blob
            axis = int(np.abs(track.total_travel).argmax())
            direction = np.sign(track.total_travel[axis])
            # Signed distances from the center, positive in the direction of travel.
            offset, previous_offset = ((blob.center[axis] - 0.5) * direction for blob in (current, previous))
            is_carried = track.continuous_travel[axis] * direction >= _MIN_TRAVEL
            crosses_center = offset >= 0 and previous_offset < 0.1
            if is_carried and crosses_center and (current.is_fully_visible or previous.is_fully_visible):
                use_previous = previous.is_fully_visible and (-previous_offset < offset or not current.is_fully_visible)
                selected_frame = self._previous_frame if use_previous else frame
                self._belt_velocity = track.velocity
            elif offset > 0.25 and abs(track.total_travel[axis]) > 0.7:
                self._trigger_id += 1
                self._add_job(
                    Job(frame.source, frame.captured_at, failure=_PART_NOT_FULLY_VISIBLE, trigger=self._trigger_id)
                )
            else:
                continue
            track.area_at_job = max(current.area, previous.area)
        if selected_frame:
            self._queue_part(selected_frame)

    def _queue_stationary_parts(self, frame: Frame) -> None:
        self._belt_velocity = _create_zero_vector()
        # An inspected part that the belt has moved further also has `is_new` set, and must not get a second job.
        arrived_tracks = [
            track
            for track in self._tracks
            if track.blob.is_new
            and not track.unmatched_s
            and not (track.area_at_job and np.abs(track.continuous_travel).max() > 0.03)
        ]
        for track in arrived_tracks:
            track.area_at_job, track.continuous_travel = track.blob.area, _create_zero_vector()
        if arrived_tracks:
            self._queue_part(frame)

    def _queue_part(self, frame: Frame) -> None:
        self._trigger_id += 1
        self._add_frame_job(frame, self._trigger_id)
