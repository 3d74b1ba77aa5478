"""`siamese-edge train`"""

import argparse
import shlex
from pathlib import Path

from ..edge.core.errors import UserError
from .teaching import add_force_option, suggest_force_option

EXAMPLES = """\
  siamese-edge train --preset defects --data photos/ --out run1    # photos/ has one subdirectory per class
  siamese-edge train --preset digits --data mnist.npz --out run2 --set distance=cosine --set epochs=5
  siamese-edge train --config run2/config.yaml --data mnist.npz --out run3
  siamese-edge train --station press-3                             # fine-tune; it goes live only if it is better
  siamese-edge train --station copy-of-press-3 --out bundle        # on a workstation, and then on the device:
  siamese-edge train --station press-3 --encoder bundle
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    task = parser.add_mutually_exclusive_group()
    task.add_argument("--preset", choices=["digits", "chopra", "facenet", "defects"], help="train with this method")
    task.add_argument("--config", type=Path, metavar="FILE", help="train with the method in this YAML file")
    task.add_argument("--station", type=Path, metavar="DIR", help="fine-tune this station (default: your own)")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="the directory for the run, or for a copy of the fine-tuned bundle"
    )
    method = parser.add_argument_group("with --preset or --config (the same command resumes a run)")
    method.add_argument(
        "--data", type=Path, metavar="PATH", help="a directory with one subdirectory per class, or an .npz file"
    )
    method.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="override one setting")
    source = parser.add_argument_group("with --station").add_mutually_exclusive_group()
    source.add_argument("--steps", type=int, metavar="N", help="the number of fine-tuning steps")
    source.add_argument("--encoder", type=Path, metavar="BUNDLE", help="evaluate a bundle that was trained elsewhere")
    add_force_option(parser)


def run(args: argparse.Namespace) -> int:
    return _train_encoder(args) if args.preset or args.config else _update_station_encoder(args)


def _train_encoder(args: argparse.Namespace) -> int:
    from ..deploy.extras import require_tensorflow
    from ..train.config import PRESETS_DIRECTORY, load_config

    if args.steps is not None or args.encoder or args.force:
        raise UserError(
            "--steps, --encoder and --force apply to a station. To change a method, use --set, as in --set steps=50."
        )
    if not (args.data and args.out):
        raise UserError("Training needs images and an output directory. Give --data and --out.")
    if not args.data.exists():
        raise UserError(
            f"{args.data} does not exist. Give a directory with one subdirectory per class, or an .npz file."
        )
    config = load_config(args.config or PRESETS_DIRECTORY / f"{args.preset}.yaml", args.set)
    require_tensorflow("Training")
    from ..train.run import run_training

    metrics = run_training(config, args.data, args.out)
    print("Test: top-1 {top1}%, pair accuracy {pair_accuracy}%, equal error rate {eer}%.".format(**metrics))
    print(f"Report: {args.out / 'report.html'}")
    print(f"Next: siamese-edge export {shlex.quote(str(args.out))} --out BUNDLE")
    return 0


def _update_station_encoder(args: argparse.Namespace) -> int:
    if args.data or args.set:
        raise UserError("--data and --set need a method. Add --preset or --config.")
    if args.steps is not None and args.steps < 1:
        raise UserError(f"--steps {args.steps} would train nothing. Give 1 or more.")
    if args.encoder and args.out:
        raise UserError("--encoder trains nothing, so there is nothing to write. Omit --out.")
    from ..deploy.finetune import fine_tune_station
    from ..deploy.promotion import promote_encoder
    from ..deploy.stations import open_station
    from ..edge.model.bundle import Bundle

    station = open_station(args.station)
    with suggest_force_option():
        if args.encoder:
            result = promote_encoder(station, Bundle.open(args.encoder), force=args.force)
        else:
            result = fine_tune_station(station, args.steps, args.out, force=args.force)
    if result.is_promoted:
        print(f"The new encoder is live: {result.reason}.")
        print(f"To roll back: siamese-edge recipe rollback-encoder --station {shlex.quote(str(station.directory))}")
    else:
        print(f"The station keeps its encoder: {result.reason}.")
    return 0
