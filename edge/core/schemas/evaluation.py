"""The JSON of `siamese-edge evaluate --json`."""

from typing import TypedDict

from ..types import Verdict


class ErrorRatePayload(TypedDict):
    count: int
    total: int
    rate: float | None
    low: float
    high: float


class ConfusionCellPayload(TypedDict):
    label: str
    called: str
    """The predicted label, or `error`."""
    parts: int


class OutcomePayload(TypedDict):
    id: str
    source: str
    label: str
    verdict: Verdict
    score: float | None
    fault: str | None
    reason: str | None


class SuspectLabelPayload(OutcomePayload):
    why: str


class ExcludedImagePayload(TypedDict):
    source: str
    reason: str


class EvaluationPayload(TypedDict):
    recipe: str
    revision: int
    cross_validated: bool
    threshold: float | None
    false_rejects: ErrorRatePayload
    escapes: ErrorRatePayload
    misnamed: ErrorRatePayload
    errors: int
    auroc: float | None
    confusion: list[ConfusionCellPayload]
    mistakes: list[OutcomePayload]
    left_out: list[ExcludedImagePayload]
    suspects: list[SuspectLabelPayload]
    next_steps: list[str]
    page: str
    """The path of the HTML report."""
