"""Parses a YAML file into nodes, with limits on size, depth and alias expansion."""

from pathlib import Path

import yaml

from ..core.errors import UserError

MAX_FILE_BYTES = 10**6
MAX_DEPTH = 6
MAX_NODE_COUNT = 10_000


def compose_yaml(path: Path) -> yaml.Node | None:
    """Return the root node, or None for an empty file. No error message quotes a value, which may be a password."""
    with path.open("rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise UserError(f"{path} is larger than {MAX_FILE_BYTES // 10**6} MB. Check that it is the right file.")
    try:
        _validate_structure(content, path)
        return yaml.compose(content, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line_numbers = [mark.line + 1 for mark in (error.context_mark, error.problem_mark) if mark]
        line_range = " to ".join(map(str, dict.fromkeys(line_numbers)))
        raise UserError(
            f"{path}, line {line_range}: {error.problem}. Write `key: value`, indent with spaces and not tabs, "
            "and put unusual text in 'single quotes'."
        ) from None
    except yaml.YAMLError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def _validate_structure(content: bytes, path: Path) -> None:
    """Count the nodes as if each alias were expanded, in time proportional to the file size."""
    node_count = 0
    anchor_sizes: dict[str | None, float] = {}
    open_collections: list[tuple[str | None, float]] = []  # the anchor, and the node count before the collection
    for event in yaml.parse(content, yaml.SafeLoader):
        if isinstance(event, yaml.AliasEvent):
            node_count += anchor_sizes.get(event.anchor, 1)
        elif isinstance(event, yaml.ScalarEvent):
            node_count += 1
        elif isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, node_count))
            anchor_sizes[event.anchor] = float("inf")  # an alias inside its own anchor never ends
            node_count += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start_count = open_collections.pop()
            anchor_sizes[anchor] = node_count - start_count
        if len(open_collections) > MAX_DEPTH or node_count > MAX_NODE_COUNT:
            assert event.start_mark
            raise UserError(
                f"{path}, line {event.start_mark.line + 1}: the settings nest deeper than {MAX_DEPTH} levels or "
                f"expand to over {MAX_NODE_COUNT} values. Check the indentation, and remove nested aliases."
            )
