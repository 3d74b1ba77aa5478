"""The compact result and status formats, which a PLC's function block can parse.

The named tuples are the schemas: their field names are the JSON keys, and their order is the binary layout.
"""

import struct
from typing import NamedTuple

FORMAT_VERSION = 1
RESULT_STRUCT = struct.Struct(">HHIIIHHff")
STATUS_STRUCT = struct.Struct(">HHHHHHHHII")
MAX_FAULT_LENGTH = 32


class CompactResult(NamedTuple):
    """An absent value is 0, since a function block has no null. Integers wrap at the width of their field."""

    version: int
    code: int
    trigger: int
    seq: int
    boot: int
    recipe: int
    revision: int
    score: float
    threshold: float


class CompactStatus(NamedTuple):
    """Flags are 0 or 1. Integers wrap at the width of their field."""

    version: int
    ready: int
    busy: int
    error: int
    live: int
    heartbeat: int
    recipe: int
    revision: int
    boot: int
    seq: int
