"""Builds galleries in a low-priority child process, so that the daemon keeps inspecting meanwhile.

In the daemon's process a build would retain about 150 MB, compete for the cores, and hold the GIL for a second while
its libraries load. If the child runs out of memory, only the build fails.
"""

import multiprocessing
import os
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import cast

from ..backends import open_backend
from ..config.backend import BackendName
from ..core.errors import UserError
from ..core.failure import Failure
from ..core.reason_codes import ReasonCode
from ..core.recipe import Recipe
from ..model.bundle import Bundle
from ..model.gallery import Gallery
from ..model.interface import Backend
from ..station.station import Station
from ..storage.image_store import ImageStore
from ..utils.process import start_process

NICENESS_INCREMENT = 5


def build_in_child(station: Station, recipe: Recipe, backend: Backend) -> Gallery:
    """Build the gallery of `recipe` and wait for it. Raise UserError if the build fails or the child dies."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    with receiver:
        with sender:  # once the parent's copy is closed, the child's death ends `recv`
            arguments = recipe, backend.name, backend.bundle, station.images, station.cache_directory
            process = start_process(_build_and_send, sender, *arguments, name="gallery builder")
        assert process.pid
        with suppress(ProcessLookupError):  # set from here, so that it also covers the child's imports
            os.setpriority(os.PRIO_PROCESS, process.pid, os.nice(0) + NICENESS_INCREMENT)
        try:
            outcome: bytes | Failure | None = receiver.recv()
        except (EOFError, OSError):
            outcome = None
    process.join()
    if outcome is None:
        raise UserError(
            f"The process that builds the gallery ended with exit code {process.exitcode}. "
            "Check the free memory, and teach again.",
            ReasonCode.GALLERY_BUILD_FAILED,
        )
    if isinstance(outcome, Failure):
        raise UserError(outcome.message, outcome.reason_code)
    return Gallery.from_bytes(outcome)


def _build_and_send(
    sender: Connection, recipe: Recipe, backend_name: str, bundle: Bundle, images: ImageStore, cache_directory: Path
) -> None:
    os.dup2(2, 1)  # the daemon's standard output carries results, so library output goes to standard error
    try:
        from ..model.fitting.builder import build_gallery  # the daemon itself never loads the fitting code

        backend = open_backend(cast(BackendName, backend_name), bundle, cache_directory)
        outcome = build_gallery(recipe, backend, images.read_exemplar, cache_directory).to_bytes()
    except UserError as error:
        outcome = Failure(error.reason_code, str(error))
    except Exception as error:
        message = f"Building the gallery failed: {error!r}. Check the free memory and disk space, and teach again."
        outcome = Failure(ReasonCode.GALLERY_BUILD_FAILED, message)
    with suppress(BrokenPipeError):  # the daemon was killed
        sender.send(outcome)
