"""The request bodies of the HTTP API."""

from pydantic import Field

from ..mode import Mode
from .changes import Change
from .http_base import HttpSchema, RowId


class SignInRequest(HttpSchema):
    name: str
    password: str = Field(repr=False)


class ChangeRequest(HttpSchema):
    recipe_number: RowId = Field(alias="recipe")
    change: Change
    revision: RowId | None = None
    """From the preview. The request is refused if the recipe has another revision by now."""
    confirmed_image_ids: frozenset[str] = Field(default=frozenset(), alias="confirmed")
    """The ids of the preview's `affected` images that an engineer confirms. Ignored for an operator."""


class AcceptProposalRequest(HttpSchema):
    revision: RowId
    """From the preview. The request is refused if the recipe has another revision by now."""
    confirmed_image_ids: frozenset[str] = Field(default=frozenset(), alias="confirmed")
    """The ids of the preview's `affected` images that the engineer confirms."""


class UndoRequest(HttpSchema):
    recipe_number: RowId = Field(alias="recipe")
    revision: RowId
    """The revision that the change created."""


class RecipeNameRequest(HttpSchema):
    name: str


class SkipResultsRequest(HttpSchema):
    result_ids: list[RowId] = Field(alias="results")


class GroundTruthRequest(HttpSchema):
    is_faulty: bool = Field(alias="faulty")


class ModeRequest(HttpSchema):
    mode: Mode
