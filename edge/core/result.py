"""The outcome of one inspection."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .reason_codes import ReasonCode
from .recipe import Profile
from .schemas.result import MatchPayload, ResultPayload
from .types import Box, Float32Array, Verdict


@dataclass(frozen=True)
class Match:
    """A part's distance to a taught fault, and the id of that fault's nearest exemplar."""

    fault: str
    distance: float
    exemplar: str


@dataclass(frozen=True)
class Result:
    """`score` is set unless the verdict is `error`, `fault` and `box` only for `nok`, and `reason` only for `error`."""

    source: str
    verdict: Verdict
    score: float | None = None
    threshold: float | None = None
    fault: str | None = None
    matches: tuple[Match, ...] = ()
    box: Box | None = None
    reason: str | None = None
    trigger: int | None = None
    recipe: str | None = None
    revision: int | None = None
    backend: str | None = None
    latency_ms: float = 0.0
    reason_code: ReasonCode | None = None
    profile: Profile | None = None
    """The profile of the gallery in use. None without a gallery, and in results stored before profiles existed."""
    heat: Float32Array | None = field(default=None, repr=False, compare=False)
    """The (rows, columns) anomaly map of the whole frame: 0 is typical of good parts, and 1 is about the threshold."""
    embedding: Float32Array | None = field(default=None, repr=False, compare=False)
    """A unit vector that describes the image and its most anomalous patches. Comparable within one encoder."""

    def to_dict(self) -> ResultPayload:
        """Return the published JSON fields, which exclude `heat` and `embedding`."""
        return ResultPayload(
            source=self.source,
            verdict=self.verdict,
            score=self.score,
            threshold=self.threshold,
            fault=self.fault,
            matches=[
                MatchPayload(fault=match.fault, distance=match.distance, exemplar=match.exemplar)
                for match in self.matches
            ],
            box=self.box,
            reason=self.reason,
            reason_code=self.reason_code.value if self.reason_code else None,
            trigger=self.trigger,
            recipe=self.recipe,
            revision=self.revision,
            backend=self.backend,
            profile=self.profile,
            latency_ms=self.latency_ms,
        )

    @classmethod
    def from_dict(cls, payload: Mapping[str, Any]) -> "Result":
        """The inverse of `to_dict`. Other keys are ignored. An error without a known code gets `unspecified`."""
        reason_code = next((code for code in ReasonCode if code == payload.get("reason_code")), ReasonCode.UNSPECIFIED)
        return cls(
            source=payload["source"],
            verdict=payload["verdict"],
            score=payload["score"],
            threshold=payload["threshold"],
            fault=payload["fault"],
            matches=tuple(Match(match["fault"], match["distance"], match["exemplar"]) for match in payload["matches"]),
            box=Box(*payload["box"]) if payload["box"] else None,
            reason=payload["reason"],
            reason_code=reason_code if payload["verdict"] == "error" else None,
            trigger=payload["trigger"],
            recipe=payload["recipe"],
            revision=payload["revision"],
            backend=payload["backend"],
            profile=payload.get("profile"),
            latency_ms=payload["latency_ms"],
        )
