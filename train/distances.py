"""Distances between embeddings. Each function reduces the last axis and broadcasts over the others."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from keras import ops

from ..edge.model.bundle import Metric
from .config import DistanceName

Tensor = Any
EPSILON = 1e-7


def compute_squared_euclidean_distance(a: Tensor, b: Tensor) -> Tensor:
    return ops.sum(ops.square(a - b), axis=-1)


def compute_euclidean_distance(a: Tensor, b: Tensor) -> Tensor:
    """`EPSILON` under the root keeps the gradient finite for equal embeddings."""
    return ops.sqrt(compute_squared_euclidean_distance(a, b) + EPSILON)


def compute_cosine_distance(a: Tensor, b: Tensor) -> Tensor:
    """0 for equal directions, 2 for opposite ones."""
    return ops.subtract(1.0, ops.sum(ops.multiply(ops.normalize(a), ops.normalize(b)), axis=-1))


def compute_l1_distance(a: Tensor, b: Tensor) -> Tensor:
    return ops.sum(ops.abs(a - b), axis=-1)


@dataclass(frozen=True)
class Distance:
    function: Callable[[Tensor, Tensor], Tensor]
    metric: Metric
    """The bundle metric that ranks neighbors in the same order as `function`."""

    def compute_matrix(self, embeddings: Tensor) -> Tensor:
        """Return the (n, n) pairwise distances of (n, channels) embeddings."""
        return self.function(embeddings[:, None], embeddings[None])


DISTANCES: dict[DistanceName, Distance] = {
    "euclidean": Distance(compute_euclidean_distance, "euclidean"),
    "squared-euclidean": Distance(compute_squared_euclidean_distance, "euclidean"),
    "cosine": Distance(compute_cosine_distance, "cosine"),
    "l1": Distance(compute_l1_distance, "l1"),
}
