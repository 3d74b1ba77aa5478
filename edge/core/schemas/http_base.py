"""The base class of the HTTP API's schemas, and the field types that they share."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

RowId = Annotated[int, Field(ge=0, lt=2**63)]
"""A non-negative integer that fits SQLite's INTEGER type."""


class HttpSchema(BaseModel):
    """A JSON object of the HTTP API. A field's key is its alias if it has one, and otherwise its name.

    The keys are public, and some are stored in the database: a renamed field must keep its key as an alias.
    """

    model_config = ConfigDict(frozen=True, serialize_by_alias=True, use_attribute_docstrings=True)
