"""Trains the projection head with AdamW on the contrastive loss."""

import numpy as np

from ..projection_head import ProjectionHead
from .pair_mining import PatchPairs

STEP_COUNT = 150
LEARNING_RATE = 0.02
WEIGHT_DECAY = 1.0
POSITIVE_PAIRS_PER_BATCH = 256
NEGATIVE_PAIRS_PER_BATCH = 128
BATCH_SIZE = POSITIVE_PAIRS_PER_BATCH + NEGATIVE_PAIRS_PER_BATCH
NOISE_NORM = 0.25  # the expected L2 norm of the Gaussian noise added to the first patch of each pair


def train_head(positive_pairs: PatchPairs, negative_pairs: PatchPairs, rng: np.random.Generator) -> ProjectionHead:
    """Return a head that maps `positive_pairs` close together and `negative_pairs` at least its margin apart."""
    channel_count = positive_pairs.patches.shape[1]
    head = ProjectionHead.initialize(channel_count, rng)
    first_moments, second_moments = ([np.zeros_like(weight) for weight in head] for _ in range(2))
    noise_pool = rng.standard_normal((4 * BATCH_SIZE, channel_count), np.float32) * (NOISE_NORM / channel_count**0.5)
    is_positive = np.arange(BATCH_SIZE) < POSITIVE_PAIRS_PER_BATCH
    batches = zip(
        positive_pairs.sample_indices((STEP_COUNT, POSITIVE_PAIRS_PER_BATCH), rng),
        negative_pairs.sample_indices((STEP_COUNT, NEGATIVE_PAIRS_PER_BATCH), rng),
    )
    for step, (positive_indices, negative_indices) in enumerate(batches, 1):
        # Augment the negative pairs: scale the residual (fault patch minus nearest good patch) by U(0.4, 1), and add
        # it to a random interpolation between that neighbor and another good patch.
        strength, interpolation = rng.random((2, NEGATIVE_PAIRS_PER_BATCH, 1), np.float32)
        good_patches, neighbors = positive_pairs.patches[positive_indices], negative_pairs.neighbors[negative_indices]
        backgrounds = neighbors + interpolation * (good_patches[:NEGATIVE_PAIRS_PER_BATCH] - neighbors)
        fault_patches = backgrounds + (0.4 + 0.6 * strength) * (negative_pairs.patches[negative_indices] - neighbors)
        left = np.vstack([good_patches, fault_patches])
        left += noise_pool[rng.integers(0, len(noise_pool), len(left))]
        right = np.vstack([positive_pairs.neighbors[positive_indices], backgrounds])
        gradients = head.compute_gradient(left, right, is_positive)

        # The rate is constant for half of the steps, then decays linearly. Adam's betas are 0.9 and 0.99.
        rate = LEARNING_RATE * min(1, 2 * (STEP_COUNT + 1 - step) / STEP_COUNT)
        corrected_rate = rate * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        for weight, gradient, first_moment, second_moment in zip(head, gradients, first_moments, second_moments):
            first_moment += 0.1 * (gradient - first_moment)
            second_moment += 0.01 * (gradient * gradient - second_moment)
            weight *= 1 - rate * WEIGHT_DECAY
            weight -= corrected_rate * first_moment / (np.sqrt(second_moment) + 1e-8)
    return head
