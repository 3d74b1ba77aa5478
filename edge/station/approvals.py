"""Who may change a recipe from the page.

An engineer applies any valid change, but must confirm the known faulty images that it would accept. An operator applies
only a change that tightens the recipe and affects no such image. Any other valid change becomes a proposal.
"""

from collections.abc import Callable, Set
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone

from ..core.errors import UserError
from ..core.recipe import Recipe
from ..core.schemas.changes import Change, RollbackChange
from ..core.schemas.http_responses import ChangeOutcome
from ..core.user import User
from ..inspection.inspector import Inspector
from ..storage.image_store import ImageStore
from ..storage.proposals import ProposalStore
from .changes import apply_change, is_tightening
from .draft import Draft
from .gallery_warnings import list_gallery_warnings
from .station import Station
from .validation import ValidationReport

UNDO_WINDOW_MINUTES = 5


class PermissionDeniedError(UserError):
    """The user's role or identity does not allow the action."""


@dataclass(frozen=True)
class PendingChange:
    user: User
    recipe_number: int
    change: Change
    revision: int | None = None
    """The revision that the user saw. The change is refused if the recipe has another one."""

    @property
    def cache_key(self) -> tuple[User, int, str]:
        return self.user, self.recipe_number, self.change.model_dump_json(exclude_unset=True)


@dataclass(frozen=True)
class ChangeAssessment:
    base: Recipe
    summary: str
    report: ValidationReport
    requires_approval: bool
    warnings: list[str]


class ChangeWorkflow:
    """Previews, applies, proposes and undoes changes. Thread-safe."""

    def __init__(self, station: Station, snapshots: ImageStore, get_inspector: Callable[[Recipe], Inspector]) -> None:
        """`get_inspector` returns the inspector of a stored revision, and may reuse one that is already loaded."""
        self._station, self._snapshots, self._get_inspector = station, snapshots, get_inspector
        self._proposals = ProposalStore(station.database)
        self._previewed_drafts: dict[tuple[User, int, str], Draft] = {}
        """At most one entry: the last preview's draft, so that applying it builds no second gallery."""

    def preview_change(self, pending: PendingChange) -> ChangeAssessment:
        """Validate a change without applying it. Raise UserError if no confirmation could make it acceptable."""
        draft = self._create_draft(pending)
        report = draft.validate()
        report.require_valid()
        requires_approval = self._requires_approval(pending.user, draft)
        self._previewed_drafts = {pending.cache_key: draft}
        warnings = list_gallery_warnings(report.inspector.gallery, draft.image_names | self._station.get_image_names())
        return ChangeAssessment(draft.base, draft.change_summary, report, requires_approval, warnings)

    def submit_change(self, pending: PendingChange, confirmed_image_ids: Set[str] = frozenset()) -> ChangeOutcome:
        """Apply a change, or store it as a proposal if the user may not apply it.

        Raises ConfirmationRequiredError for an engineer if an affected image is not in `confirmed_image_ids`.
        """
        draft = self._create_draft(pending)
        if self._requires_approval(pending.user, draft):
            return self._propose_change(draft, pending.change)
        return _commit_draft(draft, confirmed_image_ids)

    def undo_change(self, user: User, recipe_number: int, revision: int) -> ChangeOutcome:
        """Roll back `revision` if it is the latest, and `user` created it within `UNDO_WINDOW_MINUTES`.

        The images that this revision labeled as faults need no confirmation. Any other affected image does.
        """
        draft = Draft(self._station, user.name, recipe_number)
        if draft.base.revision != revision:
            raise UserError(
                f"The recipe has changed again since, from revision {revision} to {draft.base.revision}. "
                "Roll it back from the audit log."
            )
        if not self._is_recent_change_by(user, recipe_number, revision):
            raise PermissionDeniedError(
                f"Only your own change of the last {UNDO_WINDOW_MINUTES} minutes can be undone. Roll back instead."
            )
        draft.roll_back()
        new_fault_ids = _get_fault_ids(draft.base) - _get_fault_ids(draft.recipe)
        if not user.has_role("engineer") and not _get_affected_ids(draft) <= new_fault_ids:
            return self._propose_change(draft, RollbackChange(kind="rollback", revision=revision - 1))
        return _commit_draft(draft, new_fault_ids)

    def accept_proposal(
        self, engineer: User, proposal_id: int, revision: int, confirmed_image_ids: Set[str] = frozenset()
    ) -> ChangeOutcome:
        """Apply a proposal on top of `revision`. If that fails, the proposal stays open."""
        if not engineer.has_role("engineer"):
            raise PermissionDeniedError("Only an engineer can accept a proposal.")
        proposal = self._proposals.get_proposal(proposal_id)
        draft = self._create_draft(PendingChange(engineer, proposal.recipe_number, proposal.change, revision))
        outcome = _commit_draft(draft, confirmed_image_ids)
        self._proposals.close_proposal(proposal, engineer.name, "accepted")
        return outcome

    def decline_proposal(self, user: User, proposal_id: int) -> None:
        proposal = self._proposals.get_proposal(proposal_id)
        is_author = proposal.author == user.name
        if not (is_author or user.has_role("engineer")):
            raise PermissionDeniedError(f"Only an engineer can decline the proposal of {proposal.author}.")
        self._proposals.close_proposal(proposal, user.name, "withdrew" if is_author else "declined")

    def _create_draft(self, pending: PendingChange) -> Draft:
        previewed_draft = self._previewed_drafts.pop(pending.cache_key, None)
        self._previewed_drafts = {}
        draft = Draft(self._station, pending.user.name, pending.recipe_number)
        if pending.revision not in (None, draft.base.revision):
            raise UserError(
                f"Someone changed the recipe meanwhile, from revision {pending.revision} to {draft.base.revision}. "
                "Check the preview again, then apply the change."
            )
        if previewed_draft and previewed_draft.base == draft.base:
            return previewed_draft
        apply_change(pending.change, draft, self._snapshots)
        return draft

    def _requires_approval(self, user: User, draft: Draft) -> bool:
        if user.has_role("engineer"):
            return False
        gallery = self._get_inspector(draft.base).gallery
        threshold = gallery.compute_threshold(draft.base.settings) if gallery else None
        return not is_tightening(draft.base, draft.recipe, threshold) or bool(_get_affected_ids(draft))

    def _propose_change(self, draft: Draft, change: Change) -> ChangeOutcome:
        draft.validate().require_valid()
        self._proposals.add_proposal(draft.actor, draft.base.number, draft.change_summary, change)
        return ChangeOutcome(summary=draft.change_summary, is_proposal=True, revision=draft.base.revision)

    def _is_recent_change_by(self, user: User, recipe_number: int, revision: int) -> bool:
        earliest_time = datetime.now(timezone.utc) - timedelta(minutes=UNDO_WINDOW_MINUTES)
        return any(
            (entry.revision, entry.actor) == (revision, user.name)
            and entry.action in ("change", "rollback")
            and datetime.fromisoformat(entry.time) > earliest_time
            for entry in self._station.list_audit_entries(recipe_number)
        )


def _commit_draft(draft: Draft, confirmed_image_ids: Set[str]) -> ChangeOutcome:
    affected_ids = _get_affected_ids(draft)
    report = draft.commit(force=bool(affected_ids) and affected_ids <= confirmed_image_ids, fail_on_conflict=True)
    return ChangeOutcome(summary=draft.change_summary, is_proposal=False, revision=report.inspector.recipe.revision)


def _get_affected_ids(draft: Draft) -> set[str]:
    return {image.id for image in draft.validate().affected_images}


def _get_fault_ids(recipe: Recipe) -> set[str]:
    return {exemplar.id for exemplar in recipe.exemplars if not exemplar.is_good}
