"""The connection over which stored results are forwarded."""

from typing import Protocol


class HistoryChannel(Protocol):
    """A connection apart from the live one, so that a backlog never queues ahead of a trigger or a verdict."""

    @property
    def connected_at(self) -> float | None:
        """Monotonic time at which the current connection was established. None while nothing may be published."""
        ...

    def publish(self, payload: str) -> bool:
        """Send one stored result without blocking. Return False if it was not sent."""
        ...

    def flush(self, timeout_s: float) -> bool:
        """Wait until all results sent over the current connection are acknowledged. Return False if they are not."""
        ...
