"""Reads a CSV list of labeled images, in the dialects that editors and spreadsheets write."""

import csv
import difflib
import io
import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from ..core.errors import UserError
from ..core.labels import normalize_label, parse_box
from .labeled_image import LabeledImage

COLUMNS = ("path", "label", "box", "group")
DELIMITERS = ",;\t|"
MAX_FILE_BYTES = 50_000_000
MAX_TITLE_ROWS = 50


def read_teaching_list(path: Path) -> list[LabeledImage]:
    """Return one image for each row. A path is relative to the list's directory, or else to the current one."""
    images = []
    rows = _parse_table(_read_text(path), path)
    line, header = next(rows)
    for column in COLUMNS:
        if header.count(column) > 1:
            raise UserError(f"{path} has two columns named {column!r}. Keep one.")
        if column not in header and (similar_names := difflib.get_close_matches(column, header, n=1, cutoff=0.7)):
            raise UserError(
                f"{path}, line {line}: the column {similar_names[0]!r} would be ignored. Name it {column!r}."
            )
    for line, cells in rows:
        source_location = f"{path}, line {line}"
        if not any(cells) or _normalize_header(cells) == header:
            continue
        try:
            if any("\n" in cell for column, cell in zip(header, cells) if column in COLUMNS):
                raise UserError("a cell runs over several lines. Close its quote.")
            if any(cells[len(header) :]):
                raise UserError('the row has more cells than the header. Put a box in quotes, as in "40,25,60,30".')
            images.append(_parse_row(dict(zip(header, cells)), path.parent, source_location))
        except UserError as error:
            raise UserError(f"{source_location}: {error}") from None
    if not images:
        raise UserError(f"{path} lists no images. Add a row for each below the header.")
    return images


def _read_text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from None
    if len(text) > MAX_FILE_BYTES:
        raise UserError(f"{path} is larger than {MAX_FILE_BYTES // 10**6} MB. Split it.")
    return text


def _parse_table(text: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    """Yield the header, which is the first line that names the columns, and each row, with their line numbers."""
    lines = io.StringIO(text).readlines()
    try:
        for header_index, line in enumerate(lines[:MAX_TITLE_ROWS]):
            for delimiter in DELIMITERS:
                header = _normalize_header(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))
                if "path" in header and "label" in header:
                    yield header_index + 1, header
                    rows = csv.reader(lines[header_index + 1 :], delimiter=delimiter, skipinitialspace=True)
                    line_number = header_index + 2
                    for row in rows:
                        yield line_number, [cell.strip() for cell in row]
                        line_number = header_index + 2 + rows.line_num
                    return
    except csv.Error as error:
        raise UserError(f"{path} is not a CSV file: {error}. Check its quotes, or save it as CSV UTF-8.") from None
    raise UserError(f"{path}, line 1: no header names the columns path and label. Add a first row: path,label,box")


def _normalize_header(cells: list[str]) -> list[str]:
    return [cell.strip().casefold() for cell in cells]


def _parse_row(row: dict[str, str], list_directory: Path, source_location: str) -> LabeledImage:
    if not row.get("path"):
        raise UserError("the path is empty. Fill it in, or delete the row.")
    box = parse_box(row["box"]) if row.get("box") else None
    label = normalize_label(row.get("label", ""))
    return LabeledImage(
        _resolve_path(row["path"], list_directory), label, box, row.get("group"), source_location=source_location
    )


def _resolve_path(path_text: str, list_directory: Path) -> Path:
    """Find the file, also if the list has Windows backslashes or another Unicode normal form, as on macOS."""
    posix_text = path_text.replace("\\", "/")
    for base_directory in (list_directory, Path()):
        for spelling in (
            path_text,
            unicodedata.normalize("NFC", posix_text),
            unicodedata.normalize("NFD", posix_text),
            posix_text,
        ):
            file_name = os.fsdecode(spelling.encode())  # file names are UTF-8, also under an ASCII locale
            # Unlike their pathlib equivalents, these two functions never raise.
            if os.path.isfile(path := base_directory / os.path.expanduser(file_name)):  # noqa: PTH111, PTH113
                return path
    raise UserError(
        f"there is no file {path_text!r}. Specify an absolute path, or one relative to {list_directory.absolute()}."
    )
