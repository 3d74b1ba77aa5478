"""Pauses a recording while its frames could not be inspected, or their results not delivered."""

import time
from collections.abc import Sequence

from ..core.errors import UserError
from ..core.failure import Failure
from ..core.reason_codes import ReasonCode
from .transport import Transport

PAUSE_TIMEOUT_S = 20


class PlaybackGate:
    """Only for a video file or an image directory that no PLC triggers. Real parts cannot wait."""

    def __init__(self, transports: Sequence[Transport], wait_for_teaching: bool) -> None:
        """With `wait_for_teaching`, an untaught recipe pauses the playback without a timeout."""
        self._transports, self._wait_for_teaching = transports, wait_for_teaching
        self._deadline = time.monotonic() + PAUSE_TIMEOUT_S

    def should_pause(self, recipe_failure: Failure | None) -> bool:
        """Raise UserError if the recipe is untaught, or if a pause has lasted for `PAUSE_TIMEOUT_S`."""
        now = time.monotonic()
        if recipe_failure and recipe_failure.reason_code == ReasonCode.NOT_TAUGHT:
            if not self._wait_for_teaching:
                raise UserError(recipe_failure.message, recipe_failure.reason_code)
            self._deadline = now + PAUSE_TIMEOUT_S
            return True
        connection_failures = (transport.get_connection_failure() for transport in self._transports)
        failure = recipe_failure or next(filter(None, connection_failures), None)
        if failure is None:
            self._deadline = now + PAUSE_TIMEOUT_S
        elif now > self._deadline:
            raise UserError(f"Timed out after {PAUSE_TIMEOUT_S} s. {failure.message}", failure.reason_code)
        return failure is not None
