"""The JSON of one result, as in `inspect --json`. MQTT messages and the history extend it. Keys may only be added."""

from typing import Literal, TypedDict


class MatchPayload(TypedDict):
    fault: str
    distance: float
    exemplar: str


class ResultPayload(TypedDict):
    source: str
    verdict: Literal["ok", "nok", "error"]
    score: float | None
    threshold: float | None
    fault: str | None
    matches: list[MatchPayload]
    box: tuple[int, int, int, int] | None
    reason: str | None
    reason_code: str | None
    trigger: int | None
    recipe: str | None
    revision: int | None
    backend: str | None
    profile: Literal["fast", "accurate"] | None
    latency_ms: float
