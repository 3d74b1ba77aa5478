"""Reads and writes station.yaml. No error message quotes a value, because a URL may contain a password."""

import io
import json
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import yaml
from pydantic import BaseModel, ValidationError

from ..core.errors import UserError
from ..core.labels import sanitize_utf8
from .station import StationSettings, derive_station_name
from .validation_errors import KeyPath, format_validation_error
from .yaml_reader import compose_yaml

SETTINGS_FILE_NAME = "station.yaml"
HEADER = "# A siamese-edge station. `siamese-edge run` reads this file when it starts.\n"
COMMENT_WIDTH = 118
UNLIMITED_WIDTH = 2**20


def read_settings(path: Path) -> StationSettings:
    """Read and validate station.yaml. `name` defaults to the name of the file's directory."""
    root = compose_yaml(path)
    if not isinstance(root, yaml.MappingNode):
        raise UserError(f"{path} holds no settings. Delete it and run `siamese-edge init` again, which keeps the rest.")
    line_numbers: dict[KeyPath, int] = {(): 1}
    # An empty top-level key, such as a section whose lines are all commented out, takes its default.
    values = {
        key: value
        for key, value in _convert_node(root, (), line_numbers, path).items()
        if value is not None or key not in StationSettings.model_fields
    }
    try:
        return StationSettings.model_validate({"name": derive_station_name(path.parent), **values})
    except ValidationError as error:
        key_path, description = format_validation_error(error, StationSettings)
        while key_path not in line_numbers:
            key_path = key_path[:-1]
        raise UserError(f"{path}, line {line_numbers[key_path]}: {description}") from None


def override_settings(settings: StationSettings | None, **options: str | None) -> StationSettings:
    """Return `settings` with the top-level keys replaced by those command-line `options` that are not None."""
    overrides = {key: sanitize_utf8(value) for key, value in options.items() if value is not None}
    try:
        return StationSettings.model_validate({**dict(settings or {}), **overrides})
    except ValidationError as error:
        raise UserError(f"--{format_validation_error(error, StationSettings)[1]}") from None


def format_settings(settings: StationSettings) -> str:
    """Return a station.yaml with every setting below its description."""
    return HEADER + "".join(f"{line}\n" for line in _format_section(settings, ""))


def format_updated_settings(path: Path, values: Mapping[str, str]) -> str:
    """Return the text of the station.yaml at `path` with new top-level `values`. Comments and quotes are kept."""
    from ruamel.yaml import YAML  # only `restore` needs it

    editor = YAML()
    editor.preserve_quotes, editor.width = True, UNLIMITED_WIDTH
    document, output = editor.load(path.read_bytes()), io.StringIO()
    document.update(values)
    editor.dump(document, output)
    return output.getvalue()


def _convert_node(node: yaml.Node, key_path: KeyPath, line_numbers: dict[KeyPath, int], path: Path) -> Any:
    """Convert `node` to dicts, lists and strings, and record the line of each key in `line_numbers`.

    Scalars stay strings, for pydantic to convert by the setting's type. YAML would read 007 as 7, and `no` as False.
    """
    if isinstance(node, yaml.ScalarNode):
        return None if node.tag == "tag:yaml.org,2002:null" else node.value
    is_list = isinstance(node, yaml.SequenceNode)
    values = {}
    for index, item in enumerate(node.value):
        key_node, value_node = (item, item) if is_list else item
        key, line_number = index if is_list else key_node.value, key_node.start_mark.line + 1
        if not isinstance(key, int | str):
            raise UserError(f"{path}, line {line_number}: a key must be a name, not a list or a mapping.")
        if key in values:
            first_line = line_numbers[(*key_path, key)]
            raise UserError(f"{path}, line {line_number}: {key!r} is already set on line {first_line}. Keep one.")
        line_numbers[(*key_path, key)] = line_number
        values[key] = _convert_node(value_node, (*key_path, key), line_numbers, path)
    return list(values.values()) if is_list else values


def _format_section(section: BaseModel, indent: str) -> Iterator[str]:
    json_values, comment_prefix = section.model_dump(mode="json"), f"{indent}# "
    for name, field in type(section).model_fields.items():
        value, comment = getattr(section, name), field.description or ""
        if get_origin(field.annotation) is Literal:
            comment += f" One of: {', '.join(map(str, get_args(field.annotation)))}."
        if not indent:
            yield ""
        yield from textwrap.wrap(
            comment, COMMENT_WIDTH, initial_indent=comment_prefix, subsequent_indent=comment_prefix
        )
        if isinstance(value, BaseModel):
            yield f"{indent}{name}:"
            yield from _format_section(value, indent + "  ")
        else:
            yield indent + _format_setting(name, json_values[name])


def _format_setting(name: str, value: Any) -> str:
    if isinstance(value, list | dict):
        return f"{name}: {json.dumps(value, ensure_ascii=False)}"
    return yaml.safe_dump({name: value}, allow_unicode=True, width=UNLIMITED_WIDTH).strip()
