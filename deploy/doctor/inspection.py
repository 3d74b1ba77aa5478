"""Checks of the active recipe on the station's back end: loading, accuracy and latency."""

import statistics
import time
from typing import TYPE_CHECKING, cast

import numpy as np

from ...calibration.gate import ValidationMetrics, is_within_tolerance
from ...edge.backends import open_backend
from ...edge.core.errors import UserError
from ...edge.core.types import Size
from ...edge.inspection.inspector import NOT_TAUGHT_MESSAGE, Inspector
from ...edge.model.bundle import EncoderKind
from ...edge.model.interface import Encoder
from ...edge.station.station import Station
from .check_result import CheckResult

if TYPE_CHECKING:
    from ...edge.backends.tensorrt.backend import TensorRtBackend

MAX_TIMING_RUNS = 20
MAX_TIMING_TOTAL_MS = 2000
ENCODER_TIMING_RUNS = 3
MIN_INT8_FRACTION = 0.9


def check_recipe(station: Station, inspector: Inspector) -> CheckResult:
    """Report the active recipe, whose gallery `inspector` has loaded, and the profile of every recipe."""
    recipe = inspector.recipe
    if not inspector.is_ready:
        raise UserError(NOT_TAUGHT_MESSAGE)
    profiles = {other.name: other.settings.effective_profile for other in station.list_recipes()}
    message = (
        f"{recipe.name}, revision {recipe.revision}, with {len(recipe.exemplars)} exemplars. "
        f"Profiles: {', '.join(f'{name} {profile}' for name, profile in profiles.items())}."
    )
    return CheckResult("recipe", "ok", message, profiles)


def check_encoders(station: Station, inspector: Inspector | None) -> CheckResult:
    """Verify the hashes of both encoders' models, and time those that `inspector` runs on one tile."""
    bundle = station.bundle
    needs_transformer = any(recipe.settings.effective_profile == "accurate" for recipe in station.list_recipes())
    scorers = inspector.gallery.scorers if inspector and inspector.gallery else ()
    sentences, values = [], {}
    for kind in EncoderKind:
        if kind == EncoderKind.TRANSFORMER and not (needs_transformer or bundle.transformer):
            sentences.append("There is no transformer, which only the profile accurate needs.")
            continue
        encoder_bundle = bundle.get_encoder(kind)
        for variant in encoder_bundle.manifest.sha256:
            encoder_bundle.read_model(variant)
        sentence = f"{encoder_bundle.manifest.name} matches its hashes"
        if kind < len(scorers):
            tile_size = scorers[kind].tiler.tile_size
            duration_ms = _time_encoder(station.backend.load_encoder(kind, tile_size), tile_size)
            values[f"{kind.name.lower()}_ms"] = round(duration_ms, 3)
            sentence += f" and takes {duration_ms:.1f} ms per tile of {tile_size}"
        sentences.append(f"{sentence}.")
    return CheckResult("encoders", "ok", " ".join(sentences), values)


def check_backend(station: Station) -> CheckResult:
    """Report the back end and, for TensorRT, how many convolutions run in INT8. Loading an engine has verified it."""
    backend = station.backend
    if not backend.name.startswith("tensorrt"):
        return CheckResult("backend", "ok", f"{backend.name} with the encoder {backend.bundle.manifest.name}.")
    int8_count, total_count = min(_get_tensorrt_backend(station).count_int8_convolutions().values())
    message = f"{backend.name} agrees with the CPU. {int8_count} of {total_count} convolutions run in INT8."
    values = {"int8_convolutions": int8_count, "convolutions": total_count}
    if backend.name == "tensorrt-int8" and int8_count < MIN_INT8_FRACTION * total_count:
        remedy = f"That is below {MIN_INT8_FRACTION:.0%}, so tensorrt-fp16 may be faster."
        return CheckResult("backend", "warning", f"{message} {remedy}", values)
    return CheckResult("backend", "ok", message, values)


def check_verdicts(station: Station, inspector: Inspector) -> CheckResult:
    """Compare the back end with FP32 on held-out exemplars and check parts, with the tolerance of calibration."""
    fp32_backend = open_backend("cpu-fp32", station.bundle, station.cache_directory)
    actual, expected = (
        ValidationMetrics.from_report(station.validate_recipe(inspector.recipe, backend))
        for backend in (station.backend, fp32_backend)
    )
    message = f"The engine: {actual}. FP32 on the CPU: {expected}."
    values = {"verdicts": actual.verdict_count, "wrong": actual.error_count, "wrong_in_fp32": expected.error_count}
    if not is_within_tolerance(actual, expected):
        remedy = "Run `siamese-edge calibrate`, or use tensorrt-fp16."
        return CheckResult("verdicts", "failed", f"{message} {remedy}", values)
    return CheckResult("verdicts", "ok", message, values)


def check_timing(station: Station, inspector: Inspector) -> CheckResult:
    """Report the median latency on one exemplar and, for TensorRT, the time of each stage."""
    recipe = inspector.recipe
    image, latencies_ms = station.read_exemplar(recipe.reference or recipe.exemplars[0]), []
    while len(latencies_ms) < MAX_TIMING_RUNS and sum(latencies_ms) < MAX_TIMING_TOTAL_MS:
        result = inspector.inspect(image)
        if result.reason:
            raise UserError(result.reason)
        latencies_ms.append(result.latency_ms)
    total_ms = statistics.median(latencies_ms)
    message, stage_times_ms = f"{total_ms:.1f} ms from frame to verdict.", {}
    if station.backend.name.startswith("tensorrt") and inspector.gallery:
        stage_times_ms = _get_tensorrt_backend(station).measure_stage_times(inspector.gallery, len(latencies_ms))
        message += " Each tile: " + ", ".join(f"{name} {ms:.2f}" for name, ms in stage_times_ms.items()) + " ms."
    values = {f"{name}_ms": round(ms, 3) for name, ms in {"total": total_ms, **stage_times_ms}.items()}
    return CheckResult("timing", "ok", message, values)


def _time_encoder(encoder: Encoder, tile_size: Size) -> float:
    """Return the shortest time in milliseconds to encode one tile and copy its embeddings to the host."""
    tiles, durations_s = np.zeros((1, tile_size.height, tile_size.width, 3), np.uint8), []
    for _ in range(ENCODER_TIMING_RUNS):
        start_time = time.perf_counter()
        np.asarray(encoder.encode(tiles))
        durations_s.append(time.perf_counter() - start_time)
    return 1000 * min(durations_s)


def _get_tensorrt_backend(station: Station) -> "TensorRtBackend":
    return cast("TensorRtBackend", station.backend)
