"""Inspection of image files."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from ..core.errors import UserError
from ..core.result import Result
from ..utils.images import read_image
from ..utils.parallel import map_in_order
from .inspector import Inspector


def inspect_file(inspector: Inspector, path: str) -> Result:
    """Inspect one file. The latency includes reading and decoding. An unreadable file gets the verdict `error`."""
    start_time = time.perf_counter()
    try:
        result = inspector.inspect(read_image(path), path)
    except UserError as error:
        result = inspector.create_error_result(path, str(error), error.reason_code)
    return replace(result, latency_ms=round(1000 * (time.perf_counter() - start_time), 2))


def inspect_files(inspector: Inspector, paths: Iterable[str]) -> Iterator[Result]:
    """Inspect files in parallel, and yield the results in the order of `paths`."""
    return map_in_order(partial(inspect_file, inspector), paths)
