"""A recipe at one revision: the exemplars and settings from which a gallery is built."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from .strict_model import StrictModel
from .types import GOOD, Box, Size


@dataclass(frozen=True)
class Exemplar:
    """A taught image or a check part."""

    id: str
    """The hash of the pixels, and the stem of the file name in the image store."""
    label: str
    """`GOOD` or the name of a fault."""
    size: Size
    box: Box | None = None
    """The location of the fault, if known."""
    group: str | None = None
    """Images of one physical part share a group."""

    @property
    def is_good(self) -> bool:
        return self.label == GOOD


Profile = Literal["fast", "accurate"]
"""`fast` runs the convolutional encoder alone. `accurate` also runs the transformer."""
ProfileSetting = Literal["auto", "fast", "accurate"]


class ProfileChoice(StrictModel):
    """What the profile `auto` selected for a revision. Only the station sets it."""

    profile: Profile
    reason: str
    is_provisional: bool
    """Whether it was made from so few fault exemplars that a later revision may return to `fast`."""
    accurate_latency_ms: float | None = None
    """The measured time of one inspection with `accurate` on this device, if it was tried."""


class RecipeSettings(StrictModel):
    regions: tuple[Box, ...] = Field(
        default=(), description="Inspect only these rectangles. Default: the part, or the whole image."
    )
    ignore: tuple[Box, ...] = Field(default=(), description="Never inspect these rectangles.")
    locate: bool = Field(
        default=False,
        description="Find the part first, so that the regions follow it. Without regions, a part whose good "
        "exemplars lie at all angles is located anyway.",
    )
    reference: str | None = Field(
        default=None, description="The good exemplar that regions are drawn on. Default: the first."
    )
    smallest_defect_px: int | None = Field(
        default=None,
        ge=2,
        description="The resolution: the smallest defect to find, in pixels. Default: 1% of the image.",
    )
    mirror: Literal["auto", "yes", "no"] = Field(
        default="auto",
        description="Is a mirrored or upside-down part good? auto: only if the good exemplars show it.",
    )
    escape_cost: float = Field(
        default=1.0, ge=0.01, le=100, description="How many false rejects one escape is worth. Moves the threshold."
    )
    threshold: float | None = Field(default=None, description="A fixed threshold. Default: the station chooses.")
    false_reject_budget: float | None = Field(
        default=None, gt=0, le=50, description="The false-reject rate that the threshold aims at, in percent."
    )
    profile: ProfileSetting = Field(
        default="fast",  # for stored recipes without this key. New recipes start with auto.
        description="fast: one small encoder. accurate: also a transformer. auto: the cheapest that is sufficient.",
    )
    profile_choice: ProfileChoice | None = Field(default=None, description="Read-only: what auto selected, and why.")
    exposure_us: float | None = Field(default=None, gt=0, description="The camera's exposure time in microseconds.")
    gain: float | None = Field(default=None, ge=0, description="The camera's gain, in its own unit.")
    focus: float | None = Field(default=None, ge=0, description="The camera's focus position, in its own unit.")

    @property
    def effective_profile(self) -> Profile:
        """The profile that runs."""
        if self.profile != "auto":
            return self.profile
        return self.profile_choice.profile if self.profile_choice else "fast"

    def get_gallery_settings(self) -> dict[str, object]:
        """Return the settings whose change requires a new gallery."""
        threshold_fields = {"escape_cost", "threshold", "false_reject_budget"}
        excluded_fields = {*threshold_fields, "exposure_us", "gain", "focus", "profile_choice"}
        return {**self.model_dump(exclude=excluded_fields), "profile": self.effective_profile}


@dataclass(frozen=True)
class Recipe:
    number: int
    name: str
    revision: int
    settings: RecipeSettings
    exemplars: tuple[Exemplar, ...] = ()
    """In teaching order."""
    check_parts: tuple[Exemplar, ...] = ()
    """Labeled images that validate every change and are not part of the gallery."""

    @property
    def reference(self) -> Exemplar | None:
        """The good exemplar that regions are drawn on, and that parts are located against."""
        good_exemplars = (exemplar for exemplar in self.exemplars if exemplar.is_good)
        return next((exemplar for exemplar in good_exemplars if self.settings.reference in (None, exemplar.id)), None)

    @property
    def baseline_exemplars(self) -> tuple[Exemplar, ...]:
        """The exemplars that define an acceptable frame: the good ones, or all if there are none and nothing passes."""
        return tuple(exemplar for exemplar in self.exemplars if exemplar.is_good) or self.exemplars
