"""The affine map from one scorer's classification features to the descriptors by which faults are classified."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...core.types import Float32Array
from ..memory_bank import IndexArray
from .graphs import FEATURE_BLOCK_COUNT

MIN_VARIANCE_RATIO = 0.01  # directions with less within-class variance than this fraction of the total barely shrink
BIAS_FEATURE_SCALE = 0.7  # a constant last component, relative to the RMS norm, makes the cosine sensitive to the norm
CENTROID_SHRINKAGE = 0.8  # the fraction by which an exemplar's descriptor moves towards its class centroid


@dataclass(frozen=True)
class FaultFeatures:
    """One scorer's features of the fault exemplars, with one row for each exemplar and augmentation."""

    features: Float32Array
    """Shape (rows, feature size)."""
    labels: NDArray[np.str_]
    exemplar_indices: IndexArray

    def __getitem__(self, row_mask: NDArray[np.bool_]) -> "FaultFeatures":
        return FaultFeatures(self.features[row_mask], self.labels[row_mask], self.exemplar_indices[row_mask])


@dataclass(frozen=True)
class DescriptorProjection:
    matrix: Float32Array
    """Shape (feature size, feature size + 1)."""
    bias: Float32Array
    """Shape (feature size + 1,)."""
    centroid_shrinkage: float = 0.0

    @classmethod
    def create_identity(cls, feature_size: int) -> "DescriptorProjection":
        """Return the projection that appends a zero to the features."""
        return cls(np.eye(feature_size, feature_size + 1, dtype=np.float32), np.zeros(feature_size + 1, np.float32))

    @classmethod
    def create_passthrough(cls, feature_size: int) -> "DescriptorProjection":
        """Keep only the first feature block. For a whole-image encoder that is its embedding, which needs no fit."""
        projection = cls.create_identity(feature_size)
        projection.matrix[feature_size // FEATURE_BLOCK_COUNT :] = 0
        return projection

    @classmethod
    def fit(cls, faults: FaultFeatures) -> "DescriptorProjection":
        """Equalize the feature blocks and apply regularized within-class whitening, for the cosine distance."""
        mean = faults.features.mean(axis=0)
        centered = faults.features - mean
        blocks = centered.reshape(len(centered), FEATURE_BLOCK_COUNT, -1)
        block_norms = np.sqrt((blocks**2).sum(axis=2).mean(axis=0))
        gains = np.repeat(1 / np.maximum(block_norms, 1e-6), blocks.shape[2])
        points = centered * gains
        residuals = (points - _compute_centroids(points, faults.labels)) / np.sqrt(len(points))
        _, stds, axes = np.linalg.svd(residuals, full_matrices=False)
        axis_scales = 1 / np.sqrt(1 + stds**2 / (MIN_VARIANCE_RATIO * FEATURE_BLOCK_COUNT))
        matrix = gains[:, None] * (np.eye(len(mean)) - (axes.T * (1 - axis_scales)) @ axes)
        bias_feature = BIAS_FEATURE_SCALE * np.sqrt(((centered @ matrix) ** 2).sum(axis=1).mean())
        bias = np.append(-mean @ matrix, max(bias_feature, 1e-3))
        return cls(np.pad(matrix, ((0, 0), (0, 1))).astype(np.float32), bias.astype(np.float32), CENTROID_SHRINKAGE)

    @property
    def weights(self) -> dict[str, Float32Array]:
        """The comparison graph's inputs."""
        return {"descriptor_matrix": self.matrix, "descriptor_bias": self.bias}

    def project(self, features: Float32Array) -> Float32Array:
        """Map `features` (n, feature size) to descriptors (n, feature size + 1)."""
        return features @ self.matrix + self.bias

    def compute_fault_descriptors(self, faults: FaultFeatures) -> Float32Array:
        """Return one descriptor for each exemplar, by increasing index: the shrunk mean over its augmentations."""
        descriptors = self.project(faults.features)
        exemplar_means = _compute_centroids(descriptors, faults.exemplar_indices)
        class_means = _compute_centroids(descriptors, faults.labels)
        first_rows = np.unique(faults.exemplar_indices, return_index=True)[1]
        return (exemplar_means + np.float32(self.centroid_shrinkage) * (class_means - exemplar_means))[first_rows]


def _compute_centroids(points: Float32Array, keys: np.ndarray) -> Float32Array:
    """Return, for each of the `points` (n, size), the mean of all points with the same entry in `keys` (n,)."""
    _, key_indices, counts = np.unique(keys, return_inverse=True, return_counts=True)
    sums = np.zeros((len(counts), points.shape[1]), points.dtype)
    np.add.at(sums, key_indices, points)
    return (sums / counts[:, None].astype(points.dtype))[key_indices]
