"""The JSON of a result on the line: the `result` and `history` topics, and the `results.json` column."""

from ..mode import Mode
from .result import ResultPayload


class RecordPayload(ResultPayload):
    id: int
    boot: int
    seq: int
    mode: Mode
    triggered: bool
    captured: str
    """ISO 8601, in UTC."""
    recipe_number: int
    nearness: float | None
    total_ms: float
    code: int
