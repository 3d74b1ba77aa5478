"""Selects the results whose image the history stores."""

import math
import time

from ...core.reason_codes import ReasonCode
from ...core.record import Record

MIN_REVIEW_SCORE = 0.75
"""The normalized score from which an `ok` part is stored for review."""
FREE_RUNNING_INTERVAL_S = 1.0
"""A free-running camera shows each part in many frames, so at most one per interval is stored for review."""


class ImageSampler:
    """Selects every reject, the parts to review, and one in `sample_every` of the rest. Not thread-safe."""

    def __init__(self, sample_every: int) -> None:
        self._sample_every = sample_every
        self._sample_counter = 0
        self._last_selected_at = -math.inf
        self._last_reason_code: ReasonCode | None = None

    def should_store_image(self, record: Record) -> bool:
        result, now = record.result, time.monotonic()
        is_new_cause, self._last_reason_code = result.reason_code != self._last_reason_code, result.reason_code
        if result.verdict == "ok":
            needs_review = record.mode == "shadow" or (record.normalized_score or 0) >= MIN_REVIEW_SCORE
            is_selected = needs_review and (record.triggered or now - self._last_selected_at >= FREE_RUNNING_INTERVAL_S)
        else:
            is_selected = result.verdict == "nok" or record.triggered or is_new_cause
        if is_selected:
            self._last_selected_at = now
            return True
        self._sample_counter += 1
        return (self._sample_counter - 1) % self._sample_every == 0
