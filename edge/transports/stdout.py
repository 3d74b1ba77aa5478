"""Prints each result as one line of JSON."""

from ..core.reason_codes import ReasonCode
from ..core.record import Record
from ..runtime.transport import Transport, TransportContext


class StdoutTransport(Transport):
    name = "stdout"

    def __init__(self, context: TransportContext) -> None:
        super().__init__(context)
        self._last_error: tuple[str, ReasonCode | None] | None = None

    def publish_result(self, record: Record) -> None:
        result = record.result
        error = (result.source, result.reason_code) if result.verdict == "error" and not record.triggered else None
        # A free-running camera repeats an error with every frame. Only the first of a series is printed.
        if error is None or error != self._last_error:
            print(record.to_json(), flush=True)
        self._last_error = error
