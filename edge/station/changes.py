"""Applying a requested change to a draft, and classifying the result for the approval rules."""

from ..core.errors import UserError
from ..core.recipe import Recipe
from ..core.schemas.changes import (
    Change,
    RelabelChange,
    RemoveChange,
    RenameChange,
    RollbackChange,
    SettingsChange,
    TeachChange,
)
from ..storage.image_store import ImageStore
from .draft import Draft
from .labeled_image import LabeledImage


def apply_change(change: Change, draft: Draft, snapshots: ImageStore) -> None:
    """Edit `draft`, reading the images to teach from `snapshots`. Raise UserError if the recipe would not change."""
    match change:
        case TeachChange():
            snapshots.verify_images(snapshot.id for snapshot in change.snapshots)
            draft.add_images(
                LabeledImage(snapshots.get_path(snapshot.id), change.label, snapshot.box, name=snapshot.name)
                for snapshot in change.snapshots
            )
        case RelabelChange():
            draft.relabel_image(change.exemplar_id, change.label, change.box)
        case RemoveChange():
            draft.remove_images([change.exemplar_id])
        case RenameChange():
            draft.rename_fault(change.fault, change.new_name)
        case SettingsChange():
            draft.update_settings(**change.settings.model_dump(exclude_unset=True))
        case RollbackChange():
            draft.roll_back(change.revision)
    if draft.recipe == draft.base:
        raise UserError(f"The recipe {draft.base.name!r} is already in that state, so there is nothing to change.")


def get_taught_result_ids(change: Change) -> list[int]:
    """Return the ids of the past results whose frames `change` teaches."""
    snapshots = change.snapshots if isinstance(change, TeachChange) else []
    return [snapshot.result_id for snapshot in snapshots if snapshot.result_id is not None]


def is_tightening(before: Recipe, after: Recipe, current_threshold: float | None) -> bool:
    """Return whether `after` only adds fault exemplars, relabels good ones as faults, or lowers the threshold.

    The recipes are compared instead of the kinds of change, so that the rule also covers a rollback.
    """
    old_exemplars, new_exemplars = set(before.exemplars), set(after.exemplars)
    fault_ids = {exemplar.id for exemplar in new_exemplars if not exemplar.is_good}
    adds_only_faults = not any(exemplar.is_good for exemplar in new_exemplars - old_exemplars)
    removes_nothing = all(exemplar.is_good and exemplar.id in fault_ids for exemplar in old_exemplars - new_exemplars)
    settings = after.settings
    if settings.threshold is not None and current_threshold is not None and settings.threshold <= current_threshold:
        settings = settings.model_copy(update={"threshold": before.settings.threshold})
    is_otherwise_equal = (settings, after.check_parts) == (before.settings, before.check_parts)
    return adds_only_faults and removes_nothing and is_otherwise_equal
