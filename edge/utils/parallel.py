"""An order-preserving parallel map with bounded memory."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

InputT = TypeVar("InputT")
OutputT = TypeVar("OutputT")

MAX_THREADS = 8
"""Each thread holds a decoded frame, and the GIL limits the speedup beyond about this count."""
PREFETCH_PER_THREAD = 4


def map_in_order(function: Callable[[InputT], OutputT], items: Iterable[InputT]) -> Iterator[OutputT]:
    """Like `map`, with one thread per core and at most `PREFETCH_PER_THREAD` pending items per thread."""
    thread_count = min(len(os.sched_getaffinity(0)), MAX_THREADS)
    executor = ThreadPoolExecutor(thread_count)
    pending: deque[Future[OutputT]] = deque()
    try:
        for item in items:
            pending.append(executor.submit(function, item))
            if len(pending) >= PREFETCH_PER_THREAD * thread_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        executor.shutdown(cancel_futures=True)
