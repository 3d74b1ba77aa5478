"""The exception that users see."""

from .reason_codes import ReasonCode


class UserError(Exception):
    """An error that the user can correct. The message is one line: the cause, then the next step."""

    def __init__(self, message: str, reason_code: ReasonCode = ReasonCode.UNSPECIFIED) -> None:
        super().__init__(message)
        self.reason_code = reason_code
