"""The anomaly score of an image, from the patch distances of all scorers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..core.types import Float32Array
from .projection_head import MARGIN

# Each scorer gives a patch three distances, in this order: nearest neighbor, projection head, positional.
DISTANCE_COUNT = 3
HEAD_DISTANCE_INDEX = 1
TOP_K = 3  # patches
SCORER_WEIGHTS = 1, 2  # of the primary encoder and the transformer


class FusionRule(NamedTuple):
    weights: tuple[float, float, float]
    """For the three standardized distances of each scorer."""
    penalty: float
    """Subtracted from the standardized weighted sum."""


# The rules without the head keep the faults that it was not trained on detectable.
FUSION_RULES = (
    FusionRule((0.3, 1, 0.3), 0.0),
    FusionRule((1, 0, 1), 0.5),
    FusionRule((1, 0, 0), 2.0),
    FusionRule((0, 0, 1), 2.0),
)
# Lower bounds on each distance's standard deviation, as a fraction of its median and as an absolute value. They prevent
# inflated z-scores when the good exemplars have almost no variance. With easily separable faults, all good parts lie
# far inside the head's margin, and their variance there is training noise.
MIN_RELATIVE_STD = 0.05, 0.05, 0.15
MIN_STD = 0.5, 0.2 * MARGIN, 0.01
# Good exemplars count as at most this many robust standard deviations above the median. Otherwise one faulty part that
# was taught as good would widen the scale until all faults pass.
WINSORIZING_LIMIT = 5.0
MAD_TO_STD = 1.48


def compute_top_k_means(patch_distances: Sequence[Float32Array]) -> Float32Array:
    """Return the mean of the `TOP_K` largest values of each distance over all tiles of an image, of shape (3,).

    `patch_distances` holds one scorer's array of shape (3, patches) for each tile.
    """
    distances = np.concatenate(patch_distances, axis=1)
    count = min(TOP_K, distances.shape[1])
    return np.partition(distances, -count, axis=1)[:, -count:].mean(axis=1)


@dataclass(frozen=True, eq=False)
class ScoreNormalizer:
    """Fuses the scorers' top-k means into a score: the maximum over `FUSION_RULES` of a weighted sum.

    The unit of a score is the standard deviation of the held-out good exemplars, and zero is their mean.
    """

    gains: Float32Array
    """Shape (rules, 3 * scorers)."""
    offsets: Float32Array
    """Shape (rules,)."""

    @classmethod
    def fit(cls, good_top_k_means: Float32Array) -> "ScoreNormalizer":
        """Fit to the concatenated top-k means of held-out good exemplars, of shape (exemplars, 3 * scorers)."""
        scorer_count = good_top_k_means.shape[1] // DISTANCE_COUNT
        medians = np.median(good_top_k_means, axis=0)
        min_stds = np.maximum(medians * np.tile(MIN_RELATIVE_STD, scorer_count), np.tile(MIN_STD, scorer_count))
        robust_stds = np.maximum(MAD_TO_STD * np.median(np.abs(good_top_k_means - medians), axis=0), min_stds)
        good_top_k_means = np.minimum(good_top_k_means, medians + WINSORIZING_LIMIT * robust_stds)
        means = good_top_k_means.mean(axis=0)
        inverse_stds = 1 / np.maximum(good_top_k_means.std(axis=0), min_stds)
        head_columns = slice(HEAD_DISTANCE_INDEX, None, DISTANCE_COUNT)
        inverse_stds[head_columns] *= means[head_columns] > 0  # the head's distances are zero until a fault is taught
        weights = np.kron(SCORER_WEIGHTS[:scorer_count], [rule.weights for rule in FUSION_RULES]) * (inverse_stds > 0)
        gains = weights * inverse_stds
        gains /= np.maximum((good_top_k_means @ gains.T).std(axis=0), np.linalg.norm(weights, axis=1))[:, None]
        offsets = gains @ means + np.array([rule.penalty for rule in FUSION_RULES])
        return cls(gains.astype(np.float32), offsets.astype(np.float32))

    def compute_score(self, top_k_means: Float32Array) -> float:
        """Return the score for one image's concatenated top-k means, of shape (3 * scorers,)."""
        return round((self.gains @ top_k_means[:, None] - self.offsets[:, None]).max().item(), 4)

    def compute_patch_scores(
        self, scorer_index: int, patch_distances: Float32Array, threshold: float | None
    ) -> Float32Array:
        """Map one scorer's `patch_distances` (3, patches) to scores (patches,) for the anomaly map.

        A patch scores 0 if it equals a good one, and 1 if `TOP_K` such patches in every scorer reach `threshold`.
        """
        gains_by_scorer = self.gains.reshape(len(self.gains), -1, DISTANCE_COUNT)
        gains = (
            gains_by_scorer[:, scorer_index]
            * sum(SCORER_WEIGHTS[: gains_by_scorer.shape[1]])
            / SCORER_WEIGHTS[scorer_index]
        )
        return (gains @ patch_distances / np.maximum((threshold or 0) + self.offsets[:, None], 1e-6)).max(axis=0)
