"""The recipe changes that the page can request. The same JSON is stored in the `proposals.change` column."""

from typing import Annotated, Literal

from pydantic import Field

from ..recipe import RecipeSettings
from ..types import Box
from .http_base import HttpSchema, RowId


class SnapshotReference(HttpSchema):
    id: str
    box: Box | None = None
    name: str = Field(default="", max_length=255)
    result_id: RowId | None = Field(default=None, alias="result")
    """The result whose frame the snapshot is."""


class TeachChange(HttpSchema):
    kind: Literal["teach"]
    label: str
    snapshots: list[SnapshotReference] = Field(min_length=1, alias="shots")


class RelabelChange(HttpSchema):
    kind: Literal["relabel"]
    exemplar_id: str = Field(alias="exemplar")
    label: str
    box: Box | None = None


class RemoveChange(HttpSchema):
    kind: Literal["remove"]
    exemplar_id: str = Field(alias="exemplar")


class RenameChange(HttpSchema):
    kind: Literal["rename"]
    fault: str
    new_name: str = Field(alias="to")


class SettingsChange(HttpSchema):
    kind: Literal["settings"]
    settings: RecipeSettings
    """Only the fields that are present change."""


class RollbackChange(HttpSchema):
    kind: Literal["rollback"]
    revision: RowId


Change = Annotated[
    TeachChange | RelabelChange | RemoveChange | RenameChange | SettingsChange | RollbackChange,
    Field(discriminator="kind"),
]


class Proposal(HttpSchema):
    """An operator's change that awaits an engineer's approval."""

    id: int
    author: str = Field(serialization_alias="who")
    time: float
    """Unix time in seconds."""
    recipe_number: int = Field(serialization_alias="recipe")
    summary: str
    change: Change
