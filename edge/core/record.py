"""A result with its id, timing and mode on the line. The daemon publishes records, and the history stores them."""

import json
from dataclasses import dataclass
from datetime import datetime, timezone
from enum import IntEnum

from .mode import Mode
from .result import Result
from .schemas.record import RecordPayload
from .types import Image


class Code(IntEnum):
    """The result code that the PLC acts on. Only PASS lets a part through, and a zeroed register is NONE."""

    NONE = 0
    PASS = 1
    REJECT = 2
    ERROR = 3
    SHADOW_OK = 11
    SHADOW_NOK = 12
    SHADOW_ERROR = 13
    UNTRIGGERED_OK = 21
    UNTRIGGERED_NOK = 22
    UNTRIGGERED_ERROR = 23


@dataclass(frozen=True)
class Record:
    result: Result
    id: int
    """Increases monotonically across restarts. Commands and the history identify a result by it."""
    boot_id: int
    """A random number that identifies the run of the daemon."""
    seq: int
    """The sequence number within that run, from 1."""
    mode: Mode
    triggered: bool
    captured: float
    """Unix time in seconds. The wall clock may be stepped, so it is never used for ordering or for deadlines."""
    recipe_number: int
    normalized_score: float | None = None
    """The score on a scale where the median good exemplar is 0 and the threshold is 1."""
    total_ms: float = 0.0
    """The time from the trigger, or from the frame if there is no trigger, to this record."""

    @property
    def code(self) -> Code:
        offset = 10 if self.mode == "shadow" else 0 if self.triggered else 20
        return Code(offset + {"ok": 1, "nok": 2, "error": 3}[self.result.verdict])

    def to_dict(self) -> RecordPayload:
        return {
            **self.result.to_dict(),
            "id": self.id,
            "boot": self.boot_id,
            "seq": self.seq,
            "mode": self.mode,
            "triggered": self.triggered,
            "captured": format_timestamp(self.captured),
            "recipe_number": self.recipe_number,
            "nearness": self.normalized_score,
            "total_ms": self.total_ms,
            "code": int(self.code),
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict())

    @classmethod
    def from_json(cls, text: str) -> "Record":
        payload: RecordPayload = json.loads(text)
        return cls(
            Result.from_dict(payload),
            id=payload["id"],
            boot_id=payload["boot"],
            seq=payload["seq"],
            mode=payload["mode"],
            triggered=payload["triggered"],
            captured=datetime.fromisoformat(payload["captured"]).timestamp(),
            recipe_number=payload["recipe_number"],
            normalized_score=payload["nearness"],
            total_ms=payload["total_ms"],
        )


@dataclass(frozen=True)
class Inspection:
    """A record and the frame that was inspected. An `error` result may have no frame."""

    record: Record
    image: Image | None


def format_timestamp(unix_time_s: float) -> str:
    """Return ISO 8601 in UTC, with milliseconds."""
    return datetime.fromtimestamp(unix_time_s, timezone.utc).isoformat(timespec="milliseconds")
