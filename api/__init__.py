"""Teach and inspect from Python.

station = Station.create("press-3")
station.teach(good_frames, "good")
station.teach(scratched_frame, "scratch", box=(410, 220, 60, 35))
print(station.inspect(frame).verdict)
"""

from ..edge.core.confirmation import AffectedImage, ConfirmationRequiredError
from ..edge.core.errors import UserError
from ..edge.core.recipe import Exemplar, Recipe
from ..edge.core.result import Match, Result
from ..edge.core.types import Box, Verdict
from .station import Picture, Station

__all__ = [
    "AffectedImage",
    "Box",
    "ConfirmationRequiredError",
    "Exemplar",
    "Match",
    "Picture",
    "Recipe",
    "Result",
    "Station",
    "UserError",
    "Verdict",
]
