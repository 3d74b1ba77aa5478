"""Conversion of the station's objects to the response schemas that several routes share."""

from collections.abc import Iterable

from ..core.confirmation import AffectedImage
from ..core.record import Record
from ..core.schemas.http_responses import AffectedImageSummary, FaultMatch, ResultSummary


def summarize_record(record: Record, has_image: bool) -> ResultSummary:
    result = record.result
    match = next(iter(result.matches), None)
    return ResultSummary(
        id=record.id,
        time=record.captured,
        verdict=result.verdict,
        score=result.score,
        threshold=result.threshold,
        normalized_score=record.normalized_score,
        fault=result.fault,
        match=match and FaultMatch(fault=match.fault, distance=match.distance, exemplar_id=match.exemplar),
        reason=result.reason,
        reason_code=result.reason_code and result.reason_code.value,
        trigger=result.trigger,
        recipe=result.recipe,
        revision=result.revision,
        mode=record.mode,
        latency_ms=result.latency_ms,
        has_image=has_image,
    )


def summarize_affected_images(images: Iterable[AffectedImage]) -> list[AffectedImageSummary]:
    return [
        AffectedImageSummary(id=image.id, name=image.name, label=image.label, effect=image.effect) for image in images
    ]
