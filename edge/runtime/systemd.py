"""Notifications to systemd, as sd_notify(3) defines them. Outside a unit they are discarded."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..utils.periodic import run_periodically

EXTEND_INTERVAL_S = 10


def notify_systemd(message: str) -> None:
    """Send `message`, such as "READY=1", without blocking."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        if address.startswith("@"):  # the abstract namespace
            address = f"\0{address[1:]}"
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as connection:
            connection.sendto(message.encode(errors="replace"), socket.MSG_DONTWAIT, address)


@contextmanager
def extend_start_timeout() -> Iterator[None]:
    """Keep extending systemd's start timeout, because a GPU back end may build engines for minutes."""
    with run_periodically(
        EXTEND_INTERVAL_S, lambda: notify_systemd("EXTEND_TIMEOUT_USEC=60000000"), "Extending the start timeout"
    ):
        yield
