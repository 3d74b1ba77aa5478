"""Keeps the back end of the live encoder open."""

import threading
from pathlib import Path

from ..backends import open_backend
from ..config.backend import BackendName
from ..model.bundle import Bundle
from ..model.interface import Backend


class BackendCache:
    """Thread-safe. Opens a back end on first use, and again when the encoder changes."""

    def __init__(self, encoders_directory: Path, cache_directory: Path) -> None:
        self._encoders_directory = encoders_directory
        self._cache_directory = cache_directory
        self._entry: tuple[str, Backend] | None = None
        self._lock = threading.Lock()

    def open_bundle(self, encoder_id: str) -> Bundle:
        return Bundle.open(self._encoders_directory / encoder_id)

    def get_backend(self, name: BackendName, encoder_id: str) -> Backend:
        with self._lock:
            if self._entry is None or self._entry[0] != encoder_id:
                self._entry = encoder_id, open_backend(name, self.open_bundle(encoder_id), self._cache_directory)
            return self._entry[1]
