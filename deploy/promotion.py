"""Replaces a station's encoder with one that has passed a gate. Needs no TensorFlow.

`swap_encoder` applies the rules for any change of a recipe on top of these gates: every faulty check part must be
`nok`, and a fault exemplar that would start to pass raises ConfirmationRequiredError unless `force` is set.
"""

import logging
import tempfile
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..calibration.gate import ValidationMetrics, is_significant_improvement, is_within_tolerance
from ..calibration.quantize import calibrate_bundle
from ..edge.backends import open_backend
from ..edge.core.errors import UserError
from ..edge.core.recipe import Recipe
from ..edge.core.types import Image
from ..edge.model.bundle import TRANSFORMER_DIRECTORY_NAME, Bundle
from ..edge.model.interface import Backend
from ..edge.preprocessing.preprocessor import Preprocessor
from ..edge.station.encoders import swap_encoder
from ..edge.station.station import Station
from ..edge.station.validation import ValidationReport
from ..edge.storage.audit import get_local_user
from .transformer import add_transformer

logger = logging.getLogger(__name__)

CALIBRATION_TILE_COUNT = 32
MIN_CALIBRATION_TILES_PER_RECIPE = 4


@dataclass(frozen=True)
class PromotionResult:
    is_promoted: bool
    reason: str
    """A clause without a final period, in which "one" or "it" refers to an encoder."""


def promote_encoder(station: Station, candidate: Bundle, *, force: bool = False) -> PromotionResult:
    """Make `candidate` live if it beats the live encoder on the exemplars that neither was trained on.

    A station without a transformer gets the candidate's, whether or not the candidate is promoted. A candidate without
    one inherits the station's.
    """
    if candidate.transformer and add_transformer(station, candidate.transformer):
        logger.info("Added the bundle's transformer to the station, so the profile accurate is now available.")
    if candidate.id == station.bundle.id:
        return PromotionResult(False, "the station already runs this one")
    with tempfile.TemporaryDirectory() as temporary_directory:
        if not candidate.transformer and (transformer := station.bundle.transformer):
            bundle_directory = Path(temporary_directory, "bundle")
            transformer.copy_to(bundle_directory / TRANSFORMER_DIRECTORY_NAME)
            candidate = candidate.copy_to(bundle_directory)
        return _compare_and_swap(station, candidate, force)


def _compare_and_swap(station: Station, candidate: Bundle, force: bool) -> PromotionResult:
    live_bundle = station.bundle
    training_ids = {*live_bundle.manifest.trained_on, *candidate.manifest.trained_on}
    with tempfile.TemporaryDirectory() as cache_directory:
        live_reports = _validate_recipes(station, station.backend)
        candidate_backend = open_backend(station.settings.backend, candidate, Path(cache_directory))
        candidate_reports = _validate_recipes(station, candidate_backend)
    live_metrics = _compute_metrics("live", live_reports, training_ids)
    candidate_metrics = _compute_metrics("new", candidate_reports, training_ids)
    if unrejected := [check.result for report in candidate_reports for check in report.unrejected_faults]:
        result = unrejected[0]
        return PromotionResult(
            False, f"the new one gives `{result.verdict}` instead of `nok` for the faulty check part {result.source}"
        )
    if not is_significant_improvement(candidate_metrics, live_metrics):
        return PromotionResult(False, "the new one is not significantly better on the held-out exemplars")
    summary = "; ".join(
        f"{new.recipe_name}: {new} (before: {old})" for new, old in zip(candidate_metrics, live_metrics)
    )
    swap_encoder(station, candidate, get_local_user(), summary, force=force)
    return PromotionResult(True, "it is better on the held-out exemplars")


def recalibrate_encoder(station: Station, *, force: bool = False) -> Bundle:
    """Fit the INT8 ranges on the station's exemplars, and make them live if they are as accurate as FP32."""
    int8_backend_name = "tensorrt-int8" if station.settings.backend.startswith("tensorrt") else "cpu-int8"
    with tempfile.TemporaryDirectory() as temporary_directory:
        work_directory = Path(temporary_directory)
        bundle = calibrate_bundle(station.bundle, work_directory / "bundle", collect_calibration_tiles(station))
        fp32_metrics, int8_metrics = (
            _compute_metrics(
                name, _validate_recipes(station, open_backend(name, bundle, work_directory)), bundle.manifest.trained_on
            )
            for name in ("cpu-fp32", int8_backend_name)
        )
        for int8, fp32 in zip(int8_metrics, fp32_metrics):
            if not is_within_tolerance(int8, fp32):
                raise UserError(
                    f"On the recipe {int8.recipe_name!r}, INT8 is worse than FP32 ({int8}, against {fp32}), so nothing "
                    "changed. Keep the current ranges, or set the back end to cpu-fp32 or tensorrt-fp16."
                )
        swap_encoder(station, bundle, get_local_user(), "INT8 ranges from the station's exemplars", force=force)
    return station.bundle


def collect_calibration_tiles(station: Station) -> list[Image]:
    """Return about `CALIBRATION_TILE_COUNT` random uint8 tiles from all recipes, preprocessed as in inspection."""
    recipes, tiles, rng = list_taught_recipes(station), [], np.random.default_rng(0)
    tiles_per_recipe = max(MIN_CALIBRATION_TILES_PER_RECIPE, CALIBRATION_TILE_COUNT // len(recipes))
    for recipe in recipes:
        preprocessor = Preprocessor.from_recipe(recipe, station.read_exemplar, station.bundle.manifest.input_size)
        for index in rng.permutation(len(recipe.exemplars))[:tiles_per_recipe]:
            exemplar_tiles, _ = preprocessor.extract_tiles(station.read_exemplar(recipe.exemplars[index]))
            tiles.append(exemplar_tiles[rng.integers(len(exemplar_tiles))].image)
    return tiles


def list_taught_recipes(station: Station) -> list[Recipe]:
    """Return the recipes that have exemplars, or raise UserError if there are none."""
    if recipes := [recipe for recipe in station.list_recipes() if recipe.exemplars]:
        return recipes
    raise UserError("The station has no exemplars yet. Teach some with `siamese-edge register`.")


def _validate_recipes(station: Station, backend: Backend) -> list[ValidationReport]:
    return [station.validate_recipe(recipe, backend) for recipe in station.list_recipes() if recipe.exemplars]


def _compute_metrics(
    log_label: str, reports: list[ValidationReport], training_ids: Collection[str]
) -> list[ValidationMetrics]:
    all_metrics = [ValidationMetrics.from_report(report, training_ids) for report in reports]
    for metrics in all_metrics:
        logger.info("Recipe %s, %s: %s.", metrics.recipe_name, log_label, metrics)
    return all_metrics
