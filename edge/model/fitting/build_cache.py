"""A disk cache for the steps of a gallery build, so that adding an exemplar does not encode the others again."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from ...utils.files import read_cached, write_cached
from ..serialization import compute_digest, deserialize, serialize

Value = TypeVar("Value")

MAX_CACHE_BYTES = 500_000_000


@dataclass(frozen=True)
class BuildCache:
    """Each file is named by the digest of its step's inputs, so no entry becomes stale. Processes may share it."""

    directory: Path | None
    """None disables the cache."""
    key: str = ""

    def with_key(self, key_parts: object) -> "BuildCache":
        """Return a view of the cache for steps that also depend on `key_parts`."""
        return BuildCache(self.directory, compute_digest([self.key, key_parts]))

    def get_or_compute(self, value_type: type[Value], key_parts: object, compute: Callable[[], Value]) -> Value:
        """Return the value cached under `key_parts`. If it is missing or damaged, call `compute` and store that."""
        if self.directory is None:
            return compute()
        path = self.directory / self.with_key([str(value_type), key_parts]).key
        if data := read_cached(path):
            with suppress(OSError):
                path.touch()  # `prune` uses the modification time as the time of last use
            return deserialize(value_type, data)
        value = compute()
        with suppress(OSError):  # a full disk must not fail the build
            write_cached(path, serialize(value), durable=False)
        return value

    def prune(self) -> None:
        """Delete the least recently used entries beyond `MAX_CACHE_BYTES`."""
        entries = []
        for path in self.directory.glob("*") if self.directory else ():
            with suppress(OSError):  # a concurrent build has deleted it
                entries.append((path, path.stat()))
        total_bytes = 0
        for path, status in sorted(entries, key=lambda entry: -entry[1].st_mtime):
            total_bytes += status.st_size
            if total_bytes > MAX_CACHE_BYTES:
                with suppress(OSError):
                    path.unlink()


NULL_CACHE = BuildCache(None)
