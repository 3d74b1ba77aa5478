"""Serving the page from a background thread of the daemon's process."""

import ipaddress
import logging
import socket
import threading
from collections.abc import Generator
from contextlib import contextmanager

import uvicorn

from ..core.errors import UserError
from ..runtime.daemon import Daemon
from ..storage.users import UserStore
from .app import create_app

SHUTDOWN_TIMEOUT_S = 5

logger = logging.getLogger(__name__)


@contextmanager
def serve_page(daemon: Daemon, listen: str) -> Generator[str]:
    """Serve at `listen`, which is [HOST:]PORT, and yield the page's URL. Port 0 selects a free port."""
    station = daemon.station
    with _bind_socket(listen) as listener:
        host, port = listener.getsockname()[:2]
        address = ipaddress.ip_address(host)
        if not address.is_loopback and not UserStore(station.database).list_users():
            raise UserError(
                f"The page on {listen} needs sign-in, and the station has no user. "
                f"Add one with `siamese-edge user add NAME --role engineer --station {station.directory}`."
            )
        server = uvicorn.Server(_create_server_config(daemon, address.is_loopback))
        thread = threading.Thread(target=server.run, args=([listener],), name="page", daemon=True)
        thread.start()
        url_host = socket.gethostname() if address.is_unspecified else f"[{host}]" if address.version == 6 else host
        url = f"{'https' if server.config.is_ssl else 'http'}://{url_host}:{port}/"
        logger.info("The operator's page is at %s", url)
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join(SHUTDOWN_TIMEOUT_S)


def _bind_socket(listen: str) -> socket.socket:
    host, _, port = listen.rpartition(":")
    if not port.isdecimal() or int(port) > 65535:
        raise UserError(f"The page cannot be served at {listen!r}. Give PORT or HOST:PORT, such as 0.0.0.0:8080.")
    host = host.strip("[]") or "127.0.0.1"
    try:
        listener = socket.create_server((host, int(port)), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:  # TypeError: a host name that cannot be encoded
        raise UserError(f"The page cannot be served at {listen}: {error}. Choose another address or port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # accepted connections inherit it
    return listener


def _create_server_config(daemon: Daemon, is_loopback: bool) -> uvicorn.Config:
    station_directory, settings = daemon.station.directory, daemon.station.settings.web
    config = uvicorn.Config(
        create_app(daemon, is_loopback),
        ssl_certfile=settings.certificate and station_directory / settings.certificate,
        ssl_keyfile=settings.key and station_directory / settings.key,
        log_config=None,
        access_log=False,
        proxy_headers=False,
        lifespan="off",
        ws="none",
    )
    try:
        config.load()
    except OSError as error:
        raise UserError(
            f"The page's certificate {settings.certificate} or its key cannot be used: {error}. "
            "Give PEM files in web.certificate and web.key."
        ) from None
    return config
