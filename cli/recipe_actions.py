"""The actions of `siamese-edge recipe`. This module is imported after the options have been parsed."""

import json
from argparse import Namespace
from collections.abc import Callable

from ..deploy.transformer import add_transformer
from ..edge.core.errors import UserError
from ..edge.core.labels import format_box, parse_box
from ..edge.core.recipe import RecipeSettings
from ..edge.core.schemas.audit import serialize_audit_entry
from ..edge.core.schemas.recipes import serialize_recipe_summary
from ..edge.station import catalog
from ..edge.station.draft import Draft
from ..edge.station.edits import format_label_counts
from ..edge.station.encoders import roll_back_encoder
from ..edge.station.recipe_file import create_import_draft, export_recipe
from ..edge.station.station import Station
from ..edge.storage.audit import get_local_user
from .recipe_settings import BOX_SETTINGS, SETTING_OPTIONS
from .teaching import commit_and_report, print_model_summary, suggest_force_option

MAX_LOG_ENTRIES = 2**31
"""Keeps --limit within SQLite's integer range."""


def _list_recipes(station: Station, args: Namespace) -> None:
    active_number = station.get_state().active_recipe
    for recipe in station.list_recipes():
        is_active = recipe.number == active_number
        if args.json:
            print(json.dumps(serialize_recipe_summary(recipe, is_active)))
        else:
            marker, label_counts = "*" if is_active else " ", format_label_counts(recipe.exemplars) or "nothing taught"
            print(f"{marker} {recipe.number:3}  {recipe.name}, revision {recipe.revision}: {label_counts}")


def _show_recipe(station: Station, args: Namespace) -> None:
    recipe = station.load_recipe(args.recipe)
    report = station.validate_recipe(recipe, station.backend)
    gallery = report.inspector.gallery
    threshold = gallery.compute_threshold(recipe.settings) if gallery else None
    if args.json:
        checks = [{"label": check.part.label, **check.result.to_dict()} for check in report.checks]
        summary = serialize_recipe_summary(recipe, recipe.number == station.get_state().active_recipe)
        print(json.dumps({**summary, "threshold": threshold, "checks": checks}))
        return
    print(f"Recipe {recipe.number}, {recipe.name}, revision {recipe.revision}")
    print(f"Exemplars: {format_label_counts(recipe.exemplars) or 'none'}")
    print(f"Threshold in use: {'none' if threshold is None else f'{threshold:.3f}'}")
    print_model_summary(report.inspector)
    for field in SETTING_OPTIONS:
        value = getattr(recipe.settings, field)
        text = " ".join(map(format_box, value)) if field in BOX_SETTINGS else value
        print(f"  {field}: {'default' if text in (None, '') else text}")
    for check in report.checks:
        failure = "ESCAPE" if check.is_escape else check.result.reason or "false reject"
        outcome = "correct" if check.is_correct else failure
        print(f"Check part {check.result.source} ({check.part.label}): {check.result.verdict}, {outcome}")


def _create_recipe(station: Station, args: Namespace) -> None:
    source = station.load_recipe(args.copy) if args.copy else None
    if args.profile == "accurate":
        add_transformer(station)
    with suggest_force_option():
        recipe = catalog.create_recipe(
            station, args.name, get_local_user(), args.number, source, profile=args.profile, force=args.force
        )
    print(f"Created the recipe {recipe.number}, {recipe.name}.")
    print(f"Teach it with `register --recipe {recipe.number}`, and switch to it with `recipe use {recipe.number}`.")


def _activate_recipe(station: Station, args: Namespace) -> None:
    recipe = station.activate_recipe(args.name, get_local_user()).recipe
    print(f"The active recipe is {recipe.number}, {recipe.name}, revision {recipe.revision}.")
    if not recipe.exemplars:
        print("It has no exemplars, so every verdict is `error` until it is taught.")


def _update_settings(station: Station, args: Namespace) -> None:
    defaults = RecipeSettings(profile="auto")
    changes = {field: getattr(defaults, field) for field in args.reset}
    for field in SETTING_OPTIONS:
        if (value := getattr(args, field)) is not None:
            changes[field] = tuple(map(parse_box, value)) if field in BOX_SETTINGS else value
    if not changes:
        raise UserError("No setting is given. See `siamese-edge recipe set --help`.")
    draft = Draft(station, get_local_user(), args.recipe)
    draft.update_settings(**changes)
    if args.profile == "accurate" and not args.dry_run:
        add_transformer(station)
    commit_and_report(draft, args)


def _print_audit_log(station: Station, args: Namespace) -> None:
    recipe_number = station.load_recipe(args.recipe).number if args.recipe else None
    for entry in station.list_audit_entries(recipe_number, min(args.limit, MAX_LOG_ENTRIES)):
        numbers = {"recipe": entry.recipe, "revision": entry.revision}
        scope = ", ".join(f"{kind} {number}" for kind, number in numbers.items() if number is not None) or "station"
        line = f"{entry.time}  {entry.actor}  {scope}: {entry.detail}"
        print(json.dumps(serialize_audit_entry(entry)) if args.json else line)


def _roll_back_recipe(station: Station, args: Namespace) -> None:
    draft = Draft(station, get_local_user(), args.recipe)
    draft.roll_back(args.revision)
    commit_and_report(draft, args)


def _roll_back_encoder(station: Station, args: Namespace) -> None:
    with suggest_force_option():
        bundle = roll_back_encoder(station, get_local_user(), force=args.force)
    print(f"The encoder is {bundle.manifest.name} ({bundle.id}) again.")


def _export_recipe(station: Station, args: Namespace) -> None:
    recipe = station.load_recipe(args.recipe)
    export_recipe(station, recipe, args.file)
    print(f"Wrote the recipe {recipe.name}, revision {recipe.revision}, to {args.file}.")


def _import_recipe(station: Station, args: Namespace) -> None:
    draft = create_import_draft(station, args.file, get_local_user(), args.name, args.number, args.replace)
    commit_and_report(draft, args)
    if not args.dry_run and draft.recipe.number != station.get_state().active_recipe:
        print(f"Its number is {draft.recipe.number}. Switch to it with `recipe use {draft.recipe.number}`.")


def _rename_recipe(station: Station, args: Namespace) -> None:
    catalog.rename_recipe(station, args.name, args.new_name, get_local_user())
    print(f"Renamed the recipe {args.name} to {args.new_name}.")


def _delete_recipe(station: Station, args: Namespace) -> None:
    catalog.delete_recipe(station, args.name, get_local_user())
    print(f"Deleted the recipe {args.name}. `recipe undelete` brings it back.")


def _undelete_recipe(station: Station, args: Namespace) -> None:
    catalog.undelete_recipe(station, args.name, get_local_user())
    print(f"Undeleted the recipe {args.name}.")


ACTIONS: dict[str, Callable[[Station, Namespace], None]] = {
    "list": _list_recipes,
    "show": _show_recipe,
    "new": _create_recipe,
    "use": _activate_recipe,
    "set": _update_settings,
    "log": _print_audit_log,
    "rollback": _roll_back_recipe,
    "rollback-encoder": _roll_back_encoder,
    "export": _export_recipe,
    "import": _import_recipe,
    "rename": _rename_recipe,
    "delete": _delete_recipe,
    "undelete": _undelete_recipe,
}
