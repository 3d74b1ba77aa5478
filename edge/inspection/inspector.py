"""Inspection of one frame. Every failure gives the verdict `error`, with a reason code."""

import logging
import time
from dataclasses import replace

from ..core.errors import UserError
from ..core.reason_codes import ReasonCode
from ..core.recipe import Recipe
from ..core.result import Result
from ..core.types import Image, Size, Verdict
from ..model.gallery import Gallery
from ..model.interface import Backend, BackendError
from ..model.predictor import Predictor
from ..utils.intensity import IntensityMapping
from .anomaly_map import find_peak_region, merge_anomaly_maps

logger = logging.getLogger(__name__)

NOT_TAUGHT_MESSAGE = "Nothing is taught yet. Teach good parts with `siamese-edge register --good FILE...`."


class Inspector:
    """A recipe's gallery loaded on a back end. It is thread-safe. `gallery` is None if nothing is taught."""

    def __init__(self, recipe: Recipe, gallery: Gallery | None, backend: Backend) -> None:
        self.recipe = recipe
        self.gallery = gallery
        self.backend_error: str | None = None
        """The message of the last back end failure. Once it is set, the process should restart."""
        self.backend = backend
        self._predictor = Predictor(gallery, backend) if gallery else None
        self._threshold = gallery.compute_threshold(recipe.settings) if gallery else None

    @property
    def is_ready(self) -> bool:
        return self.gallery is not None and not self.backend_error

    @property
    def intensity_mapping(self) -> IntensityMapping | None:
        """The recipe's 16-to-8-bit mapping, or None if nothing is taught."""
        return self.gallery.preprocessor.intensity_mapping if self.gallery else None

    def inspect(self, image: Image, source: str = "") -> Result:
        """Inspect a uint8 or uint16 frame, (height, width) gray or (height, width, 3) BGR. This never raises."""
        start_time = time.perf_counter()
        try:
            result = self._compute_result(image, source)
        except UserError as error:
            if isinstance(error, BackendError):
                self.backend_error = str(error)
            result = self.create_error_result(source, str(error), error.reason_code)
        except Exception as error:
            logger.debug("The inspection failed", exc_info=True)
            cause = " ".join(f"{type(error).__name__}: {error}".split())
            result = self.create_error_result(source, f"The inspection failed: {cause}", ReasonCode.INSPECTION_FAILED)
        return replace(result, latency_ms=round(1000 * (time.perf_counter() - start_time), 2))

    def find_image_error(self, image: Image) -> UserError | None:
        """Check the size, bit depth and quality of a frame that need not show a part. The encoder does not run."""
        try:
            if self.gallery:
                self.gallery.preprocessor.extract_validated_tiles(image, self.gallery.quality_limits, expect_part=False)
        except UserError as error:
            return error
        return None

    def create_error_result(self, source: str, reason: str, reason_code: ReasonCode = ReasonCode.UNSPECIFIED) -> Result:
        """Return an `error` result that identifies this recipe, revision and back end."""
        return replace(self._create_result(source, "error"), reason=reason, reason_code=reason_code)

    def _compute_result(self, image: Image, source: str) -> Result:
        if self._predictor is None:
            raise UserError(NOT_TAUGHT_MESSAGE, ReasonCode.NOT_TAUGHT)
        prediction = self._predictor.predict(image, self._threshold)
        anomaly_map = merge_anomaly_maps(prediction.patch_scores, Size.of(image))
        result = replace(
            self._create_result(source, "ok" if prediction.is_accepted else "nok"),
            score=prediction.score,
            matches=prediction.matches,
            heat=anomaly_map,
            embedding=prediction.embedding,
        )
        if prediction.is_accepted:
            return result
        return replace(result, fault=prediction.fault, box=find_peak_region(anomaly_map, Size.of(image)))

    def _create_result(self, source: str, verdict: Verdict) -> Result:
        return Result(
            source,
            verdict,
            threshold=self._threshold,
            recipe=self.recipe.name,
            revision=self.recipe.revision,
            backend=self.backend.name,
            profile=self.gallery.profile if self.gallery else None,
        )
