"""`siamese-edge engine`"""

import argparse
from typing import TYPE_CHECKING, cast

from ..edge.core.errors import UserError
from .options import add_station_argument

if TYPE_CHECKING:
    from ..edge.backends.tensorrt.backend import TensorRtBackend

EXAMPLES = """\
  siamese-edge engine --station press-3
  siamese-edge engine --station press-3 --precision fp16    # before setting `backend: tensorrt-fp16`

Every command builds missing engines and compares them with the CPU. This one does so now, for all recipes.
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_station_argument(parser)
    parser.add_argument("--precision", choices=["int8", "fp16"], help="default: that of the station's back end")
    parser.add_argument(
        "--after-upgrade", action="store_true", help="only if TensorRT, CUDA or the GPU is new to this station"
    )


def run(args: argparse.Namespace) -> int:
    from ..deploy.stations import open_station

    station = open_station(args.station)
    if args.precision:
        station.settings = station.settings.model_copy(update={"backend": f"tensorrt-{args.precision}"})
    if not station.settings.backend.startswith("tensorrt"):
        print(f"The back end {station.settings.backend} needs no engine. To build one anyway, give --precision.")
        return 0

    backend = cast("TensorRtBackend", station.backend)
    if args.after_upgrade and not backend.engines.is_new:
        return 0
    # Loading a recipe builds its engines and compares them with the CPU. They stay loaded while its inspector exists.
    inspectors, error_messages = [], []
    for recipe in station.list_recipes():
        try:
            inspectors.append(station.create_inspector(recipe))
        except UserError as error:
            error_messages.append(f"Recipe {recipe.name!r}: {error}")
    print(backend.engines.platform)
    for size, (int8_count, total_count) in backend.count_int8_convolutions().items():
        print(
            f"{size} pixels: {int8_count} of {total_count} convolutions run in INT8, "
            "and the engine agrees with the CPU."
        )
    if error_messages:
        raise UserError(" ".join(error_messages))
    if not any(inspector.is_ready for inspector in inspectors):
        print("No engine yet: its input size comes from the exemplars. Teach some with `siamese-edge register`.")
    return 0
