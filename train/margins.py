"""Margin schedules."""

from collections.abc import Callable

import numpy as np

from .config import MarginConfig
from .data.dataset import EmbeddedSubset
from .distances import Distance


def compute_margin(
    epoch_index: int,
    epoch_count: int,
    config: MarginConfig,
    distance: Distance,
    embed_subset: Callable[[], EmbeddedSubset],
) -> float:
    """Return the margin of the zero-based `epoch_index`.

    `embed_subset` embeds a subset of the training images with the current weights. Only `clusters` calls it.
    """
    if config.schedule == "fixed" or epoch_index < config.hold_epochs:
        return config.start
    if config.schedule == "linear":
        fraction = (epoch_index + 1 - config.hold_epochs) / (epoch_count - config.hold_epochs)
        return config.start + fraction * (config.end - config.start)
    return compute_cluster_margin(embed_subset(), distance)


def compute_cluster_margin(subset: EmbeddedSubset, distance: Distance) -> float:
    """Return the midpoint of the mean class diameter and the smallest distance between two class centroids.

    A diameter is twice the mean distance to the centroid, which is robust against a single outlier.
    """
    clusters = [subset.embeddings[subset.labels == label] for label in np.unique(subset.labels)]
    centroids = np.stack([cluster.mean(axis=0) for cluster in clusters])
    diameters = [2 * np.mean(distance.function(cluster, centroid)) for cluster, centroid in zip(clusters, centroids)]
    centroid_distances = np.asarray(distance.compute_matrix(centroids))[np.triu_indices(len(centroids), k=1)]
    return float(np.mean(diameters) + centroid_distances.min()) / 2
