"""The `alerts` and `history` sections of station.yaml."""

from pydantic import Field

from ..core.strict_model import StrictModel


class AlertSettings(StrictModel):
    reject_run: int = Field(default=5, ge=2, description="Alert on this many rejects in a row.")
    reject_rate: float = Field(default=0.2, gt=0, le=1, description="Alert when this share of the window is rejected.")
    window: int = Field(default=100, ge=5, le=10_000, description="The number of parts that rates and drift look at.")
    drift: float = Field(
        default=0.5, gt=0, le=1, description="Alert when good parts' scores have moved this far toward the threshold."
    )
    clear_after_s: float = Field(default=5, ge=0, description="An alert clears once its cause has been gone this long.")


class HistorySettings(StrictModel):
    budget_mb: int = Field(
        default=4000, ge=1, description="Disk for past results and their images. The oldest go first."
    )
    sample_every: int = Field(
        default=50, ge=1, description="Keep the image of each reject, and of one in this many others."
    )
