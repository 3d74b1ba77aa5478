"""Conversion of an evaluation to its JSON schema."""

from collections.abc import Sequence
from pathlib import Path

from ..core.schemas.evaluation import ErrorRatePayload, EvaluationPayload, OutcomePayload
from ..utils.error_rate import ErrorRate
from .advice import SuspectLabel
from .outcomes import Evaluation, Outcome


def serialize_evaluation(
    evaluation: Evaluation, suspects: Sequence[SuspectLabel], next_steps: Sequence[str], report_path: Path
) -> EvaluationPayload:
    return {
        "recipe": evaluation.recipe.name,
        "revision": evaluation.recipe.revision,
        "cross_validated": evaluation.cross_validated,
        "threshold": evaluation.threshold,
        "false_rejects": _serialize_rate(evaluation.false_reject_rate),
        "escapes": _serialize_rate(evaluation.escape_rate),
        "misnamed": _serialize_rate(evaluation.misnaming_rate),
        "errors": len(evaluation.error_outcomes),
        "auroc": evaluation.auroc,
        "confusion": [
            {"label": label, "called": predicted_label, "parts": count}
            for (label, predicted_label), count in sorted(evaluation.confusion_matrix.items())
        ],
        "mistakes": list(map(_serialize_outcome, [*evaluation.list_escapes(), *evaluation.list_false_rejects()])),
        "left_out": [{"source": image.source, "reason": image.reason} for image in evaluation.excluded_images],
        "suspects": [{**_serialize_outcome(suspect.outcome), "why": suspect.reason} for suspect in suspects],
        "next_steps": list(next_steps),
        "page": str(report_path),
    }


def _serialize_rate(rate: ErrorRate) -> ErrorRatePayload:
    return {"count": rate.count, "total": rate.total, "rate": rate.value, "low": rate.low, "high": rate.high}


def _serialize_outcome(outcome: Outcome) -> OutcomePayload:
    return {
        "id": outcome.id,
        "source": outcome.source,
        "label": outcome.label,
        "verdict": outcome.verdict,
        "score": outcome.score,
        "fault": outcome.fault,
        "reason": outcome.reason,
    }
