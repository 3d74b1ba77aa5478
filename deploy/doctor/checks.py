"""Runs all checks, in order of dependency."""

from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from ...edge.station.station import Station
from . import connections, inspection, machine, storage
from .check_result import CheckResult, run_check


def check_machine(directory: Path, backend_name: str | None = None) -> Iterator[CheckResult]:
    """Yield the checks that need no station. `directory` selects the disk."""
    yield run_check("versions", machine.check_versions)
    yield run_check("gpu", lambda: machine.check_gpu(backend_name))
    if machine.is_jetson():
        yield run_check("power", machine.check_power_mode)
        yield run_check("cores", machine.check_cores)
    yield run_check("disk", lambda: storage.check_disk(directory))


def check_station(station_directory: Path, open_station: Callable[[], Station]) -> Iterator[CheckResult]:
    """Yield all checks. A check is skipped if one that it depends on has failed."""
    get_station = cache(open_station)

    def check_access() -> CheckResult:
        storage.require_ownership(station_directory)  # before opening, which may migrate the database
        station = get_station()
        return CheckResult("station", "ok", f"{station.settings.name} in {station.directory}, in {station.mode} mode.")

    if (access_result := run_check("station", check_access)).status == "failed":
        yield access_result
        yield from check_machine(station_directory if station_directory.is_dir() else Path.home())
        return
    station = get_station()

    def check_integrity() -> CheckResult:
        storage.require_intact_database(station)
        return access_result

    yield run_check("station", check_integrity)  # a station with a damaged history still inspects, so continue
    yield from check_machine(station.directory, station.settings.backend)
    yield run_check("exemplars", lambda: storage.check_exemplars(station))

    get_inspector = cache(station.create_inspector)
    yield (recipe_result := run_check("recipe", lambda: inspection.check_recipe(station, get_inspector())))
    inspector = get_inspector() if recipe_result.status == "ok" else None
    yield run_check("encoders", lambda: inspection.check_encoders(station, inspector))
    if inspector:
        yield run_check("backend", lambda: inspection.check_backend(station))
        if station.settings.backend.startswith("tensorrt"):
            yield run_check("verdicts", lambda: inspection.check_verdicts(station, inspector))
        yield run_check("timing", lambda: inspection.check_timing(station, inspector))
    yield run_check("camera", lambda: connections.check_camera(station, inspector))
    yield run_check("broker", lambda: connections.check_broker_access(station))
