"""The `camera` section of station.yaml."""

from pydantic import ConfigDict, Field

from ..core.strict_model import StrictModel


class CameraSettings(StrictModel):
    # YAML parses `source: 0` as a number. The source may contain a password, so errors must not echo it.
    model_config = ConfigDict(coerce_numbers_to_str=True, hide_input_in_errors=True)

    source: str = Field(
        default="0",
        min_length=1,
        repr=False,
        description="A camera index, device path, URL, csi:0, genicam:ID, GStreamer pipeline, video file or directory.",
    )
    width: int | None = Field(
        default=None,
        ge=16,
        le=16384,
        description="The frame width in pixels. USB default: that of the good exemplars, else the camera's largest.",
    )
    height: int | None = Field(default=None, ge=16, le=16384, description="The frame height in pixels.")
    fps: float | None = Field(
        default=None, ge=1, le=1000, description="The camera's frame rate, or the playback rate of a recording."
    )
    loop: bool = Field(default=False, description="Restart a video file or directory at its end.")
    latency_ms: float | None = Field(
        default=None,
        ge=0,
        le=10_000,
        description="The maximum time from exposure to arrival. Default: two frame periods, plus 500 ms for a stream.",
    )
    timeout_ms: float = Field(
        default=1500, ge=100, le=60_000, description="A camera that sends no new frame for this long is frozen."
    )
    equal_frames_are_frozen: bool | None = Field(
        default=None,
        description="Treat identical consecutive frames as a freeze. Default: yes, except in an inter-frame codec.",
    )
