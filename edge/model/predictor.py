"""Runs a gallery on a frame: each scorer in turn, then the score normalizer and the fault classifier."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from ..core.errors import UserError
from ..core.reason_codes import ReasonCode
from ..core.result import Match
from ..core.types import UNKNOWN, Float32Array, Image, Size
from ..preprocessing.geometry import compute_resize_transform
from ..preprocessing.tiler import Tile, convert_to_encoder_input
from .bundle import EncoderKind
from .gallery import Gallery, Scorer
from .held_out import is_accepted
from .interface import Backend, BackendError, TileOutput
from .pixel_scorer import PixelFeatures, convert_ratio_to_score
from .scoring import compute_top_k_means
from .variation_model import compute_peak_deviation

MAX_BATCH_SIZE = 8  # tiles; the embeddings of each take about 1 MB
MIN_MAPPED_RATIO = 0.8  # of the pixel scorer's limits; below it, its maps would only add noise to the anomaly map


@dataclass(frozen=True)
class PatchScores:
    """One scorer's contribution to the anomaly map."""

    tiles: Sequence[Tile]
    scores: Sequence[Float32Array]
    """For each tile, shape (patches,) in row-major order: 0 for a patch equal to a good one, 1 at the threshold."""
    grid: Size


@dataclass(frozen=True)
class Prediction:
    score: float
    is_accepted: bool
    matches: tuple[Match, ...]
    """The nearest exemplar of each taught fault, by increasing distance."""
    fault: str
    """The predicted fault or `unknown`, also for an accepted frame."""
    embedding: Float32Array
    """The scorers' `TileOutput.embedding` of their most anomalous tiles, concatenated and scaled to unit length."""
    patch_scores: tuple[PatchScores, ...]
    """One for each scorer, then those of the pixel scorer."""


@dataclass(frozen=True)
class _PixelScores:
    background_score: float = -math.inf
    deviation_score: float = -math.inf
    maps: Sequence[PatchScores] = ()


class Predictor:
    """A gallery loaded on a back end. It keeps its encoders and matchers in memory, and is thread-safe."""

    def __init__(self, gallery: Gallery, backend: Backend) -> None:
        transformer_id = gallery.transformer_id and backend.bundle.get_encoder(EncoderKind.TRANSFORMER).id
        if (gallery.fingerprint, gallery.transformer_id) != (backend.fingerprint, transformer_id):
            raise UserError("The gallery was compiled with another encoder or back end. Open the station again.")
        self._gallery = gallery
        self._scorers = [_LoadedScorer(scorer, backend) for scorer in gallery.scorers]

    def predict(self, image: Image, threshold: float | None) -> Prediction:
        """Score a gray (height, width) or BGR (height, width, 3) frame. With `threshold` None, none is accepted.

        Raises UserError if the frame fails validation or gets no finite score, and BackendError if the back end fails.
        """
        gallery, normalizer = self._gallery, self._gallery.normalizer
        tiles_by_scorer = [gallery.preprocessor.extract_validated_tiles(image, gallery.quality_limits)]
        for scorer in gallery.scorers[1:]:
            tiles_by_scorer.append(replace(gallery.preprocessor, tiler=scorer.tiler).extract_tiles(image)[0])
        outputs_by_scorer = [scorer.match_tiles(tiles) for scorer, tiles in zip(self._scorers, tiles_by_scorer)]
        top_k_means = [compute_top_k_means([tile.patch_distances for tile in outputs]) for outputs in outputs_by_scorer]
        score = normalizer.compute_score(np.concatenate(top_k_means))
        if not math.isfinite(score):
            raise UserError(
                f"The score is {score}: the encoder returned values that are not finite. Run `siamese-edge doctor`.",
                reason_code=ReasonCode.SCORE_NOT_FINITE,
            )
        pixels = self._score_pixels(image, tiles_by_scorer[0])
        # The classifier sees only the tiles, so it cannot name a cause outside them.
        has_outside_cause = pixels.background_score > score and is_accepted(score, threshold)
        score = max(score, pixels.background_score, pixels.deviation_score)
        if accepted := is_accepted(score, threshold):
            gallery.preprocessor.validate_range(image)

        patch_scores, peak_outputs = [], []
        for index, (scorer, tiles, outputs) in enumerate(zip(gallery.scorers, tiles_by_scorer, outputs_by_scorer)):
            scores = [normalizer.compute_patch_scores(index, output.patch_distances, threshold) for output in outputs]
            patch_scores.append(PatchScores(tiles, scores, scorer.grid))
            peak_outputs.append(outputs[np.argmax([tile_scores.max() for tile_scores in scores])])
        matches, fault = gallery.classifier.classify([output.fault_distances for output in peak_outputs])
        if has_outside_cause and not accepted:
            fault = UNKNOWN
        embedding = np.concatenate([output.embedding[0] for output in peak_outputs])
        embedding /= max(np.linalg.norm(embedding), np.float32(1e-9))
        return Prediction(score, accepted, matches, fault, embedding, (*patch_scores, *pixels.maps))

    def _score_pixels(self, image: Image, tiles: Sequence[Tile]) -> _PixelScores:
        scorer, maps = self._gallery.pixel_scorer, []
        if (features := PixelFeatures.from_frame(self._gallery.preprocessor, image, tiles)) is None:
            return _PixelScores()
        background_ratios = scorer.compute_background_ratios(features)
        if (background_ratio := float(background_ratios.max())) >= MIN_MAPPED_RATIO:
            grid = Size(*(side // 4 for side in Size.of(background_ratios)))
            blank = np.zeros(grid[::-1], np.uint8)
            frame_tile = Tile(blank, 0, compute_resize_transform(grid, Size.of(image)), blank)
            maps.append(PatchScores([frame_tile], [_pool_ratios(background_ratios, grid)], grid))
        deviation_ratios = scorer.compute_deviation_ratios(features)
        deviation_ratio = 0.0 if deviation_ratios is None else compute_peak_deviation(deviation_ratios)
        if deviation_ratios is not None and deviation_ratio >= MIN_MAPPED_RATIO:
            grid = self._gallery.scorers[0].grid
            scores = [_pool_ratios(ratios, grid) for ratios in np.split(deviation_ratios, len(tiles))]
            maps.append(PatchScores(tiles, scores, grid))
        return _PixelScores(convert_ratio_to_score(background_ratio), convert_ratio_to_score(deviation_ratio), maps)


def _pool_ratios(ratios: Float32Array, grid: Size) -> Float32Array:
    """Return the local maxima of a (rows, columns) map on the coarser `grid`, of shape (patches,)."""
    return cv2.resize(cv2.dilate(ratios, np.ones((3, 3), np.uint8)), grid, interpolation=cv2.INTER_AREA).ravel()


class _LoadedScorer:
    def __init__(self, scorer: Scorer, backend: Backend) -> None:
        spec = scorer.matcher_spec
        self._backend_name = backend.name
        self._encoder = backend.load_encoder(spec.encoder_kind, spec.tile_size)
        self._matcher = backend.create_matcher(spec)

    def match_tiles(self, tiles: Sequence[Tile]) -> list[TileOutput]:
        outputs = []
        for start in range(0, len(tiles), MAX_BATCH_SIZE):
            batch = tiles[start : start + MAX_BATCH_SIZE]
            images = np.concatenate([convert_to_encoder_input(tile.image) for tile in batch], dtype=np.uint8)
            try:
                outputs += self._matcher.match(self._encoder.encode(images), [tile.tile_index for tile in batch])
            except Exception as error:
                cause = " ".join(f"{type(error).__name__}: {error}".split())
                raise BackendError(
                    f"The back end {self._backend_name} failed: {cause}", reason_code=ReasonCode.BACKEND_FAILED
                ) from error
        return outputs
