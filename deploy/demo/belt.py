"""A simulated camera over an indexing belt. Each part moves in and stays in view until the next one arrives."""

import threading
import time

import numpy as np

from ...edge.cameras.interface import CameraControls, Frame
from ...edge.core.types import Image
from .parts import SIZE, render_empty_belt

FRAME_PERIOD_S = 1 / 25


class Belt:
    """A live frame source."""

    name, live, ended = "demo belt", True, False

    def __init__(self) -> None:
        self._image = render_empty_belt(0)
        self._closed = threading.Event()

    def present_part(self, part: Image, travel_s: float = 0.0) -> None:
        """Move the image `part` into view over `travel_s` seconds. Blocks until it has stopped."""
        strip = np.hstack([part, self._image])
        for phase in np.linspace(0, np.pi, round(travel_s / FRAME_PERIOD_S), endpoint=False):
            left = round(SIZE.width * (1 + np.cos(phase)) / 2)
            self._image = np.ascontiguousarray(strip[:, left : left + SIZE.width])
            time.sleep(FRAME_PERIOD_S)
        self._image = part

    def read(self, timeout_s: float) -> Frame | None:
        if self._closed.wait(FRAME_PERIOD_S):
            return None
        exposed_at = time.monotonic()
        return Frame(self._image, self.name, exposed_at, FRAME_PERIOD_S)

    def set_controls(self, controls: CameraControls) -> None:
        """Do nothing: the simulation has no exposure, gain or focus."""

    def close(self) -> None:
        self._closed.set()
