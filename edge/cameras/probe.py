"""Captures a single frame to check that a camera works."""

from contextlib import closing

from ..config.camera import CameraSettings
from ..core.errors import UserError
from ..core.recipe import Recipe
from .factory import open_source
from .interface import CameraControls, Frame


def probe_camera(settings: CameraSettings, recipe: Recipe | None = None) -> Frame:
    """Return the first usable frame with the camera controls of `recipe`, or raise `UserError` with the cause."""
    with closing(open_source(settings, controls=CameraControls.from_recipe(recipe))) as source:
        event = source.read(timeout_s=1)
    if isinstance(event, Frame):
        return event
    if event is None:
        raise UserError(f"{source.name} contains no frame. Choose another --camera.")
    raise UserError(event.failure.message, reason_code=event.failure.reason_code)
