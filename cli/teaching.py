"""Options and output shared by the commands that change a recipe."""

import argparse
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ..edge.core.confirmation import ConfirmationRequiredError, describe_affected_images

if TYPE_CHECKING:
    from ..edge.inspection.inspector import Inspector
    from ..edge.station.draft import Draft
    from ..edge.station.validation import ValidationReport


def add_recipe_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--recipe", metavar="NAME", help="a recipe's name or number (default: the active one)")


def add_profile_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--profile", choices=["auto", "fast", "accurate"], help="the encoders that the recipe runs (default: auto)"
    )


def add_force_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--force", action="store_true", help="confirm a change that passes a fault exemplar or relabels a fault as good"
    )


def add_commit_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that `commit_and_report` reads."""
    parser.add_argument("--dry-run", action="store_true", help="say what would happen, and change nothing")
    add_force_option(parser)


@contextmanager
def suggest_force_option() -> Generator[None]:
    """Add a hint at --force to a ConfirmationRequiredError."""
    try:
        yield
    except ConfirmationRequiredError as error:
        raise ConfirmationRequiredError(f"{error} To confirm, add --force.", error.affected_images) from None


def commit_and_report(draft: "Draft", args: argparse.Namespace) -> None:
    """Commit `draft`, or only validate it with --dry-run, and print the outcome."""
    from ..edge.station.edits import format_label_counts

    with suggest_force_option():
        if args.dry_run:
            report = draft.validate()
            report.require_acceptable(force=args.force)
        else:
            report = draft.commit(force=args.force)
    recipe, heading = report.inspector.recipe, "Dry run of recipe" if args.dry_run else "Recipe"
    print(f"{heading} {recipe.name}, revision {recipe.revision}: {draft.change_summary}.")
    print(f"Exemplars: {format_label_counts(recipe.exemplars) or 'none'}.")
    print_model_summary(report.inspector)
    if report.checks:
        correct_count = sum(check.is_correct for check in report.checks)
        print(f"Check parts: {correct_count} of {len(report.checks)} get the correct verdict.")
    for warning in _list_warnings(draft, report):
        print(warning)


def print_model_summary(inspector: "Inspector") -> None:
    """Print the profile that runs, the part that was located, and the cost of a false-reject budget."""
    from ..edge.station.edits import describe_profile
    from ..edge.station.false_rejects import describe_false_reject_budget

    print(f"Profile: {describe_profile(inspector.recipe.settings)}.")
    if inspector.gallery and (locator := inspector.gallery.preprocessor.aligner.part_locator):
        print(
            f"Part: found and {'aligned' if locator.is_rigid else 'centered'}, in a window of {locator.window.w} x "
            f"{locator.window.h} pixels. `recipe set --region` overrides it."
        )
    if budget_description := describe_false_reject_budget(inspector):
        print(budget_description)


def _list_warnings(draft: "Draft", report: "ValidationReport") -> Iterator[str]:
    from ..edge.station.gallery_warnings import list_gallery_warnings

    recipe, image_names = report.inspector.recipe, {**draft.station.get_image_names(), **draft.image_names}
    if report.affected_images:
        yield f"Confirmed: the change {describe_affected_images(report.affected_images)}."
    for check in report.checks:
        if not check.is_correct:
            reason = check.result.reason or "rejected."
            yield f"The check part {check.result.source} ({check.part.label}) fails: {reason}"
    yield from list_gallery_warnings(report.inspector.gallery, image_names)
    misclassified_ids = set(report.misclassified_exemplar_ids)
    for exemplar in recipe.exemplars:
        if exemplar.id in misclassified_ids:
            name = image_names[exemplar.id]
            yield f"Cannot separate {name} ({exemplar.id}), taught as {exemplar.label}: check its label and box."
    old_sizes = {exemplar.size for exemplar in draft.base.exemplars if exemplar.is_good}
    new_sizes = {exemplar.size for exemplar in recipe.exemplars if exemplar.is_good}
    if recipe.exemplars and not new_sizes:
        yield "No good part is taught yet, so every part is rejected. Teach some with --good."
    if len(old_sizes) == 1 and len(new_sizes) > 1:
        yield f"The good exemplars were all {old_sizes.pop()} pixels. Now their sizes vary, so any size is inspected."
