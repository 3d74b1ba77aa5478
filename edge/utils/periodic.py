"""Runs a task periodically on a background thread that survives the task's exceptions."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

logger = logging.getLogger(__name__)


@contextmanager
def run_periodically(
    interval_s: float, task: Callable[[], object], name: str, join_timeout_s: float = 10
) -> Iterator[None]:
    """Call `task` on a daemon thread immediately, and again `interval_s` after each call returns.

    An exception is logged under `name`, once for each run of failures with the same type and reason code. On exit,
    wait up to `join_timeout_s` for the call in progress.
    """
    stop_event = threading.Event()

    def run_until_stopped() -> None:
        last_error_key = None
        while True:
            try:
                task()
                last_error_key = None
            except Exception as error:
                error_key = type(error), getattr(error, "reason_code", None)
                if error_key != last_error_key:
                    logger.error("%s failed and will be retried (%s): %s", name, type(error).__name__, error)
                last_error_key = error_key
            if stop_event.wait(interval_s):
                return

    thread = threading.Thread(target=run_until_stopped, name=name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join(join_timeout_s)
