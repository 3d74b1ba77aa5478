"""Turns a pydantic ValidationError into one sentence. It never quotes a value, which may be a password."""

import difflib
import re
from collections.abc import Iterator

from pydantic import BaseModel, ValidationError

KeyPath = tuple[str | int, ...]


def format_validation_error(error: ValidationError, model: type[BaseModel]) -> tuple[KeyPath, str]:
    """Return the key path and a description of one failure.

    A newer `version` or an unknown key is preferred, because it usually causes the other failures.
    """
    failure = min(error.errors(), key=lambda item: (item["loc"] != ("version",), item["type"] != "extra_forbidden"))
    key_path = failure["loc"]
    name = ".".join(map(str, key_path))
    if failure["type"] == "missing":
        return key_path, f"{name} is not set. Give it a value."
    if failure["type"] == "model_type":
        return key_path, f"{name} is a section. Put its settings on the lines below it, indented."
    if failure["type"] != "extra_forbidden":
        return key_path, f"{name}: {failure['msg'].removeprefix('Value error, ').rstrip('.')}."
    known_names = list(list_setting_names(model))
    names_in_other_sections = [other for other in known_names if other.rpartition(".")[2] == key_path[-1]]
    suggestions = names_in_other_sections or difflib.get_close_matches(name.lower(), known_names, n=1)
    advice = f"Did you mean {' or '.join(suggestions)}?" if suggestions else "Remove it."
    redacted_name = "".join(re.split(r"([:=@])", name)[:2])  # after a mistyped colon, the key contains the value
    return key_path, f"there is no setting {redacted_name!r}. {advice}"


def list_setting_names(model: type[BaseModel]) -> Iterator[str]:
    """Yield the dotted name of every section and setting, such as "mqtt" and "mqtt.broker"."""
    for name, field in model.model_fields.items():
        yield name
        if isinstance(field.default, BaseModel):
            yield from (f"{name}.{inner_name}" for inner_name in list_setting_names(type(field.default)))
