"""`siamese-edge register`"""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING

from ..edge.core.errors import UserError
from .options import add_station_argument
from .teaching import add_commit_options, add_recipe_option, commit_and_report

if TYPE_CHECKING:
    from ..edge.core.recipe import Exemplar, Recipe
    from ..edge.station.draft import Draft
    from ..edge.station.labeled_image import LabeledImage
    from ..edge.station.station import Station

EXAMPLES = """\
  siamese-edge register --station press-3 --good good-parts/
  siamese-edge register --station press-3 --fault scratch --box 410,220,60,35 scratched.png
  siamese-edge register --station press-3 --list parts.csv           # columns: path,label[,box][,group]
  siamese-edge register --station press-3 --check --fault dent dented.png
  siamese-edge register --station press-3 --show
  siamese-edge register --station press-3 --relabel dent 3fa4c2
  siamese-edge register --station press-3 --remove 3fa4c2 scratched.png

A change that would pass a fault exemplar, or relabel a fault as good, is refused without --force.
A call is all or nothing. A running daemon switches to the new revision between two frames.
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_station_argument(parser)
    add_recipe_option(parser)
    actions = parser.add_mutually_exclusive_group(required=True)
    actions.add_argument("--good", action="store_true", help="teach the files as good parts")
    actions.add_argument("--fault", metavar="NAME", help="teach the files as this fault")
    actions.add_argument("--list", type=Path, metavar="FILE.csv", help="teach the images of a list")
    actions.add_argument("--show", action="store_true", help="list the exemplars and check parts, with their ids")
    actions.add_argument("--relabel", metavar="LABEL", help="give this label to exemplars, named by id or file")
    actions.add_argument("--remove", action="store_true", help="remove exemplars or check parts, named by id or file")
    actions.add_argument("--rename", nargs=2, metavar=("OLD", "NEW"), help="rename a fault, or merge it into another")
    parser.add_argument("--box", metavar="X,Y,W,H", help="where the fault is, in pixels from the top left")
    parser.add_argument("--group", metavar="PART", help="says that the files show one physical part")
    parser.add_argument("--check", action="store_true", help="keep the images as check parts, which are never taught")
    parser.add_argument("--json", action="store_true", help="with --show: one line of JSON for each image")
    add_commit_options(parser)
    parser.add_argument("files", nargs="*", metavar="FILE", help="images, or directories of them")


def run(args: argparse.Namespace) -> int:
    _validate_options(args)
    from ..deploy.stations import open_station
    from ..edge.core.labels import parse_box
    from ..edge.station.draft import Draft
    from ..edge.storage.audit import get_local_user

    station = open_station(args.station)
    if args.show:
        _print_images(station, station.load_recipe(args.recipe), args.json)
        return 0
    draft = Draft(station, get_local_user(), args.recipe)
    if args.remove:
        draft.remove_images(_resolve_image_ids(args.files, draft))
    elif args.rename:
        draft.rename_fault(*args.rename)
    elif args.relabel is not None:
        for image_id in _resolve_image_ids(args.files, draft):
            draft.relabel_image(image_id, args.relabel, parse_box(args.box) if args.box else None)
    else:
        from tqdm import tqdm

        images = _list_labeled_images(args)
        with tqdm(desc="Reading", total=len(images), unit="image", delay=1, leave=False, disable=None) as progress_bar:
            draft.add_images(images, as_check_parts=args.check, progress=progress_bar.update)
    commit_and_report(draft, args)
    return 0


def _validate_options(args: argparse.Namespace) -> None:
    takes_files = not (args.list or args.show or args.rename)
    teaches_files = args.good or args.fault is not None
    if takes_files and not args.files:
        raise UserError("No images are given. Name them after the options.")
    if args.files and not takes_files:
        raise UserError(f"--list, --show and --rename take no images. Leave out {args.files[0]}.")
    if args.box and args.fault is None and args.relabel is None:
        raise UserError("--box says where a fault is. Use it with --fault or --relabel, or as a column of the list.")
    if args.group and not teaches_files:
        raise UserError("Use --group with --good or --fault, or as a column of the list.")
    if args.check and not (teaches_files or args.list):
        raise UserError("Use --check with --good, --fault or --list.")


def _list_labeled_images(args: argparse.Namespace) -> "list[LabeledImage]":
    from ..edge.core.labels import normalize_fault_name, parse_box
    from ..edge.core.types import GOOD
    from ..edge.station.labeled_image import LabeledImage
    from ..edge.station.teaching_list import read_teaching_list
    from ..edge.utils.images import expand_directories, is_os_metadata_file

    if args.list:
        return read_teaching_list(args.list)
    label = GOOD if args.good else normalize_fault_name(args.fault)
    box = parse_box(args.box) if args.box else None
    files = [Path(file) for file in expand_directories(args.files)]
    images = [file for file in files if not is_os_metadata_file(file.name)] or files  # `good/*` also names Thumbs.db
    return [LabeledImage(image, label, box, args.group) for image in images]


def _resolve_image_ids(arguments: list[str], draft: "Draft") -> list[str]:
    """Replace each argument that names a file or directory with the ids of its images. The rest are id prefixes."""
    from ..edge.utils.images import decode_image, expand_directories, read_image_bytes

    recipe = draft.recipe
    recipe_ids = {image.id for image in (*recipe.exemplars, *recipe.check_parts)}
    image_ids = []
    for argument in expand_directories(arguments):
        if not Path(argument).is_file():
            image_ids.append(argument)
            continue
        content = read_image_bytes(Path(argument))
        image_ids.append(draft.station.images.find_id(decode_image(content, argument), content))
        if image_ids[-1] not in recipe_ids:
            raise UserError(f"{argument} is not in the recipe {recipe.name!r}. See `siamese-edge register --show`.")
    return image_ids


def _print_images(station: "Station", recipe: "Recipe", as_json: bool) -> None:
    from ..edge.core.labels import format_box
    from ..edge.core.schemas.recipes import ImageRole, serialize_exemplar

    image_names = station.get_image_names()
    images_by_role: dict[ImageRole, tuple[Exemplar, ...]] = {
        "exemplar": recipe.exemplars,
        "check part": recipe.check_parts,
    }
    label_width = max((len(image.label) for image in (*recipe.exemplars, *recipe.check_parts)), default=0)
    for role, images in images_by_role.items():
        for image in images:
            source = image_names[image.id]
            if as_json:
                print(json.dumps(serialize_exemplar(image, role, source)))
            else:
                print(f"{image.id}  {role:10}  {image.label:{label_width}}  {format_box(image.box):17}  {source}")
    if not (recipe.exemplars or recipe.check_parts or as_json):
        print(f"The recipe {recipe.name} has no exemplars. Teach some with --good, --fault or --list.")
