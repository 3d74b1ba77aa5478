"""Compares two encoders, or two precisions of one encoder, on exemplars that neither was trained on.

The comparison uses verdicts and fault names. Embeddings are unsuitable: INT8 changes them considerably while the
verdicts stay the same.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from ..edge.core.types import GOOD
from ..edge.model.held_out import count_held_out_errors
from ..edge.station.validation import ValidationReport

MIN_RANKING_GAIN = 0.005
"""The smallest decrease of the mean ranking error that justifies changing the encoder of a running line."""
MIN_GAIN_STANDARD_ERRORS = 2
"""The gain must also exceed this many standard errors, because a small held-out set often favors the worse encoder."""


@dataclass(frozen=True)
class ValidationMetrics:
    """The errors of one recipe on its check parts and, in cross-validation, on its exemplars."""

    recipe_name: str
    verdict_count: int = 0
    false_reject_count: int = 0
    escape_count: int = 0
    ranking_errors: np.ndarray | None = None
    """See `compute_pairwise_ranking_errors`."""
    classified_count: int = 0
    """The number of fault exemplars whose predicted name is checked. 0 if the recipe has only one fault label."""
    misclassified_count: int = 0

    @classmethod
    def from_report(cls, report: ValidationReport, training_ids: Collection[str] = ()) -> "ValidationMetrics":
        """Exemplars in `training_ids`, which trained an encoder, and the others of their groups are left out."""
        recipe, gallery = report.inspector.recipe, report.inspector.gallery
        if gallery is None:
            return cls(recipe.name)
        training_groups = {exemplar.group for exemplar in recipe.exemplars if exemplar.id in training_ids} - {None}
        unseen_ids = {
            exemplar.id
            for exemplar in recipe.exemplars
            if exemplar.id not in training_ids and exemplar.group not in training_groups
        }
        exemplar_scores = [scores for scores in gallery.exemplar_scores if scores.exemplar_id in unseen_ids]
        threshold = gallery.compute_threshold(recipe.settings)
        errors = count_held_out_errors(exemplar_scores, threshold)
        has_several_faults = len({exemplar.label for exemplar in recipe.exemplars} - {GOOD}) > 1
        classified_count = errors.fault_count if has_several_faults else 0
        misclassified_count = len(errors.misnamed_ids) if has_several_faults else 0
        if threshold is None:
            return cls(recipe.name, classified_count=classified_count, misclassified_count=misclassified_count)
        good_scores = np.array([scores.held_out_score for scores in exemplar_scores if scores.is_good], float)
        fault_scores = np.array([scores.held_out_score for scores in exemplar_scores if not scores.is_good], float)
        return cls(
            recipe.name,
            verdict_count=len(exemplar_scores) + len(report.checks),
            false_reject_count=len(errors.false_reject_ids) + sum(check.is_false_reject for check in report.checks),
            escape_count=len(errors.escape_ids) + sum(check.is_escape for check in report.checks),
            ranking_errors=compute_pairwise_ranking_errors(good_scores, fault_scores),
            classified_count=classified_count,
            misclassified_count=misclassified_count,
        )

    @property
    def error_count(self) -> int:
        return self.false_reject_count + self.escape_count

    def __str__(self) -> str:
        phrases = []
        if self.verdict_count:
            phrases += [
                f"{self.false_reject_count} false rejects and {self.escape_count} escapes in {self.verdict_count}"
            ]
        if self.ranking_errors is not None:
            phrases += [f"overlap {self.ranking_errors.mean():.1%}"]
        if self.classified_count:
            phrases += [f"{self.misclassified_count} of {self.classified_count} faults misnamed"]
        return ", ".join(phrases) or "no held-out exemplars"


def compute_pairwise_ranking_errors(good_scores: np.ndarray, fault_scores: np.ndarray) -> np.ndarray | None:
    """Return the (good, faults) probabilities that the good part scores higher than the faulty one.

    Scores are smoothed with the standard deviation of `good_scores`, because small sets would otherwise tie. The mean
    is a smoothed 1 - AUROC, which messages call the overlap. Returns None without 2 good scores and 1 fault score.
    """
    if len(good_scores) < 2 or not len(fault_scores):
        return None
    return ndtr((good_scores[:, None] - fault_scores) / max(good_scores.std(ddof=1), 1e-9))


def is_significant_improvement(candidate: Sequence[ValidationMetrics], baseline: Sequence[ValidationMetrics]) -> bool:
    """Return whether `candidate` is better on some recipe and worse on none. Both list the same recipes in order."""
    comparisons = [_compare_metrics(*pair) for pair in zip(candidate, baseline, strict=True)]
    return 1 in comparisons and -1 not in comparisons


def is_within_tolerance(quantized: ValidationMetrics, fp32: ValidationMetrics) -> bool:
    """Return whether `quantized` adds at most 1 error per 20 verdicts and per 10 fault names.

    One error of each kind is always allowed, because rounding flips exemplars near the threshold either way.
    """
    added_errors = quantized.error_count - fp32.error_count
    added_misclassifications = quantized.misclassified_count - fp32.misclassified_count
    max_errors, max_misclassifications = max(1, fp32.verdict_count // 20), max(1, fp32.classified_count // 10)
    return added_errors <= max_errors and added_misclassifications <= max_misclassifications


def _compare_metrics(candidate: ValidationMetrics, baseline: ValidationMetrics) -> int:
    """Return 1 if `candidate` is better, -1 if it is worse, else 0. Without verdicts, fault names decide."""
    if not baseline.verdict_count:
        return int(np.sign(baseline.misclassified_count - candidate.misclassified_count))
    gains = np.zeros((1, 1))
    if baseline.ranking_errors is not None and candidate.ranking_errors is not None:
        gains = baseline.ranking_errors - candidate.ranking_errors
    has_more_errors = candidate.error_count > baseline.error_count or candidate.escape_count > baseline.escape_count
    if has_more_errors or gains.mean() < -MIN_RANKING_GAIN:
        return -1
    return int(gains.mean() > max(MIN_RANKING_GAIN, MIN_GAIN_STANDARD_ERRORS * _compute_standard_error(gains)))


def _compute_standard_error(gains: np.ndarray) -> float:
    """Return the standard error of the mean of (good, faults) `gains`, by DeLong's method."""
    marginal_means = gains.mean(axis=1), gains.mean(axis=0)
    return float(np.sqrt(sum(means.var() / max(1, len(means) - 1) for means in marginal_means)))
