"""Selection of the decision threshold from held-out scores."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

ONE_CLASS_THRESHOLD = 1.6  # without fault exemplars: rejects about 5% of normally distributed good scores
# Kernel bandwidths of the two score distributions, on the variance-stabilized scale.
GOOD_BANDWIDTH = 0.7
FAULT_BANDWIDTH = 0.5
# The prior for faults that were not taught: its weight in exemplars, and its typical score.
UNSEEN_FAULT_PRIOR_WEIGHT = 3.0
UNSEEN_FAULT_SCORE = 4.0
# The threshold is at least a fraction of the lowest fault score, within a range. Its upper end, which about 1% of good
# parts exceed, applies where all faults lie far away. Its lower end keeps one faint fault from rejecting many good
# parts. An `escape_cost` above 1 lowers this floor.
FLOOR_RATIO = 0.4
FLOOR_RANGE = 1.3, 4.5
# Each fault exemplar caps the threshold at this fraction of its training score, unless the cap is below the minimum.
THRESHOLD_CAP_RATIO = 0.9
MIN_THRESHOLD_CAP = 1.0
# The scores of new good parts have a heavier tail than a few exemplars show: about Student's t with 3 degrees of
# freedom. This is the weight of that distribution, in exemplars.
GOOD_TAIL_PRIOR_WEIGHT = 200.0


def select_threshold(
    good_scores: Sequence[float],
    fault_scores: Sequence[float],
    fault_training_scores: Sequence[float],
    escape_cost: float,
) -> float:
    """Return the threshold that minimizes the false-reject rate plus `escape_cost` times the escape rate.

    Both rates are kernel estimates from the held-out `good_scores` and `fault_scores`. The threshold stays below each
    of the `fault_training_scores`, except those that are indistinguishable from good scores.
    """
    if fault_scores:
        candidates = np.linspace(-2, 10, 241)
        false_reject_rates = 1 - _estimate_cdf(candidates, good_scores, GOOD_BANDWIDTH)
        seen_escape_rates = _estimate_cdf(candidates, fault_scores, FAULT_BANDWIDTH)
        unseen_bandwidth = 0.7 * _stabilize_variance(UNSEEN_FAULT_SCORE).item()
        unseen_escape_rates = _estimate_cdf(candidates, [UNSEEN_FAULT_SCORE], unseen_bandwidth)
        escape_rates = np.average(
            [seen_escape_rates, unseen_escape_rates], axis=0, weights=[len(fault_scores), UNSEEN_FAULT_PRIOR_WEIGHT]
        )
        threshold = float(candidates[(false_reject_rates + escape_cost * escape_rates).argmin()])
        floor = float(np.clip(FLOOR_RATIO * min(fault_scores), *FLOOR_RANGE))
        threshold = max(threshold, floor - 2 * math.log(max(escape_cost, 1)))
    else:
        threshold = ONE_CLASS_THRESHOLD - 0.5 * math.log(escape_cost)
    caps = [THRESHOLD_CAP_RATIO * score for score in fault_training_scores]
    return round(min([threshold, *(cap for cap in caps if cap >= MIN_THRESHOLD_CAP)]), 4)


def select_budget_threshold(good_scores: Sequence[float], false_reject_rate: float) -> float:
    """Return the lowest threshold whose estimated false-reject rate is at most `false_reject_rate`, a fraction."""
    candidates = np.arange(0, 100, 0.05)
    scaled = candidates / math.sqrt(3)
    prior_rates = 0.5 - (scaled / (1 + scaled**2) + np.arctan(scaled)) / math.pi
    rejected_counts = len(good_scores) - np.searchsorted(np.sort(good_scores), candidates, side="right")
    rates = (rejected_counts + GOOD_TAIL_PRIOR_WEIGHT * prior_rates) / (len(good_scores) + GOOD_TAIL_PRIOR_WEIGHT)
    return round(float(candidates[min((rates > false_reject_rate).sum(), len(candidates) - 1)]), 4)


def _stabilize_variance(scores: ArrayLike) -> np.ndarray:
    """Compress high scores, whose variance is larger than that of low ones."""
    return 3 * np.arcsinh(np.asarray(scores) / 3)


def _estimate_cdf(points: np.ndarray, scores: Sequence[float], bandwidth: float) -> np.ndarray:
    """Return the kernel estimate of the CDF of `scores` at `points`. A logistic curve approximates the normal CDF."""
    differences = _stabilize_variance(points)[:, None] - _stabilize_variance(scores)
    return (1 + np.tanh(0.85 * differences / bandwidth)).mean(axis=1) / 2
