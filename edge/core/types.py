"""Value types and labels that all stages share."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.uint8 | np.uint16]
"""(height, width) gray or (height, width, 3) BGR. Frames are uint8 or uint16, and tiles are always uint8."""

MAX_PIXELS = 80_000_000
"""The limit on an image's width times its height."""

Float32Array = NDArray[Any]
"""A float32 array. The dtype is `Any` because NumPy's type stubs lose the precision in arithmetic."""

Verdict = Literal["ok", "nok", "error"]

GOOD = "good"
"""The label of good parts."""
UNKNOWN = "unknown"
"""The fault name of a rejected part that matches no taught fault."""


class Box(NamedTuple):
    """A rectangle in pixels, from the top left corner of the image in display orientation."""

    x: int
    y: int
    w: int
    h: int


class Size(NamedTuple):
    """An image size in pixels, or a grid size in patches."""

    width: int
    height: int

    @classmethod
    def of(cls, image: NDArray[Any]) -> "Size":
        """Return the size of a (height, width, ...) array."""
        return cls(image.shape[1], image.shape[0])

    def __str__(self) -> str:
        return f"{self.width} x {self.height}"
