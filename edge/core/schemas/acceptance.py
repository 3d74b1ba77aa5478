"""A shadow run's summary and the acceptance record. The record's JSON is stored in the `acceptances.json` column."""

from pydantic import ConfigDict, Field

from ..mode import Mode
from ..recipe import RecipeSettings
from .http_base import HttpSchema


class _StoredSchema(HttpSchema):
    """Built from field names in Python, and parsed from keys when a stored record is loaded."""

    model_config = ConfigDict(validate_by_name=True)


class ErrorRateBounds(_StoredSchema):
    """An error count, and bounds on the error rate that each hold with 95% confidence."""

    count: int
    total: int = Field(validation_alias="of", serialization_alias="of")
    low: float
    high: float


class ShadowRunSummary(_StoredSchema):
    """Covers only the results of one revision and encoder."""

    recipe: str
    revision: int
    mode: Mode
    false_rejects: ErrorRateBounds
    escapes: ErrorRateBounds
    labeled_by: list[str] = Field(validation_alias="marked_by", serialization_alias="marked_by")
    unlabeled_result_ids: list[int] = Field(validation_alias="unmarked", serialization_alias="unmarked")
    """Recent results without a ground-truth label, newest first."""


class AcceptanceRecord(_StoredSchema):
    station: str
    time: float
    """Unix time in seconds at which the station went live."""
    actor: str = Field(validation_alias="who", serialization_alias="who")
    shadow_run: ShadowRunSummary = Field(validation_alias="trial", serialization_alias="trial")
    settings: RecipeSettings
    threshold: float | None
    exemplar_counts: dict[str, int] = Field(validation_alias="exemplars", serialization_alias="exemplars")
    """By label."""
    reference: str | None
    """The id of the good exemplar that regions are drawn on."""
    encoder: str
    backend: str
    superseded: bool = False
    """Whether the recipe's revision or the encoder has changed since."""
