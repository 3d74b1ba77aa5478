"""`siamese-edge mode`"""

import argparse
from typing import get_args

from ..edge.core.mode import Mode
from .options import add_station_argument

EXAMPLES = """\
  siamese-edge mode --station press-3           # prints live or shadow
  siamese-edge mode --station press-3 shadow

The change is audited and survives a restart. A running daemon applies it between two frames.
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_station_argument(parser)
    parser.add_argument("mode", nargs="?", choices=get_args(Mode), help="the new mode (default: print the current one)")


def run(args: argparse.Namespace) -> int:
    from ..deploy.stations import open_station
    from ..edge.storage.audit import get_local_user

    station = open_station(args.station)
    if args.mode:
        station.set_mode(args.mode, get_local_user())
    print(station.mode)
    return 0
