"""The rows that `siamese-edge history` prints as JSON and exports as CSV."""

from .record import RecordPayload


class HistoryRowPayload(RecordPayload):
    image: str | None
    """The path of the stored image."""


class SimilarRowPayload(HistoryRowPayload):
    likeness: float
    """The cosine similarity to the image given with `--like`."""


_LEADING_COLUMNS = ("id", "captured", "verdict", "fault", "score", "threshold", "trigger", "recipe")
_TRAILING_COLUMNS = (
    "source", "matches", "box", "reason", "revision", "backend", "latency_ms", "boot", "seq", "mode", "triggered",
    "recipe_number", "nearness", "total_ms", "code", "image", "reason_code", "profile",
)  # fmt: skip

# Spreadsheets refer to columns by position, so a new column goes at the end.
RESULT_CSV_COLUMNS = (*_LEADING_COLUMNS, *_TRAILING_COLUMNS)
SIMILAR_CSV_COLUMNS = (*_LEADING_COLUMNS, "likeness", *_TRAILING_COLUMNS)
COUNTERS_CSV_COLUMNS = ("lot", "since", "total", "ok", "nok", "error", "faults")
