"""`siamese-edge doctor`"""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING

from ..edge.core.schemas.doctor import DoctorReportPayload
from .options import add_station_argument
from .run import apply_options

if TYPE_CHECKING:
    from ..edge.station.station import Station

EXAMPLES = """\
  siamese-edge doctor                                      # this machine, and your default station if you have one
  sudo -u siamese-edge siamese-edge doctor --station /var/lib/siamese-edge/press-3
  siamese-edge doctor --station press-3 --camera csi:0 --broker mqtt://scada --json

The exit code is 1 if a check has failed: the station could not inspect, record or publish.
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_station_argument(parser)
    parser.add_argument("--camera", metavar="SOURCE", help="check this camera instead of the one in station.yaml")
    parser.add_argument(
        "--broker", metavar="mqtt://HOST:PORT", help="check this broker instead of that in station.yaml"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.set_defaults(trigger=None)


def run(args: argparse.Namespace) -> int:
    from ..deploy.doctor.checks import check_machine, check_station
    from ..deploy.stations import get_default_station_directory, open_station

    def open_configured_station() -> "Station":
        station = open_station(args.station)
        station.settings = apply_options(station.settings, args)
        return station

    station_directory = args.station or get_default_station_directory()
    has_station = args.station or args.camera or args.broker or station_directory.exists()
    results = []
    for result in (
        check_station(station_directory, open_configured_station) if has_station else check_machine(Path.home())
    ):
        results.append(result)
        if not args.json:
            print(f"{result.status:8}{result.name:10}{result.message}", flush=True)
    failed_names = [result.name for result in results if result.status == "failed"]
    if args.json:
        checks = [result.to_payload() for result in results]
        print(json.dumps(DoctorReportPayload(version=1, ok=not failed_names, checks=checks)))
    elif failed_names:
        print(f"\nFailed checks: {', '.join(failed_names)}.")
    elif has_station:
        print("\nThe station can work.")
    else:
        print("\nThis machine can run a station. Check one with --station.")
    return 1 if failed_names else 0
