"""`siamese-edge recipe`"""

import argparse
from collections.abc import Callable
from pathlib import Path

from .options import add_station_argument
from .recipe_settings import BOX_SETTINGS, SETTING_OPTIONS
from .teaching import add_commit_options, add_force_option, add_profile_option, add_recipe_option

EXAMPLES = """\
  siamese-edge recipe --station press-3 list
  siamese-edge recipe --station press-3 new flange-80 --number 7
  siamese-edge recipe --station press-3 use flange-80
  siamese-edge recipe --station press-3 set --region 100,50,600,400 --escape-cost 5
  siamese-edge recipe --station press-3 set --reset regions
  siamese-edge recipe --station press-3 log
  siamese-edge recipe --station press-3 rollback
  siamese-edge recipe --station press-3 export flange-80.zip
  siamese-edge recipe --station press-4 import flange-80.zip
"""

ArgumentAdder = Callable[[argparse.ArgumentParser], None]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_station_argument(parser)
    parser.set_defaults(action="list", json=False)
    actions = parser.add_subparsers(dest="action", metavar="ACTION")

    def add_action(name: str, summary: str, *argument_adders: ArgumentAdder) -> argparse.ArgumentParser:
        action_parser = actions.add_parser(name, help=summary, description=summary)
        action_parser.add_argument("--station", type=Path, metavar="DIR", default=argparse.SUPPRESS, help="the station")
        for add_argument in argument_adders:
            add_argument(action_parser)
        return action_parser

    add_action("list", "list the recipes", _add_json)
    add_action("show", "show a recipe's settings, and inspect its check parts", add_recipe_option, _add_json)
    new_parser = add_action("new", "create a recipe", _add_name, _add_number, add_profile_option, add_force_option)
    new_parser.add_argument("--copy", metavar="RECIPE", help="start with this recipe's exemplars and settings")
    add_action("use", "make a recipe the active one", _add_name)
    add_action("set", "change a recipe's settings", add_recipe_option, add_commit_options, _add_settings)
    log_parser = add_action("log", "show who changed what, newest first", _add_json)
    log_parser.add_argument("--recipe", metavar="NAME", help="only this recipe's changes")
    log_parser.add_argument("--limit", type=int, default=50, metavar="N", help="how many entries (default: 50)")
    rollback_parser = add_action("rollback", "go back to an earlier revision", add_recipe_option, add_commit_options)
    rollback_parser.add_argument("revision", type=int, nargs="?", metavar="REVISION", help="default: the previous one")
    add_action("rollback-encoder", "go back to the station's previous encoder", add_force_option)
    add_action("export", "write a recipe to one file", add_recipe_option, _add_file)
    import_parser = add_action("import", "read a recipe from a file", _add_file, _add_number, add_commit_options)
    import_parser.add_argument("--name", help="its name in this station (default: the name in the file)")
    import_parser.add_argument("--replace", action="store_true", help="make it the next revision of that recipe")
    add_action("rename", "rename a recipe", _add_name).add_argument("new_name", metavar="NEW_NAME")
    add_action("delete", "hide a recipe that is not active", _add_name)
    add_action("undelete", "bring a deleted recipe back", _add_name)


def run(args: argparse.Namespace) -> int:
    from ..deploy.stations import open_station
    from .recipe_actions import ACTIONS

    ACTIONS[args.action or "list"](open_station(args.station), args)
    return 0


def _add_settings(parser: argparse.ArgumentParser) -> None:
    for field, (option, metavar, summary) in SETTING_OPTIONS.items():
        parser.add_argument(
            option, dest=field, metavar=metavar, help=summary, action="append" if field in BOX_SETTINGS else "store"
        )
    parser.add_argument(
        "--reset",
        nargs="+",
        default=[],
        type=lambda name: name.replace("-", "_"),
        choices=SETTING_OPTIONS,
        metavar="SETTING",
        help=f"back to the default: {', '.join(SETTING_OPTIONS)}",
    )


def _add_name(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME")


def _add_number(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--number", type=int, metavar="N", help="the number by which the PLC selects it")


def _add_file(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE.zip")


def _add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print lines of JSON")
