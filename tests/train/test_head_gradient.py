"""The projection head is trained in NumPy with an analytic gradient, which TensorFlow verifies here."""

import numpy as np
import pytest
import tensorflow as tf

from siamese_edge.edge.model.projection_head import MARGIN, ProjectionHead
from siamese_edge.train.distances import compute_euclidean_distance
from siamese_edge.train.losses import compute_contrastive_loss


@pytest.mark.parametrize("seed", range(3))
def test_head_gradient_matches_keras_contrastive_loss(seed):
    rng = np.random.default_rng(seed)
    head = ProjectionHead.initialize(12, rng)
    head = head._replace(bias=rng.normal(0, 0.3, head.bias.shape).astype(np.float32))
    left, right = rng.standard_normal((2, 40, 12), np.float32)
    # Scale the output so that half of the negative pairs lie beyond the margin.
    scale = MARGIN / np.median(np.linalg.norm(head.embed(left) - head.embed(right), axis=1)[20:])
    head = head._replace(output_weights=head.output_weights * np.float32(scale))
    is_positive = np.arange(40) < 20

    hidden_weights, bias, output_weights = variables = [tf.Variable(array) for array in head]
    with tf.GradientTape() as tape:
        embeddings = [tf.nn.relu(inputs @ hidden_weights + bias) @ output_weights for inputs in (left, right)]
        distances = compute_euclidean_distance(*embeddings)
        loss = compute_contrastive_loss(distances[:20], distances[20:], MARGIN)
    gradients = zip(head.compute_gradient(left, right, is_positive), tape.gradient(loss, variables), strict=True)
    for actual, expected in gradients:
        np.testing.assert_allclose(actual, expected, atol=1e-4 * np.abs(expected).max())
