"""The result of one check, and the conversion of an exception into a failed result."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from ...edge.core.errors import UserError
from ...edge.core.schemas.doctor import CheckPayload, CheckStatus


@dataclass(frozen=True)
class CheckResult:
    name: str
    status: CheckStatus
    message: str
    """The observation and, unless the status is "ok", the remedy."""
    values: Mapping[str, float | str] = field(default_factory=dict)

    def to_payload(self) -> CheckPayload:
        return CheckPayload(check=self.name, status=self.status, message=self.message, values=dict(self.values))


def run_check(name: str, check: Callable[[], CheckResult]) -> CheckResult:
    """Call `check`. An exception becomes a failed result, so that the remaining checks still run."""
    try:
        return check()
    except (UserError, OSError) as error:
        return CheckResult(name, "failed", str(error))
    except Exception as error:  # CUDA, TensorRT and SQLite each define their own exceptions
        return CheckResult(name, "failed", " ".join(f"{type(error).__name__}: {error}".split()))
