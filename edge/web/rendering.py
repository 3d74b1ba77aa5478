"""JPEG encoding of frames for the page. Every image that the page shows passes through `render_jpeg`."""

import base64
from dataclasses import replace
from typing import Annotated

import cv2
from fastapi import Query, Response

from ..core.record import Record
from ..core.result import Result
from ..core.types import Box, Image, Size
from ..inspection.inspector import Inspector
from ..inspection.overlay import draw_overlay
from ..utils.intensity import IntensityMapping, convert_for_display

DEFAULT_MAX_SIDE_PX = 1280
STREAM_MAX_SIDE_PX = 960
"""For the live view and the camera preview, which are sent several times a second."""
JPEG_QUALITY = 85

MaxSideQuery = Annotated[int, Query(ge=16, le=4096, description="The maximum of the longer side, in pixels.")]


class JpegResponse(Response):
    media_type = "image/jpeg"


def render_jpeg(
    image: Image, mapping: IntensityMapping | None, max_side_px: int, overlay_result: Result | None = None
) -> bytes:
    """Encode a uint8 or uint16 frame of shape (height, width) or (height, width, 3), scaled down to `max_side_px`.

    `mapping` converts uint16 to 8 bits, and None fits one to this frame. The anomaly map and box of `overlay_result`
    are drawn after scaling, so that a large frame costs little more than a small one.
    """
    scale = min(1.0, max_side_px / max(Size.of(image)))
    image = convert_for_display(downscale_image(image, scale), mapping)
    if overlay_result:
        box = overlay_result.box and Box(*(round(value * scale) for value in overlay_result.box))
        image = draw_overlay(image, replace(overlay_result, box=box))
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()


def downscale_image(image: Image, scale: float) -> Image:
    """Resize by `scale` if it is below 1. For speed, pixels are first skipped down to about twice the target size."""
    if scale >= 1:
        return image
    stride = max(1, int(0.5 / scale))
    target_size = [max(1, round(side * scale)) for side in Size.of(image)]
    return cv2.resize(image[::stride, ::stride], target_size, interpolation=cv2.INTER_AREA)  # pyright: ignore[reportReturnType]


def get_display_mapping(record: Record, live_inspector: Inspector) -> IntensityMapping | None:
    """Return the live recipe's mapping for its own results, so that a frame that was too dark also looks dark."""
    return live_inspector.intensity_mapping if record.recipe_number == live_inspector.recipe.number else None


def encode_data_url(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
