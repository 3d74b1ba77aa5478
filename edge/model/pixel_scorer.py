"""Scores a located part by its pixels, beside the encoders: its variation model, and the edges around it.

Both measures are ratios to a limit that the good exemplars set. No fault exemplar affects them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ..core.types import Float32Array, Image
from ..preprocessing.preprocessor import Preprocessor
from ..preprocessing.tiler import Tile
from .memory_bank import IndexArray
from .variation_model import ReducedTiles, VariationModel, compute_peak_deviation

# The score of a ratio. It is below a typical good score up to half the limit, and above any automatic threshold from
# one and a half times the limit.
SCORE_AT_LIMIT = 3.0
SCORE_SLOPE = 8.0

# The limit for the peak deviation is the largest of these: multiples of the held-out good exemplars', and a minimum.
MEDIAN_DEVIATION_FACTOR = 2.5
MAX_GOOD_FACTOR = 1.25
MIN_DEVIATION_LIMIT = 5.0
MAX_FITTED_EXEMPLARS = 64


@dataclass(frozen=True, eq=False)
class PixelFeatures:
    """What the pixel scorer needs from one frame."""

    reduced_tiles: ReducedTiles | None
    """None unless the part is rigid."""
    background_ratios: Float32Array
    """A small (rows, columns) map of the frame: the edge strength outside the tiles, as a fraction of its limit."""

    @classmethod
    def from_frame(cls, preprocessor: Preprocessor, image: Image, tiles: Sequence[Tile]) -> "PixelFeatures | None":
        """Return None unless `preprocessor`, which extracted the `tiles` from `image`, locates the part."""
        if (locator := preprocessor.aligner.part_locator) is None:
            return None
        background_ratios = locator.measure_background(preprocessor.intensity_mapping.convert(image), tiles)
        return cls(ReducedTiles.from_tiles(tiles) if locator.is_rigid else None, background_ratios)


@dataclass(frozen=True, eq=False)
class PixelScorer:
    variation_model: VariationModel | None = None
    deviation_limit: float = MIN_DEVIATION_LIMIT
    background_scale: float = 1.0
    """Raises the part locator's limit, which a sample of the good exemplars set, until it admits all of them."""

    def compute_background_ratios(self, features: PixelFeatures) -> Float32Array:
        """Return a small (rows, columns) map of the frame, where 1 is the limit."""
        return features.background_ratios / np.float32(self.background_scale)

    def compute_deviation_ratios(self, features: PixelFeatures) -> Float32Array | None:
        """Return (tiles * rows, columns), where 1 is the limit, or None if the part is not rigid."""
        if self.variation_model is None or features.reduced_tiles is None:
            return None
        return self.variation_model.compute_deviations(features.reduced_tiles) / np.float32(self.deviation_limit)


def convert_ratio_to_score(ratio: float) -> float:
    return round(SCORE_AT_LIMIT + SCORE_SLOPE * (ratio - 1), 4)


def fit_pixel_scorer(
    features: Sequence[PixelFeatures], is_good: NDArray[np.bool_], folds: IndexArray
) -> tuple[PixelScorer, list[float], list[float]]:
    """Return the scorer, and each exemplar's held-out and training score. The arguments have one entry each."""
    held_out_peaks, training_peaks = np.zeros((2, len(features)))
    scorer, reduced = PixelScorer(), [one.reduced_tiles for one in features if one.reduced_tiles]
    fitted_indices = np.flatnonzero(is_good)[-MAX_FITTED_EXEMPLARS:]
    if reduced and len(set(folds[fitted_indices])) > 1:
        model = VariationModel.fit([reduced[index] for index in fitted_indices])
        training_peaks[:] = held_out_peaks[:] = [
            compute_peak_deviation(model.compute_deviations(one)) for one in reduced
        ]
        for fold in set(folds[fitted_indices]):
            is_held_out = folds[fitted_indices] == fold
            fold_model = VariationModel.fit([reduced[index] for index in fitted_indices[~is_held_out]])
            for index in fitted_indices[is_held_out]:
                held_out_peaks[index] = compute_peak_deviation(fold_model.compute_deviations(reduced[index]))
        good_peaks = held_out_peaks[is_good]
        limits = MEDIAN_DEVIATION_FACTOR * np.median(good_peaks), MAX_GOOD_FACTOR * good_peaks.max()
        scorer = PixelScorer(model, float(max(*limits, MIN_DEVIATION_LIMIT)))
    background_peaks = np.array([one.background_ratios.max() for one in features])
    scorer = replace(scorer, background_scale=max(1.0, MAX_GOOD_FACTOR * float(background_peaks[is_good].max())))
    background_ratios = background_peaks / scorer.background_scale
    held_out_scores, training_scores = (
        [
            convert_ratio_to_score(ratio)
            for ratio in np.maximum(peaks / scorer.deviation_limit, background_ratios).tolist()
        ]
        for peaks in (held_out_peaks, training_peaks)
    )
    return scorer, held_out_scores, training_scores
