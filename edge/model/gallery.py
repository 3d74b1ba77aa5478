"""A gallery: the model fitted to one revision of a recipe, with one back end. It can always be rebuilt."""

import hashlib
from dataclasses import dataclass, field

from ..core.recipe import Profile, Recipe, RecipeSettings
from ..core.types import Size
from ..preprocessing.image_quality import ImageQuality
from ..preprocessing.preprocessor import Preprocessor
from ..preprocessing.tiler import Tiler
from .classifier import FaultClassifier
from .held_out import ExemplarScores, HeldOutErrors, count_held_out_errors, is_accepted
from .interface import Backend, MatcherSpec
from .pixel_scorer import PixelScorer
from .scoring import ScoreNormalizer
from .serialization import deserialize, serialize
from .threshold import select_budget_threshold, select_threshold

# Increment it with each change to the method or to a stored dataclass. Galleries and build steps are then rebuilt.
GALLERY_FORMAT_VERSION = 8


@dataclass(frozen=True, eq=False)
class Scorer:
    """The part of a gallery that belongs to one encoder: from a frame's tiles to the distances of each patch."""

    tiler: Tiler
    grid: Size
    """The number of patch columns and rows in a tile."""
    matcher_spec: MatcherSpec


@dataclass(frozen=True, eq=False)
class Gallery:
    fingerprint: str
    """Of the back end that encoded the exemplars. Embeddings of another one are not comparable."""
    preprocessor: Preprocessor
    """Its tiler is that of the first scorer. The other scorers substitute their own."""
    quality_limits: ImageQuality
    """From the good exemplars, or from all exemplars if there is no good one."""
    scorers: tuple[Scorer, ...]
    """The primary encoder's, then the transformer's if there is one."""
    normalizer: ScoreNormalizer
    classifier: FaultClassifier
    exemplar_scores: tuple[ExemplarScores, ...]
    """In the order of the recipe's exemplars, without the outliers."""
    pixel_scorer: PixelScorer = field(default_factory=PixelScorer)
    outlier_ids: tuple[str, ...] = ()
    """The good exemplars that were left out because they are unlike all other good ones."""
    encoder_training_ids: tuple[str, ...] = ()
    """The exemplars whose group an encoder was fine-tuned on. Their held-out scores are biased, and not used."""
    transformer_id: str | None = None
    """The `Bundle.id` of the transformer, if a scorer uses it."""

    @property
    def profile(self) -> Profile:
        """The profile that this gallery runs."""
        return "accurate" if self.transformer_id else "fast"

    @property
    def good_part_count(self) -> int:
        """The number of distinct physical parts among the good exemplars."""
        return len({scores.part_index for scores in self.exemplar_scores if scores.is_good})

    def compute_threshold(self, settings: RecipeSettings) -> float | None:
        """Return the highest score that passes, or None if there is no good exemplar and so nothing passes."""
        unbiased = self._select_unbiased_scores()
        good_scores = [scores.held_out_score or 0 for scores in unbiased if scores.is_good]
        if not good_scores:
            return None
        if settings.threshold is not None:
            return settings.threshold
        if settings.false_reject_budget is not None:
            return select_budget_threshold(good_scores, settings.false_reject_budget / 100)
        fault_scores = [scores.held_out_score or 0 for scores in unbiased if not scores.is_good]
        fault_training_scores = [scores.training_score for scores in self.exemplar_scores if not scores.is_good]
        return select_threshold(good_scores, fault_scores, fault_training_scores, settings.escape_cost)

    def count_held_out_errors(self, settings: RecipeSettings) -> HeldOutErrors:
        """Return the cross-validation errors at the threshold of `settings`, without `encoder_training_ids`."""
        return count_held_out_errors(self._select_unbiased_scores(), self.compute_threshold(settings))

    def find_misclassified_exemplars(self, settings: RecipeSettings) -> tuple[str, ...]:
        """Return the ids of the exemplars that get the wrong verdict from the final model, which has seen them."""
        threshold = self.compute_threshold(settings)
        return tuple(
            scores.exemplar_id
            for scores in self.exemplar_scores
            if is_accepted(scores.training_score, threshold) != scores.is_good
        )

    def to_bytes(self) -> bytes:
        return serialize(self)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Gallery":
        return deserialize(cls, data)

    def _select_unbiased_scores(self) -> list[ExemplarScores]:
        excluded_ids = set(self.encoder_training_ids)
        return [scores for scores in self.exemplar_scores if scores.exemplar_id not in excluded_ids]


def compute_gallery_key(recipe: Recipe, backend: Backend) -> str:
    """Return a hash of all that the gallery of `recipe` on `backend` depends on."""
    bundle, settings = backend.bundle, recipe.settings
    transformer = bundle.transformer if settings.effective_profile == "accurate" else None
    encoders = backend.fingerprint, bundle.manifest.metric, transformer and transformer.id
    key_parts = GALLERY_FORMAT_VERSION, encoders, recipe.exemplars, settings.get_gallery_settings()
    return hashlib.sha256(repr(key_parts).encode()).hexdigest()[:24]
