"""`siamese-edge inspect`"""

import argparse
import json
from typing import TYPE_CHECKING

from .options import add_station_argument
from .teaching import add_recipe_option

if TYPE_CHECKING:
    from ..edge.core.result import Result

EXAMPLES = """\
  siamese-edge inspect --station press-3 part.png
  siamese-edge inspect --station press-3 --json todays-parts/ > results.jsonl

The exit code is 0 regardless of the verdicts. A file that cannot be read gets the verdict `error`.
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_station_argument(parser)
    add_recipe_option(parser)
    parser.add_argument("--json", action="store_true", help="print each result as one line of JSON")
    parser.add_argument("files", nargs="+", metavar="FILE", help="images, or directories of images")


def run(args: argparse.Namespace) -> int:
    from ..deploy.stations import open_station
    from ..edge.inspection.batch import inspect_files
    from ..edge.utils.images import expand_directories

    files = expand_directories(args.files)
    for result in inspect_files(open_station(args.station).create_inspector(args.recipe), files):
        print(json.dumps(result.to_dict()) if args.json else format_result(result), flush=True)
    return 0


def format_result(result: "Result") -> str:
    """Return one line with the verdict, the source and the details."""
    from ..edge.core.labels import format_box, sanitize_utf8

    details = [result.reason or result.fault or ""]
    if result.verdict == "nok" and result.box:
        details.append(f"at {format_box(result.box)}")
    if result.score is not None and result.threshold is not None:
        details.append(f"(score {result.score:.2f}, threshold {result.threshold:.2f})")
    return sanitize_utf8(f"{result.verdict:5}  {result.source}  {' '.join(filter(None, details))}")
