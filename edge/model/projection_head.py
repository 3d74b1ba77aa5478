"""The Siamese projection head: a two-layer perceptron applied to a patch and to its nearest good patch.

It learns which differences between the two indicate a fault. It trains in NumPy, so teaching needs no TensorFlow.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.types import Float32Array

HIDDEN_SIZE = 128
OUTPUT_SIZE = 32
MARGIN = 1.0  # of the contrastive loss


class ProjectionHead(NamedTuple):
    hidden_weights: Float32Array
    """Shape (channels, HIDDEN_SIZE)."""
    bias: Float32Array
    """Shape (HIDDEN_SIZE,)."""
    output_weights: Float32Array
    """Shape (HIDDEN_SIZE, OUTPUT_SIZE)."""

    @classmethod
    def initialize(cls, channel_count: int, rng: np.random.Generator) -> "ProjectionHead":
        """Return a head with random weights, for inputs whose L2 norm is about 1."""
        hidden_weights = rng.standard_normal((channel_count, HIDDEN_SIZE), np.float32) * 0.3
        output_weights = rng.standard_normal((HIDDEN_SIZE, OUTPUT_SIZE), np.float32) * (0.15 / HIDDEN_SIZE**0.5)
        return cls(hidden_weights, np.zeros(HIDDEN_SIZE, np.float32), output_weights)

    @classmethod
    def zeros(cls, channel_count: int) -> "ProjectionHead":
        """Return a head whose distances are all zero, for a recipe without good or without fault exemplars."""
        shapes = (channel_count, HIDDEN_SIZE), HIDDEN_SIZE, (HIDDEN_SIZE, OUTPUT_SIZE)
        return cls(*(np.zeros(shape, np.float32) for shape in shapes))

    def embed(self, patches: Float32Array) -> Float32Array:
        """Map `patches` (n, channels) to (n, OUTPUT_SIZE)."""
        return self._compute_hidden(patches) @ self.output_weights

    def compute_gradient(
        self, left: Float32Array, right: Float32Array, is_positive: NDArray[np.bool_]
    ) -> "ProjectionHead":
        """Return the gradient of the contrastive loss for the pairs `left` and `right`, both (pairs, channels).

        With d the distance between a pair's outputs, the loss is the mean of d^2 where `is_positive` (pairs,) is set,
        and of max(MARGIN - d, 0)^2 elsewhere.
        """
        left_hidden, right_hidden = self._compute_hidden(left), self._compute_hidden(right)
        hidden_difference = left_hidden - right_hidden
        output_difference = hidden_difference @ self.output_weights
        distance = np.sqrt(np.einsum("po,po->p", output_difference, output_difference) + 1e-12)
        scale = np.where(is_positive, np.float32(1), np.minimum(1 - MARGIN / distance, 0)) * (2 / len(is_positive))
        output_gradient = output_difference * scale[:, None]
        hidden_gradient = output_gradient @ self.output_weights.T
        left_gradient, right_gradient = hidden_gradient * (left_hidden > 0), hidden_gradient * (right_hidden > 0)
        return ProjectionHead(
            left.T @ left_gradient - right.T @ right_gradient,
            (left_gradient - right_gradient).sum(axis=0),
            hidden_difference.T @ output_gradient,
        )

    def _compute_hidden(self, patches: Float32Array) -> Float32Array:
        return np.maximum(patches @ self.hidden_weights + self.bias, 0)
