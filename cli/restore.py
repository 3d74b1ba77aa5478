"""`siamese-edge restore`"""

import argparse
from pathlib import Path

from ..edge.core.errors import UserError

EXAMPLES = """\
  siamese-edge restore /media/usb/press-3.zip press-3
  siamese-edge restore /media/usb/press-3.zip press-4 --name press-4 --backend cpu-int8    # a second station
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE.zip", help="a file that `siamese-edge backup` wrote")
    parser.add_argument("directory", type=Path, metavar="DIR", help="a new or empty directory")
    parser.add_argument("--name", help="another name in MQTT topics (default: the backup's)")
    parser.add_argument("--backend", help="another back end, for another kind of device (default: the backup's)")


def run(args: argparse.Namespace) -> int:
    from ..edge.station.station import Station
    from ..edge.storage.audit import get_local_user
    from ..edge.storage.restore import restore_backup

    restore_backup(args.file, args.directory, get_local_user(), args.name, args.backend)
    station = Station.open(args.directory)
    print(f"Restored the station {station.settings.name} in {args.directory}.", flush=True)
    failure_count = 0
    for recipe in station.list_recipes():
        try:
            station.create_inspector(recipe)
            print(f"Recipe {recipe.name}, revision {recipe.revision}: built for this device.", flush=True)
        except UserError as error:
            print(f"Recipe {recipe.name}: {error}", flush=True)
            failure_count += 1
    if failure_count:
        raise UserError(f"The station is restored, but {failure_count} of its recipes cannot inspect. See above.")
    return 0
