"""The verdicts for a set of labeled images, and the metrics derived from them."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from ..core.recipe import Recipe
from ..core.types import GOOD, UNKNOWN, Verdict
from ..utils.error_rate import ErrorRate


@dataclass(frozen=True)
class Outcome:
    """One image's ground-truth `label`, and the result of inspecting it."""

    id: str
    source: str
    label: str
    verdict: Verdict
    score: float | None
    fault: str | None
    reason: str | None = None
    part_index: int | None = None
    """Equal for images of one physical part, which count once in a rate. None if the image is a part of its own."""

    @property
    def is_good(self) -> bool:
        return self.label == GOOD

    @property
    def is_misclassified(self) -> bool:
        """Whether it is an escape or a false reject. `error` rejects a part, so on a good one it is a false reject."""
        return self.is_good != (self.verdict == "ok")

    @property
    def predicted_label(self) -> str:
        """`good`, a fault name, `unknown` or `error`."""
        return {"ok": GOOD, "error": "error"}.get(self.verdict) or self.fault or UNKNOWN


class ExcludedImage(NamedTuple):
    source: str
    reason: str


@dataclass(frozen=True)
class Evaluation:
    recipe: Recipe
    threshold: float | None
    cross_validated: bool
    outcomes: tuple[Outcome, ...]
    excluded_images: tuple[ExcludedImage, ...] = ()
    """Images that count in no metric."""
    outliers: tuple[Outcome, ...] = ()
    """Good exemplars that the gallery leaves out, inspected like new parts. They are among `excluded_images`."""

    @property
    def labels(self) -> list[str]:
        """The ground-truth labels: `good` first, then the faults in alphabetical order."""
        return sorted({outcome.label for outcome in self.outcomes}, key=lambda label: (label != GOOD, label))

    @property
    def false_reject_rate(self) -> ErrorRate:
        return self.compute_error_rate(GOOD)

    @property
    def escape_rate(self) -> ErrorRate:
        """Excludes faulty parts with the verdict `error`: they neither escaped nor show that the fault is detected."""
        rates = [self.compute_error_rate(label) for label in self.labels if label != GOOD]
        return ErrorRate(sum(rate.count for rate in rates), sum(rate.total for rate in rates))

    @property
    def misnaming_rate(self) -> ErrorRate:
        """Among the rejected parts with a taught fault, those that were given another fault name."""
        taught_faults = {exemplar.label for exemplar in self.recipe.exemplars} - {GOOD}
        rejects = [outcome for outcome in self.outcomes if outcome.label in taught_faults and outcome.verdict == "nok"]
        return _count_per_part((outcome, outcome.fault != outcome.label) for outcome in rejects)

    @property
    def error_outcomes(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.verdict == "error"]

    @property
    def confusion_matrix(self) -> Counter[tuple[str, str]]:
        """The number of images for each pair of ground-truth label and predicted label."""
        return Counter((outcome.label, outcome.predicted_label) for outcome in self.outcomes)

    @property
    def auroc(self) -> float | None:
        """The probability that a faulty part scores above a good one, with a tie counting half."""
        good_scores, fault_scores = sorted(self.get_scores(is_good=True)), self.get_scores(is_good=False)
        if not good_scores or not fault_scores:
            return None
        rank_sum = sum(bisect_left(good_scores, score) + bisect_right(good_scores, score) for score in fault_scores)
        return rank_sum / (2 * len(good_scores) * len(fault_scores))

    def get_scores(self, *, is_good: bool) -> list[float]:
        return [outcome.score for outcome in self.outcomes if outcome.is_good == is_good and outcome.score is not None]

    def compute_error_rate(self, label: str) -> ErrorRate:
        """Return the false reject rate for `good`, or the escape rate of one fault."""
        outcomes = [
            outcome
            for outcome in self.outcomes
            if outcome.label == label and (outcome.is_good or outcome.verdict != "error")
        ]
        return _count_per_part((outcome, outcome.is_misclassified) for outcome in outcomes)

    def list_escapes(self) -> list[Outcome]:
        """Return the faulty parts that passed, in ascending order of score."""
        escapes = [outcome for outcome in self.outcomes if outcome.is_misclassified and not outcome.is_good]
        return sorted(escapes, key=lambda outcome: outcome.score or 0)

    def list_false_rejects(self) -> list[Outcome]:
        """Return the good parts that did not pass, in descending order of score. Those without a score come last."""
        rejects = [outcome for outcome in self.outcomes if outcome.is_misclassified and outcome.is_good]
        return sorted(rejects, key=lambda outcome: (outcome.score is None, -(outcome.score or 0)))


def _count_per_part(flagged_outcomes: Iterable[tuple[Outcome, bool]]) -> ErrorRate:
    """Return the rate of parts for which any image is flagged as an error."""
    errors_by_part: dict[object, bool] = {}
    for index, (outcome, is_error) in enumerate(flagged_outcomes):
        part_key = index if outcome.part_index is None else (outcome.label, outcome.part_index)
        errors_by_part[part_key] = errors_by_part.get(part_key, False) or is_error
    return ErrorRate(sum(errors_by_part.values()), len(errors_by_part))
