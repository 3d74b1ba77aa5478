"""`siamese-edge calibrate`"""

import argparse
from pathlib import Path

from ..edge.core.errors import UserError
from .options import add_station_argument
from .teaching import add_force_option, suggest_force_option

EXAMPLES = """\
  siamese-edge calibrate --station press-3              # on its exemplars; refused if INT8 is less accurate than FP32
  siamese-edge calibrate bundle --images photos/ --out bundle2
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", nargs="?", type=Path, metavar="BUNDLE", help="a bundle (default: the station's)")
    add_station_argument(parser)
    add_force_option(parser)
    parser.add_argument(
        "--images", nargs="+", metavar="PATH", help="for a bundle: files or directories (default: generated images)"
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="for a bundle: the output directory (default: BUNDLE)")


def run(args: argparse.Namespace) -> int:
    if (args.station or args.force) if args.bundle else (args.images or args.out):
        raise UserError(
            "--force applies to a station, and --images and --out to a bundle. Give either --station or a bundle."
        )
    return _calibrate_bundle(args) if args.bundle else _calibrate_station(args)


def _calibrate_station(args: argparse.Namespace) -> int:
    from ..deploy.promotion import recalibrate_encoder
    from ..deploy.stations import open_station

    with suggest_force_option():
        recalibrate_encoder(open_station(args.station), force=args.force)
    print("The new INT8 ranges are live. `siamese-edge recipe rollback-encoder` restores the previous ones.")
    return 0


def _calibrate_bundle(args: argparse.Namespace) -> int:
    from ..calibration.quantize import calibrate_bundle
    from ..calibration.samples import read_samples
    from ..edge.model.bundle import Bundle

    bundle = Bundle.open(args.bundle)
    images = read_samples(args.images, bundle.manifest.input_size) if args.images else None
    print(f"Wrote the INT8 models to {calibrate_bundle(bundle, args.out or args.bundle, images).directory}.")
    return 0
