"""The message channel between the station and its capture process.

`multiprocessing.Connection.recv` has no timeout once a message has started, so a process that hangs in the middle of a
frame would block the station forever. It also copies each frame several times. A socket has neither problem.
"""

import pickle
import socket
from contextlib import suppress
from typing import Any


class Channel:
    """One end of a socket pair. One thread may send while another receives."""

    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        self._reader, self._writer = connection.makefile("rb"), connection.makefile("wb")

    def send(self, message: object) -> None:
        pickle.dump(message, self._writer, protocol=5)  # protocol 5 writes arrays without an intermediate copy
        self._writer.flush()

    def receive(self, timeout_s: float | None = None) -> Any:
        """Raise `TimeoutError` if no data arrives for `timeout_s`, and `EOFError` if either end was closed."""
        try:
            self._socket.settimeout(timeout_s)
            return pickle.load(self._reader)
        except TimeoutError:
            raise
        except (OSError, ValueError, pickle.UnpicklingError) as error:
            raise EOFError from error

    def close(self) -> None:
        """Also interrupts a `receive` in another thread."""
        self._socket.shutdown(socket.SHUT_RDWR)
        self._reader.close()
        with suppress(OSError):  # data that could not be sent is still in the buffer
            self._writer.close()
        self._socket.close()
