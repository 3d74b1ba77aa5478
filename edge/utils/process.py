"""Starts helper processes with `multiprocessing`."""

import multiprocessing
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.process import BaseProcess
from pathlib import Path


def start_process(target: Callable[..., None], *args: object, name: str) -> BaseProcess:
    """Run `target(*args)` in a new interpreter, in a session of its own so that Ctrl-C reaches only the parent.

    The start method is "spawn", because forking is unsafe with threads and CUDA. `args` are sent through a pipe and
    never appear in the process list. They may include sockets and `multiprocessing` connections.
    """
    context = multiprocessing.get_context("spawn")
    process = context.Process(target=_run_in_new_session, args=(target, *args), name=name, daemon=True)
    with _use_accessible_working_directory():
        process.start()
    return process


def _run_in_new_session(target: Callable[..., None], *args: object) -> None:
    os.setsid()
    target(*args)


@contextmanager
def _use_accessible_working_directory() -> Iterator[None]:
    """A spawned child changes to the parent's working directory by its absolute path, and exits if that fails.

    It fails after `sudo -u` in a private home directory, and in a directory that was deleted.
    """
    if _is_working_directory_accessible():
        yield
        return
    original_directory = os.open("/proc/self/cwd", os.O_PATH)
    os.chdir("/")
    try:
        yield
    finally:
        with suppress(PermissionError):  # then no relative path could be opened from it before either
            os.fchdir(original_directory)
        os.close(original_directory)


def _is_working_directory_accessible() -> bool:
    try:
        return os.access(Path.cwd(), os.X_OK)
    except FileNotFoundError:
        return False
