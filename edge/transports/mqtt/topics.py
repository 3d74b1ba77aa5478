"""The station's topic names, and the payload of the `trigger` topic."""

import re

from ...runtime.transport import TriggerRequest

SUBSCRIBED_SUFFIXES = ("trigger", "command", "status")
MAX_TRIGGER_BYTES = 256
_TRIGGER_PATTERN = re.compile(rb"\s*(\d{1,10})\s*(?:,\s*(\d{1,5})\s*)?\x00*")


def build_topic(station_name: str, suffix: str) -> str:
    return f"siamese-edge/{station_name}/{suffix}"


def parse_trigger(payload: bytes) -> TriggerRequest | None:
    """Parse `17`, or `17,3` to expect recipe 3. Return None if the payload is invalid.

    PLCs pad their strings, so whitespace and trailing zero bytes are allowed.
    """
    match = len(payload) <= MAX_TRIGGER_BYTES and _TRIGGER_PATTERN.fullmatch(payload)
    if not match or int(match[1]) >= 2**32:
        return None
    return TriggerRequest(int(match[1]), int(match[2] or 0) or None)
