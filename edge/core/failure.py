"""The cause of an `error` result, an alert or a rejected command."""

from dataclasses import dataclass

from .reason_codes import ReasonCode


@dataclass(frozen=True)
class Failure:
    """Compare failures by `reason_code`. The `message` may contain measured values."""

    reason_code: ReasonCode
    message: str
