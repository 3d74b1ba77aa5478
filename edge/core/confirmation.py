"""The error for a change that weakens a recipe and was not confirmed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from .errors import UserError
from .reason_codes import ReasonCode

Effect = Literal["would_pass", "relabeled_as_good"]

_EFFECT_DESCRIPTIONS: dict[Effect, str] = {
    "relabeled_as_good": "relabels these faulty images as good",
    "would_pass": "lets these fault exemplars pass",
}


@dataclass(frozen=True)
class AffectedImage:
    """An image that is known to be faulty, and that a change would accept."""

    id: str
    name: str
    """The file or frame that it was taught from."""
    label: str
    """Its fault label before the change."""
    effect: Effect


class ConfirmationRequiredError(UserError):
    """The change would accept known faulty images. Repeating it with `force=True` confirms it."""

    def __init__(self, message: str, affected_images: Sequence[AffectedImage] = ()) -> None:
        super().__init__(message, ReasonCode.CONFIRMATION_REQUIRED)
        self.affected_images = tuple(affected_images)


def describe_affected_images(images: Iterable[AffectedImage]) -> str:
    """Return a predicate such as "lets these fault exemplars pass: a.png (dent, 3fa4...)" that lists every image."""
    groups: dict[Effect, list[str]] = {}
    for image in images:
        groups.setdefault(image.effect, []).append(f"{image.name} ({image.label}, {image.id})")
    return ", and ".join(f"{_EFFECT_DESCRIPTIONS[effect]}: {', '.join(names)}" for effect, names in groups.items())
