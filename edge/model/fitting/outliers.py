"""Finds good exemplars that show something else than the other good ones, such as another product or an empty belt."""

from collections.abc import Sequence

import numpy as np

from ...core.recipe import Recipe
from ...core.types import Float32Array

MIN_GOOD_COUNT = 5
MAX_OUTLIER_RATIO = 0.2
# An outlier's cosine distance to the nearest other good exemplar exceeds both limits.
MIN_OUTLIER_DISTANCE = 0.1
MIN_OUTLIER_MEDIAN_RATIO = 6.0


def find_outlier_ids(recipe: Recipe, mean_embeddings: Sequence[Float32Array]) -> tuple[str, ...]:
    """Return the outliers' ids. `mean_embeddings` has the mean patch embedding (channels,) of each exemplar.

    Two exemplars of a rare variant are each other's nearest, so neither is an outlier.
    """
    good_indices = [index for index, exemplar in enumerate(recipe.exemplars) if exemplar.is_good]
    if len(good_indices) < MIN_GOOD_COUNT:
        return ()
    vectors = np.array([mean_embeddings[index] for index in good_indices])
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    similarities = vectors @ vectors.T
    np.fill_diagonal(similarities, -1)
    distances = 1 - similarities.max(axis=1)
    is_outlier = distances > max(MIN_OUTLIER_DISTANCE, MIN_OUTLIER_MEDIAN_RATIO * np.median(distances))
    if is_outlier.mean() > MAX_OUTLIER_RATIO:
        return ()
    outliers = [recipe.exemplars[good_indices[index]] for index in np.flatnonzero(is_outlier)]
    # Boxes refer to the reference, so it cannot be left out.
    required = recipe.reference if recipe.settings.regions or recipe.settings.ignore else None
    return tuple(exemplar.id for exemplar in outliers if exemplar != required)
