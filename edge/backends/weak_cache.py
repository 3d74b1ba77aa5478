"""Shares compiled models between their users, without keeping any in memory after its last user."""

import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


class WeakCache(Generic[Key, Value]):
    """A thread-safe cache of weak references. Creating one value does not block access to the others."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._values: WeakValueDictionary[Key, Value] = WeakValueDictionary()
        self._creation_locks: WeakValueDictionary[Key, threading.Lock] = WeakValueDictionary()

    def get_or_create(self, key: Key, create: Callable[[], Value]) -> Value:
        """Return the live value for `key`, or the result of `create`. If that raises, nothing is cached."""
        with self._lock:
            creation_lock = self._creation_locks.setdefault(key, threading.Lock())
        with creation_lock:
            if (value := self._values.get(key)) is None:
                value = create()
                with self._lock:
                    self._values[key] = value
            return value

    def get_live_items(self) -> dict[Key, Value]:
        with self._lock:
            return dict(self._values.items())
