"""The `trigger` section of station.yaml."""

from typing import Literal

from pydantic import Field

from ..core.strict_model import StrictModel

TriggerMode = Literal["free", "mqtt", "modbus", "hardware", "arrival"]


class TriggerSettings(StrictModel):
    mode: TriggerMode = Field(
        default="free",
        description="free: continuous. mqtt, modbus: the PLC sends an id. hardware: the camera's input. "
        "arrival: a part comes into view.",
    )
    delay_ms: float = Field(
        default=0, ge=0, le=60_000, description="The delay from a PLC or hardware trigger to the capture."
    )
    deadline_ms: float = Field(
        default=2000, gt=0, le=600_000, description="A verdict later than this after trigger and delay is an error."
    )
    frame_tolerance_ms: float = Field(
        default=250,
        ge=100,
        le=600_000,
        description="mqtt, modbus: a frame captured later than this after trigger and delay, stalls included, is an "
        "error. Three frame periods apply if that is longer.",
    )
    queue: int = Field(
        default=32, ge=1, le=1000, description="The maximum number of pending triggers. Any further one is an error."
    )
    repeat_window: int = Field(
        default=16,
        ge=1,
        le=10_000,
        description="An id among this many recent ones is a duplicate. Keep it below the value at which ids wrap.",
    )
    input: str = Field(default="Line1", description="hardware: the camera's TriggerSource.")
    contrast: float = Field(
        default=25,
        ge=0.05,
        le=200,
        description="arrival: the minimum difference between part and background, in 1/255 of the full pixel range.",
    )
    smallest_part: float = Field(
        default=0.005, ge=0.0005, le=0.9, description="arrival: the minimum part area, as a fraction of the frame."
    )
    settle_ms: float = Field(
        default=300, ge=0, le=60_000, description="arrival: how long a part that was put down must be stationary."
    )

    @property
    def is_plc_triggered(self) -> bool:
        return self.mode in ("mqtt", "modbus")
