"""Metric-learning losses. Each maps the distances of positive pairs, those of negative pairs and a margin to a scalar.

The pair losses weight both kinds of pair equally, which equals the mean over a balanced batch. The triplet loss treats
`positive_distances[i]` and `negative_distances[i]` as one triplet. Every loss is 0 for empty input.
"""

from collections.abc import Callable

from keras import ops

from .config import LossName
from .distances import Tensor


def compute_contrastive_loss(positive_distances: Tensor, negative_distances: Tensor, margin: Tensor) -> Tensor:
    """y·d² + (1 − y)·max(m − d, 0)², where y = 1 for a positive pair."""
    positive_loss = _compute_mean(ops.square(positive_distances))
    negative_loss = _compute_mean(ops.square(ops.relu(margin - negative_distances)))
    return (positive_loss + negative_loss) / 2


def compute_energy_loss(positive_distances: Tensor, negative_distances: Tensor, max_energy: Tensor) -> Tensor:
    """(1 − Y)·(2/Q)·E² + Y·2Q·exp(−2.77·E/Q), where Q is `max_energy` (Chopra, Hadsell and LeCun, 2005)."""
    positive_loss = _compute_mean(2 / max_energy * ops.square(positive_distances))
    negative_loss = _compute_mean(2 * max_energy * ops.exp(-2.77 * negative_distances / max_energy))
    return (positive_loss + negative_loss) / 2


def compute_triplet_loss(positive_distances: Tensor, negative_distances: Tensor, margin: Tensor) -> Tensor:
    """max(d(a, p) − d(a, n) + α, 0), where α is `margin`."""
    return _compute_mean(ops.relu(positive_distances - negative_distances + margin))


def _compute_mean(values: Tensor) -> Tensor:
    """Return 0 instead of NaN for an empty tensor."""
    return ops.divide(ops.sum(values), ops.maximum(ops.cast(ops.size(values), "float32"), 1.0))


LOSSES: dict[LossName, Callable[[Tensor, Tensor, Tensor], Tensor]] = {
    "contrastive": compute_contrastive_loss,
    "energy": compute_energy_loss,
    "triplet": compute_triplet_loss,
}
