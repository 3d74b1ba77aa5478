"""`siamese-edge backup`"""

import argparse
from pathlib import Path

from .options import add_station_argument

EXAMPLES = """\
  siamese-edge backup --station press-3 /media/usb/press-3.zip

The station may be running. The file holds its settings, and any password or key in its directory.
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_station_argument(parser)
    parser.add_argument("file", type=Path, metavar="FILE.zip", help="the file to write; an older backup is replaced")
    parser.add_argument("--no-history-images", action="store_true", help="leave out the images of past results")


def run(args: argparse.Namespace) -> int:
    from ..deploy.stations import open_station
    from ..edge.storage.backup import create_backup

    station = open_station(args.station)
    create_backup(
        station.directory, station.settings.name, args.file, include_history_images=not args.no_history_images
    )
    print(f"Backed up the station {station.settings.name} to {args.file} ({args.file.stat().st_size / 1e6:.1f} MB).")
    return 0
