"""The keys of `siamese-edge doctor --json`."""

from typing import Literal, TypedDict

CheckStatus = Literal["ok", "warning", "failed"]


class CheckPayload(TypedDict):
    check: str
    status: CheckStatus
    message: str
    values: dict[str, float | str]


class DoctorReportPayload(TypedDict):
    version: Literal[1]
    ok: bool
    """False if any check has the status "failed"."""
    checks: list[CheckPayload]
