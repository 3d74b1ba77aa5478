"""The base class of all settings models."""

from pydantic import BaseModel, ConfigDict


class StrictModel(BaseModel):
    """An immutable model that rejects unknown keys, NaN and infinity. Field descriptions become YAML comments."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
