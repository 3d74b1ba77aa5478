import numpy as np
import pytest

from siamese_edge.train.config import MarginConfig
from siamese_edge.train.data.dataset import EmbeddedSubset
from siamese_edge.train.distances import DISTANCES
from siamese_edge.train.margins import compute_margin


def compute_schedule(epoch_count, **config):
    embeddings = np.array([[-1], [1], [8], [12], [27], [33]], np.float32)
    subset = EmbeddedSubset(embeddings, np.array([0, 0, 1, 1, 2, 2]), np.arange(6))
    return [
        compute_margin(epoch_index, epoch_count, MarginConfig(**config), DISTANCES["l1"], lambda: subset)
        for epoch_index in range(epoch_count)
    ]


def test_fixed_margin_is_constant():
    assert compute_schedule(20, start=0.7) == [0.7] * 20


def test_linear_margin_holds_then_reaches_end_in_last_epoch():
    expected = [0.5] * 10 + [0.5 + 0.07 * step for step in range(1, 11)]
    assert compute_schedule(20, schedule="linear", start=0.5, hold_epochs=10, end=1.2) == pytest.approx(expected)


def test_cluster_margin_is_midpoint_of_mean_diameter_and_smallest_centroid_distance():
    mean_diameter, centroid_distance = (2 + 4 + 6) / 3, 10
    expected = [1.0, (mean_diameter + centroid_distance) / 2]
    assert compute_schedule(2, schedule="clusters", hold_epochs=1) == pytest.approx(expected)
