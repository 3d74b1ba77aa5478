"""Encodes results and the status in the compact formats, which all PLC transports share."""

import json
import re

from ..core.record import Record
from ..core.schemas.compact import (
    FORMAT_VERSION,
    MAX_FAULT_LENGTH,
    RESULT_STRUCT,
    STATUS_STRUCT,
    CompactResult,
    CompactStatus,
)
from ..core.status import Status

_FLOAT32_MAX = 3e38


def encode_result_binary(record: Record) -> bytes:
    """Return the 28-byte big-endian result record."""
    return RESULT_STRUCT.pack(*_build_result(record))


def encode_result_json(record: Record) -> str:
    """Return flat ASCII JSON of under 255 bytes: the fields of `CompactResult`, then `fault`."""
    # Function blocks do not decode escape sequences, so characters that need one are replaced.
    fault = re.sub(r'[^ -~]|["\\]', "?", record.result.fault or "")[:MAX_FAULT_LENGTH]
    return json.dumps({**_build_result(record)._asdict(), "fault": fault}, separators=(",", ":"))


def encode_status_binary(status: Status) -> bytes:
    """Return the 24-byte big-endian status record."""
    return STATUS_STRUCT.pack(*_build_status(status))


def encode_status_json(status: Status) -> str:
    """Return the fields of `CompactStatus` as flat ASCII JSON."""
    return json.dumps(_build_status(status)._asdict(), separators=(",", ":"))


def _build_result(record: Record) -> CompactResult:
    result = record.result
    return CompactResult(
        version=FORMAT_VERSION,
        code=int(record.code),
        trigger=(result.trigger or 0) % 2**32,
        seq=record.seq % 2**32,
        boot=record.boot_id,
        recipe=record.recipe_number % 2**16,
        revision=(result.revision or 0) % 2**16,
        score=_clamp_to_float32(result.score),
        threshold=_clamp_to_float32(result.threshold),
    )


def _build_status(status: Status) -> CompactStatus:
    return CompactStatus(
        version=FORMAT_VERSION,
        ready=int(status.ready),
        busy=int(status.busy),
        error=int(status.error is not None),
        live=int(status.mode == "live"),
        heartbeat=status.heartbeat % 2**16,
        recipe=status.recipe_number % 2**16,
        revision=status.revision % 2**16,
        boot=status.boot_id,
        seq=status.seq % 2**32,
    )


def _clamp_to_float32(value: float | None) -> float:
    return round(min(max(value or 0.0, -_FLOAT32_MAX), _FLOAT32_MAX), 4)
