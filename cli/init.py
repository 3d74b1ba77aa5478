"""`siamese-edge init`"""

import argparse
import shlex
from pathlib import Path

from .teaching import add_profile_option

EXAMPLES = """\
  siamese-edge init press-3
  siamese-edge init press-3 --encoder /media/usb/encoder    # needs no TensorFlow and no network
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIR", help="the new station's directory")
    parser.add_argument("--encoder", type=Path, metavar="BUNDLE", help="an encoder bundle (default: the stock encoder)")
    parser.add_argument("--name", help="the station's name in MQTT topics (default: the directory's)")
    parser.add_argument(
        "--backend", help="cpu-int8, cpu-fp32, tensorrt-int8 or tensorrt-fp16 (default: the best for this device)"
    )
    add_profile_option(parser)


def run(args: argparse.Namespace) -> int:
    from ..deploy.stations import init_station

    station = init_station(args.directory, args.encoder, args.name, args.backend, args.profile or "auto")
    print(f"Created the station {station.settings.name} in {args.directory}, with back end {station.settings.backend}.")
    print(f"Next, teach it: siamese-edge register --station {shlex.quote(str(args.directory))} --good DIRECTORY")
    return 0
