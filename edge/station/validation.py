"""The outcome of validating a recipe, and the rules by which it may go live."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..core.confirmation import AffectedImage, ConfirmationRequiredError, describe_affected_images
from ..core.errors import UserError
from ..core.reason_codes import ReasonCode
from ..core.recipe import Exemplar
from ..core.result import Result
from ..inspection.inspector import Inspector

MAX_LISTED_CHECK_PARTS = 3


@dataclass(frozen=True)
class CheckPartResult:
    part: Exemplar
    result: Result

    @property
    def is_correct(self) -> bool:
        return self.result.verdict == ("ok" if self.part.is_good else "nok")

    @property
    def is_escape(self) -> bool:
        return not self.part.is_good and self.result.verdict == "ok"

    @property
    def is_false_reject(self) -> bool:
        return self.part.is_good and self.result.verdict != "ok"


@dataclass(frozen=True)
class ValidationReport:
    """A built recipe with the results of its check parts and, for a change, its effects on known images."""

    inspector: Inspector
    checks: tuple[CheckPartResult, ...]
    affected_images: tuple[AffectedImage, ...] = ()
    """The known faulty images that the change would accept. If there are any, it needs confirmation."""
    false_reject_error: str | None = None
    """The setting and the figures, if a setting would reject nearly all good parts."""

    @property
    def unrejected_faults(self) -> tuple[CheckPartResult, ...]:
        """The faulty check parts whose verdict is `ok` or `error`. An `error` says nothing about the threshold.

        Empty for a recipe without good exemplars, which passes nothing.
        """
        if not any(exemplar.is_good for exemplar in self.inspector.recipe.exemplars):
            return ()
        return tuple(check for check in self.checks if not (check.part.is_good or check.is_correct))

    @property
    def misclassified_exemplar_ids(self) -> tuple[str, ...]:
        """The ids of the exemplars that get the wrong verdict although they are taught."""
        gallery = self.inspector.gallery
        return gallery.find_misclassified_exemplars(self.inspector.recipe.settings) if gallery else ()

    def require_valid(self, subject: str = "The change") -> None:
        """Raise UserError for the failures that no confirmation overrides. Its message starts with `subject`."""
        prefix = f"{subject} does not go live: the recipe {self.inspector.recipe.name!r}"
        if escapes := [check for check in self.unrejected_faults if check.is_escape]:
            raise UserError(
                f"{prefix} would pass the faulty check part {_list_check_parts(escapes)}. "
                "Teach more faults of that kind, or remove the check part if it is good.",
                ReasonCode.CHECK_PART_FAILED,
            )
        if errors := self.unrejected_faults:
            raise UserError(
                f"{prefix} would give `error` instead of `nok` for the faulty check part {_list_check_parts(errors)}. "
                f"{errors[0].result.reason} Replace the check part with a usable image, or remove it.",
                ReasonCode.CHECK_PART_FAILED,
            )
        if self.false_reject_error:
            raise UserError(f"{prefix} {self.false_reject_error}", ReasonCode.EXCESSIVE_FALSE_REJECTS)

    def require_acceptable(self, *, force: bool, subject: str = "The change") -> None:
        """Call `require_valid`, then raise ConfirmationRequiredError for affected images unless `force` is set."""
        self.require_valid(subject)
        if self.affected_images and not force:
            raise ConfirmationRequiredError(
                f"{subject} needs confirmation: in the recipe {self.inspector.recipe.name!r} it "
                f"{describe_affected_images(self.affected_images)}. Check the labels and settings.",
                self.affected_images,
            )


def _list_check_parts(checks: Sequence[CheckPartResult]) -> str:
    names = [f"{check.result.source} ({check.part.label}, {check.part.id})" for check in checks]
    omitted_count = len(names) - MAX_LISTED_CHECK_PARTS
    return ", ".join(names[:MAX_LISTED_CHECK_PARTS]) + (f" and {omitted_count} more" if omitted_count > 0 else "")
