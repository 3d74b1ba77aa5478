"""`siamese-edge evaluate`: measure a recipe's false rejects and escapes."""

import argparse
import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from .options import add_station_argument
from .teaching import add_recipe_option

if TYPE_CHECKING:
    from ..edge.evaluation.advice import SuspectLabel
    from ..edge.evaluation.outcomes import Evaluation

EXAMPLES = """\
  siamese-edge evaluate --station press-3                    # cross-validate on the exemplars
  siamese-edge evaluate --station press-3 sorted-parts/      # sorted-parts/good/, sorted-parts/scratch/, ...
  siamese-edge evaluate --station press-3 mvtec/screw --html screw.html
  siamese-edge evaluate --station press-3 parts.csv --json

Images that were taught are excluded. Each bound holds with 95% confidence.
"""
MAX_LINES_PER_SECTION = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_station_argument(parser)
    add_recipe_option(parser)
    parser.add_argument(
        "images",
        type=Path,
        nargs="?",
        metavar="PATH",
        help="a directory with one subdirectory per label, an MVTec set, or a CSV list (default: cross-validate)",
    )
    parser.add_argument(
        "--html", type=Path, metavar="FILE", help="the report (default: evaluation.html in the station)"
    )
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")


def run(args: argparse.Namespace) -> int:
    from tqdm import tqdm

    from ..deploy.stations import open_station
    from ..edge.core.errors import UserError
    from ..edge.core.labels import sanitize_utf8
    from ..edge.evaluation.advice import find_suspect_labels, suggest_next_steps
    from ..edge.evaluation.dataset import read_labeled_images
    from ..edge.evaluation.measure import cross_validate, evaluate_images
    from ..edge.evaluation.report import render_evaluation_report
    from ..edge.evaluation.serialization import serialize_evaluation
    from ..edge.station.gallery_warnings import list_gallery_warnings
    from ..edge.utils.files import write_atomically

    station = open_station(args.station)
    report_path = args.html or station.directory / "evaluation.html"
    if report_path.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"{report_path} is not the name of an HTML file. Give --html a name that ends in .html.")
    images = read_labeled_images(args.images) if args.images else []
    inspector = station.create_inspector(args.recipe)
    image_names = station.get_image_names()
    evaluation = cross_validation = cross_validate(inspector, station.images, image_names)
    if images:
        with tqdm(desc="Inspecting", total=len(images), unit="image", delay=1, leave=False, disable=None) as progress:
            evaluation = evaluate_images(inspector, station.images, images, progress.update)
    suspects = find_suspect_labels(cross_validation)
    next_steps = suggest_next_steps(evaluation, suspects, list_gallery_warnings(inspector.gallery, image_names))
    write_atomically(report_path, render_evaluation_report(station, inspector, evaluation, suspects, next_steps))
    if args.json:
        print(json.dumps(serialize_evaluation(evaluation, suspects, next_steps, report_path)))
    else:
        lines = [*_format_summary(evaluation, suspects, next_steps), f"Charts and images: {report_path}"]
        print(sanitize_utf8("\n".join(lines)))
    return 0


def _format_summary(evaluation: "Evaluation", suspects: "list[SuspectLabel]", next_steps: list[str]) -> Iterator[str]:
    recipe, count = evaluation.recipe, len(evaluation.outcomes)
    basis = f"cross-validated on {count} exemplars" if evaluation.cross_validated else f"on {count} untaught images"
    yield f"Recipe {recipe.name}, revision {recipe.revision}, {basis}"
    yield f"  false rejects  {evaluation.false_reject_rate}"
    yield f"  escapes        {evaluation.escape_rate}"
    yield f"  misnamed       {evaluation.misnaming_rate}"
    yield "Each bound holds with 95% confidence."
    for reason, image_count in Counter(image.reason.partition(":")[0] for image in evaluation.excluded_images).items():
        yield f"Left out {image_count}, each because {reason}."
    for suspect in suspects[:MAX_LINES_PER_SECTION]:
        yield f"Mislabelled? {suspect.outcome.source} ({suspect.outcome.id}): {suspect.reason}."
    for step in next_steps[:MAX_LINES_PER_SECTION]:
        yield f"Next: {step}"
