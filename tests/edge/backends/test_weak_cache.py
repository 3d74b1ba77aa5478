import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from siamese_edge.edge.backends.weak_cache import WeakCache

TIMEOUT_S = 60


class Model:
    pass


def test_failed_creation_is_not_cached():
    cache = WeakCache()
    with pytest.raises(ZeroDivisionError):
        cache.get_or_create("key", lambda: 1 / 0)
    assert isinstance(cache.get_or_create("key", Model), Model)


def test_slow_creation_runs_once_and_does_not_block_other_keys():
    cache, started, released = WeakCache(), threading.Event(), threading.Event()

    def create_slowly():
        started.set()
        assert released.wait(TIMEOUT_S)
        return Model()

    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(cache.get_or_create, "slow", create_slowly)
        assert started.wait(TIMEOUT_S)
        second = pool.submit(cache.get_or_create, "slow", Model)
        other_model = cache.get_or_create("other", Model)
        released.set()
        assert first.result() is second.result() is not other_model
