"""The cross-validated scores of a recipe's exemplars, and the errors that they imply at a threshold."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..core.types import GOOD


@dataclass(frozen=True)
class ExemplarScores:
    """The model's outputs for one exemplar."""

    exemplar_id: str
    label: str
    held_out_score: float | None
    """From a model fitted without the exemplar's group. None if the recipe has no good exemplar."""
    predicted_label: str | None
    """From a fault classifier fitted without the exemplar's fold. None for a good exemplar."""
    training_score: float
    """From the final model, which was fitted on all exemplars."""
    part_index: int | None = None
    """Equal for exemplars of one group and for near-duplicates, which are not independent evidence."""

    @property
    def is_good(self) -> bool:
        return self.label == GOOD


@dataclass(frozen=True)
class HeldOutErrors:
    """The exemplars that get the wrong verdict or fault name when they are held out."""

    good_count: int
    fault_count: int
    false_reject_ids: tuple[str, ...]
    escape_ids: tuple[str, ...]
    misnamed_ids: tuple[str, ...]
    """Fault exemplars whose predicted label is wrong or `unknown`, whatever their verdict."""


def is_accepted(score: float | None, threshold: float | None) -> bool:
    """Return whether `score` gives the verdict `ok`. A missing or NaN score or threshold never does."""
    return score is not None and threshold is not None and score <= threshold


def count_held_out_errors(exemplar_scores: Sequence[ExemplarScores], threshold: float | None) -> HeldOutErrors:
    """Compare each exemplar's held-out score with `threshold`, and its predicted label with its label."""
    good = [scores for scores in exemplar_scores if scores.is_good]
    faults = [scores for scores in exemplar_scores if not scores.is_good]
    return HeldOutErrors(
        good_count=len(good),
        fault_count=len(faults),
        false_reject_ids=tuple(
            scores.exemplar_id for scores in good if not is_accepted(scores.held_out_score, threshold)
        ),
        escape_ids=tuple(scores.exemplar_id for scores in faults if is_accepted(scores.held_out_score, threshold)),
        misnamed_ids=tuple(scores.exemplar_id for scores in faults if scores.predicted_label != scores.label),
    )
