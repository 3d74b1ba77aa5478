"""The response bodies of the HTTP API. Proposals are in changes.py, and shadow runs in acceptance.py."""

from typing import Literal

from pydantic import Field

from ..mode import Mode
from ..recipe import ProfileChoice, RecipeSettings
from ..types import Box, Size, Verdict
from ..user import Role
from .http_base import HttpSchema


class ErrorResponse(HttpSchema):
    detail: str
    """One line for the user: the cause, then the next step."""


class UserSummary(HttpSchema):
    name: str
    role: Role


class SessionInfo(HttpSchema):
    station: str
    user: UserSummary | None
    requires_sign_in: bool = Field(serialization_alias="sign_in")


class SessionToken(HttpSchema):
    token: str


class FaultMatch(HttpSchema):
    fault: str
    distance: float
    exemplar_id: str = Field(serialization_alias="exemplar")


class ResultSummary(HttpSchema):
    id: int
    time: float
    """Capture time as Unix time in seconds."""
    verdict: Verdict
    score: float | None
    threshold: float | None
    normalized_score: float | None = Field(serialization_alias="nearness")
    """0 for a typical good exemplar, and 1 at the threshold."""
    fault: str | None
    match: FaultMatch | None
    """The nearest known fault."""
    reason: str | None
    reason_code: str | None
    trigger: int | None
    recipe: str | None
    revision: int | None
    mode: Mode
    latency_ms: float
    has_image: bool = Field(serialization_alias="has_picture")


class ResultPage(HttpSchema):
    results: list[ResultSummary] = Field(serialization_alias="parts")
    next_cursor: int | None = Field(serialization_alias="next")
    """The value of `before` for the next page, or null on the last page."""


class ReviewQueue(HttpSchema):
    unknown_fault_clusters: list[list[ResultSummary]] = Field(serialization_alias="unknown")
    """Clusters of similar rejects with an unknown fault, the largest first."""
    borderline_results: list[ResultSummary] = Field(serialization_alias="near")
    """The nearest to the threshold first."""


class ConnectionState(HttpSchema):
    state: Literal["up", "down", "off"]
    detail: str | None = None


class LotCounters(HttpSchema):
    lot: str
    since: str | None
    """ISO 8601."""
    total: int
    ok: int
    nok: int
    error: int
    faults: dict[str, int]


class LiveState(HttpSchema):
    error_message: str | None = Field(serialization_alias="problem")
    """Why no part can be inspected now. While it is set, `part` and `picture` are null."""
    alerts: list[str]
    mode: Mode
    recipe: str | None
    revision: int
    exemplar_count: int = Field(serialization_alias="exemplars")
    proposal_count: int = Field(serialization_alias="proposals")
    camera: ConnectionState
    broker: ConnectionState
    counters: LotCounters
    latest_result: ResultSummary | None = Field(serialization_alias="part")
    image_url: str | None = Field(serialization_alias="picture")
    """The frame of `part` with its heat map, as a data URL, so that image and verdict always match."""
    trend: list[tuple[float, Verdict]]
    """The normalized score and the verdict of recent results, oldest first."""


class CameraPreview(HttpSchema):
    image_url: str = Field(serialization_alias="picture")
    """The latest frame as a data URL."""
    size: Size
    sharpness: float
    """Rises as the lens comes into focus. Comparable only between frames of one scene."""
    brightness: float
    """The mean intensity, from 0 to 1."""
    saturated_fraction: float = Field(serialization_alias="saturated")


class Snapshot(HttpSchema):
    """An image that the station stores until it is taught."""

    id: str
    size: Size
    box: Box | None
    """The anomaly map's peak region, as a suggestion for the fault's box."""
    name: str
    result_id: int | None = Field(serialization_alias="result")


class RecipeLabels(HttpSchema):
    recipe_number: int = Field(serialization_alias="recipe")
    faults: list[str]
    """In descending order of exemplar count."""


class ExemplarSummary(HttpSchema):
    id: str
    label: str
    size: Size
    box: Box | None
    held_out_score: float | None = Field(serialization_alias="score")
    """From a gallery that was built without this exemplar."""
    is_misclassified: bool = Field(serialization_alias="inseparable")
    """Whether the exemplar gets the wrong verdict although it is taught."""
    is_outlier: bool = Field(serialization_alias="outlier")
    """Whether it is a good exemplar that is not used, because it is unlike all others."""
    part_index: int | None
    """Equal for exemplars of one group, and for near-duplicates."""


class ReferenceExemplar(HttpSchema):
    id: str
    label: str
    size: Size
    box: Box | None
    group: str | None


class GallerySummary(RecipeLabels):
    settings: RecipeSettings
    threshold: float | None
    exemplars: list[ExemplarSummary]
    reference: ReferenceExemplar | None
    """The good exemplar that regions are drawn on."""
    warnings: list[str]
    """About outliers and near-duplicates among the good exemplars."""


class VerdictChange(HttpSchema):
    result_id: int = Field(serialization_alias="id")
    before: Verdict
    after: Verdict


class AffectedImageSummary(HttpSchema):
    """A known faulty image that a change would accept as good."""

    id: str
    name: str
    """The file or frame that it was taught from."""
    label: str
    """Its label before the change."""
    effect: Literal["would_pass", "relabeled_as_good"]


class ChangePreview(HttpSchema):
    summary: str
    revision: int
    """The revision that the change is based on."""
    replayed_count: int = Field(serialization_alias="replayed")
    verdict_changes: list[VerdictChange] = Field(serialization_alias="flips")
    misclassified_count: int = Field(serialization_alias="inseparable")
    """How many exemplars would get the wrong verdict."""
    requires_approval: bool = Field(serialization_alias="needs_engineer")
    """Whether the change would become a proposal for this user."""
    affected_images: list[AffectedImageSummary] = Field(serialization_alias="affected")
    """The change is applied only if an engineer sends the ids of all of these as `confirmed`."""
    warnings: list[str]
    """About outliers and near-duplicates among the good exemplars after the change."""
    profile_choice: ProfileChoice | None
    """What the profile `auto` selects for the changed recipe. Null under another profile."""


class ConfirmationRequiredResponse(ErrorResponse):
    affected_images: list[AffectedImageSummary] = Field(serialization_alias="affected")


class ChangeOutcome(HttpSchema):
    summary: str
    is_proposal: bool = Field(serialization_alias="proposed")
    revision: int
    """The recipe's revision after the request."""


class RecipeSummary(HttpSchema):
    number: int
    name: str
    revision: int
    is_active: bool = Field(serialization_alias="active")
    good_count: int = Field(serialization_alias="good")
    fault_count: int = Field(serialization_alias="faulty")


class AuditLogEntry(HttpSchema):
    id: int
    time: str
    """ISO 8601, UTC."""
    actor: str = Field(serialization_alias="who")
    action: str
    detail: str
    recipe_number: int | None = Field(serialization_alias="recipe")
    revision: int | None
