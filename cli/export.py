"""`siamese-edge export`"""

import argparse
import shlex
from pathlib import Path

from ..edge.core.errors import UserError

EXAMPLES = """\
  siamese-edge export --out stock                    # the stock encoder, for a device without TensorFlow
  siamese-edge export --weights lite0/ --out stock   # the same, without a network
  siamese-edge export run1 --out bundle              # the result of `siamese-edge train --out run1`
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "run_directory", nargs="?", type=Path, metavar="RUN", help="a training run (default: the stock encoder)"
    )
    source.add_argument(
        "--weights",
        type=Path,
        metavar="DIR",
        help="config.json and model.safetensors, and the transformer's in DIR/transformer",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="BUNDLE", help="the directory to write")


def run(args: argparse.Namespace) -> int:
    from ..deploy.extras import require_tensorflow

    require_tensorflow("Exporting")
    from ..calibration.quantize import calibrate_bundle
    from ..deploy.export import export_encoder
    from ..deploy.pretrained_encoder import export_pretrained_transformer
    from ..edge.model.bundle import TRANSFORMER_DIRECTORY_NAME
    from ..edge.utils.images import list_images, read_image
    from ..train.models.backbone import build_pretrained_encoder
    from ..train.models.encoder import SAMPLES_DIRECTORY_NAME, KerasEncoder

    if args.run_directory:
        encoder = KerasEncoder.load(args.run_directory)
        samples = [read_image(path) for path in list_images(args.run_directory / SAMPLES_DIRECTORY_NAME)]
    else:
        encoder, samples = build_pretrained_encoder(args.weights), []
    calibrate_bundle(export_encoder(encoder, args.out), args.out, samples or None)
    print(f"Wrote the encoder {encoder.name} ({encoder.metric}) to {args.out}, in FP32 and INT8.")
    if not args.run_directory:
        try:
            transformer = export_pretrained_transformer(args.out / TRANSFORMER_DIRECTORY_NAME, args.weights)
            print(f"Added the transformer {transformer.manifest.name}, in FP32, for the profile accurate.")
        except UserError as error:
            print(f"No transformer was added, which only the profile accurate needs. {error}")
    print(f"Next: siamese-edge init DIR --encoder {shlex.quote(str(args.out))}")
    return 0
