"""Heuristics that find mislabeled exemplars and suggest what to teach next."""

import math
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from statistics import median, quantiles

from ..core.types import GOOD, UNKNOWN
from ..utils.error_rate import CONFIDENCE
from .outcomes import Evaluation, Outcome

RECOMMENDED_GOOD_COUNT = 20
RECOMMENDED_COUNT_PER_FAULT = 5
TARGET_ERROR_RATE = 0.01
MAX_LISTED_NAMES = 5
OUTLIER_REASON = "it is taught as good, but is unlike all other good exemplars, so it is not used"
MAX_MISNAMING_RATE = 0.2
"""Above this rate, a wrong fault name is more likely the classifier's error than a wrong label."""


@dataclass(frozen=True)
class SuspectLabel:
    outcome: Outcome
    reason: str


def find_suspect_labels(cross_validation: Evaluation) -> list[SuspectLabel]:
    """Return the exemplars whose held-out result is typical of another class, the most evident first.

    An exemplar that is only just on the wrong side of the threshold is a hard example, and is not returned.
    """
    threshold = cross_validation.threshold or 0
    score_outliers = sorted(
        _find_score_outliers(cross_validation), key=lambda suspect: -abs((suspect.outcome.score or 0) - threshold)
    )
    outliers = [SuspectLabel(outcome, OUTLIER_REASON) for outcome in cross_validation.outliers]
    return [*outliers, *score_outliers, *_find_name_outliers(cross_validation)]


def suggest_next_steps(
    evaluation: Evaluation, suspects: Sequence[SuspectLabel], gallery_warnings: Sequence[str] = ()
) -> list[str]:
    """Return instructions for the user, the most useful first. None asks for more images like one of `suspects`."""
    relabel_step = "Look at the exemplars that may be mislabelled, then `register --relabel` or `--remove` them."
    return [
        *([relabel_step] if suspects else []),
        *gallery_warnings,
        *_suggest_for_errors(evaluation, {suspect.outcome.id for suspect in suspects}),
        *_suggest_for_exemplar_counts(evaluation),
        *_suggest_for_sample_size(evaluation),
    ]


def _find_score_outliers(cross_validation: Evaluation) -> Iterator[SuspectLabel]:
    good_scores, fault_scores = cross_validation.get_scores(is_good=True), cross_validation.get_scores(is_good=False)
    if len(good_scores) < 4:
        return
    lower_quartile, _, upper_quartile = quantiles(good_scores, n=4)
    interquartile_range = upper_quartile - lower_quartile
    rejected_limit = min(upper_quartile + 3 * interquartile_range, median(fault_scores) if fault_scores else math.inf)
    # A mislabeled good exemplar can raise the threshold above its own score, so accepted ones are checked too.
    accepted_limit = upper_quartile + 6 * interquartile_range
    for outcome in cross_validation.outcomes:
        if outcome.score is None:
            continue
        if outcome.is_good and outcome.score > (rejected_limit if outcome.is_misclassified else accepted_limit):
            yield SuspectLabel(outcome, "it is taught as good, and scores far above the other good parts")
        elif not outcome.is_good and outcome.is_misclassified and outcome.score <= upper_quartile:
            yield SuspectLabel(outcome, f"it is taught as {outcome.label}, and scores like a good part")


def _find_name_outliers(cross_validation: Evaluation) -> Iterator[SuspectLabel]:
    if (cross_validation.misnaming_rate.value or 0) > MAX_MISNAMING_RATE:
        return
    for label in cross_validation.labels:
        if label == GOOD:
            continue
        rejects = [
            outcome for outcome in cross_validation.outcomes if (outcome.label, outcome.verdict) == (label, "nok")
        ]
        misnamed = [outcome for outcome in rejects if outcome.predicted_label not in (label, UNKNOWN)]
        correct_count = sum(outcome.predicted_label == label for outcome in rejects)
        if correct_count >= 3 * len(misnamed):  # the classifier is otherwise reliable for this fault
            for outcome in misnamed:
                yield SuspectLabel(outcome, f"it is taught as {label}, and looks like {outcome.predicted_label}")


def _suggest_for_errors(evaluation: Evaluation, suspect_ids: Container[str]) -> Iterator[str]:
    taught_labels = {exemplar.label for exemplar in evaluation.recipe.exemplars}
    if errors := evaluation.error_outcomes:
        yield f"{len(errors)} could not be inspected, such as {errors[0].source}: {errors[0].reason}"
    instruction = "Teach more parts like" if evaluation.cross_validated else "Start by teaching"
    escapes = [outcome for outcome in evaluation.list_escapes() if outcome.id not in suspect_ids]
    for label, _ in Counter(outcome.label for outcome in escapes).most_common():
        source = next(outcome.source for outcome in escapes if outcome.label == label)
        rate = evaluation.compute_error_rate(label)
        yield f"{rate.count} of {rate.total} {label} escaped. {instruction} {source}."
    rejects = [
        outcome
        for outcome in evaluation.list_false_rejects()
        if outcome.verdict == "nok" and outcome.id not in suspect_ids
    ]
    if GOOD in taught_labels and rejects:
        rate = evaluation.false_reject_rate
        yield f"{rate.count} of {rate.total} good were rejected. {instruction} {rejects[0].source}."
    if untaught := [label for label in evaluation.labels if label not in {*taught_labels, GOOD, UNKNOWN}]:
        yield f"Teach {_format_names(untaught)}: the station cannot name a fault that it has no exemplar of."
    trusted_outcomes = [outcome for outcome in evaluation.outcomes if outcome.id not in suspect_ids]
    confusions = Counter((outcome.label, outcome.predicted_label) for outcome in trusted_outcomes)
    for (label, predicted), count in confusions.most_common():
        if count > 1 and label != predicted and {label, predicted} <= taught_labels - {GOOD}:
            yield (
                f"{label} was classified as {predicted} {count} times. "
                "Teach more of both, or merge them: `register --rename`."
            )
            break


def _suggest_for_exemplar_counts(evaluation: Evaluation) -> Iterator[str]:
    exemplars = evaluation.recipe.exemplars
    fault_counts = Counter(exemplar.label for exemplar in exemplars if not exemplar.is_good)
    if (missing_count := RECOMMENDED_GOOD_COUNT - sum(exemplar.is_good for exemplar in exemplars)) > 0:
        yield f"Teach {missing_count} more good parts, as varied as the line makes them."
    if not fault_counts:
        yield "Teach a few faulty parts. Without any, the threshold depends only on the spread of the good scores."
    if rare := [f"{label} ({count})" for label, count in fault_counts.items() if count < RECOMMENDED_COUNT_PER_FAULT]:
        yield f"Teach up to {RECOMMENDED_COUNT_PER_FAULT} exemplars of {_format_names(rare)}."
    unboxed_count = sum(not exemplar.is_good and not exemplar.box for exemplar in exemplars)
    if unboxed_count and evaluation.escape_rate.count:
        yield f"Give the {unboxed_count} fault exemplars without a box one: `register --relabel NAME --box X,Y,W,H ID`."


def _suggest_for_sample_size(evaluation: Evaluation) -> Iterator[str]:
    required_count = math.ceil(math.log(1 - CONFIDENCE) / math.log(1 - TARGET_ERROR_RATE))
    if min(evaluation.false_reject_rate.total, evaluation.escape_rate.total) < required_count:
        yield (
            f"To prove a rate below {TARGET_ERROR_RATE:.0%}, evaluate {required_count} untaught parts "
            "without a wrong verdict."
        )


def _format_names(names: Sequence[str]) -> str:
    omitted_count = len(names) - MAX_LISTED_NAMES
    return ", ".join(names[:MAX_LISTED_NAMES]) + (f" and {omitted_count} more" if omitted_count > 0 else "")
