"""Writes results as CSV, in which a user's text stays text."""

import csv
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import TextIO

FORMULA_PREFIXES = ("=", "+", "-", "@")
"""A spreadsheet evaluates a cell that starts with one of these."""


def write_csv(file: TextIO, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> int:
    """Write a header and the `columns` of each row. Return the number of rows."""
    writer, row_count = csv.writer(file), 0
    writer.writerow(columns)
    for row in rows:
        writer.writerow(_format_cell(row[column]) for column in columns)
        row_count += 1
    return row_count


def _format_cell(value: object) -> object:
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, str) and value.lstrip().startswith(FORMULA_PREFIXES):
        return f"'{value}"
    return value
