"""`siamese-edge history`"""

import argparse
import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from ..edge.core.errors import UserError
from .inspect import format_result
from .integer_argument import make_integer_parser
from .options import add_station_argument

if TYPE_CHECKING:
    from ..edge.core.schemas.history import SimilarRowPayload
    from ..edge.core.types import Float32Array
    from ..edge.station.station import Station
    from ..edge.storage.history.result_filter import ResultFilter
    from ..edge.storage.history.search import History, HistoryEntry

EXAMPLES = """\
  siamese-edge history --station press-3                              # the newest 20 results
  siamese-edge history --station press-3 --fault scratch --since "2027-01-04 06:00" --csv scratches.csv
  siamese-edge history --station press-3 --like returned-part.jpg     # or a result's id
  siamese-edge history --station press-3 --counters
  siamese-edge history --station press-3 --reset-counters "lot 4711"
"""

DEFAULT_LIMIT = 20

OutputRow = tuple[Mapping[str, object], str]
"""The payload for --json and --csv, and the line of text that is printed otherwise."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_station_argument(parser)
    parser.add_argument("--verdict", choices=["ok", "nok", "error"], help="only this verdict")
    parser.add_argument("--fault", metavar="NAME", help="only this fault")
    parser.add_argument("--recipe", metavar="NAME", help="only this recipe, by name or number")
    parser.add_argument("--mode", choices=["live", "shadow"], help="only this mode")
    parser.add_argument("--trigger", type=int, metavar="ID", help="only this trigger id")
    parser.add_argument("--lot", metavar="NAME", help="only this lot")
    parser.add_argument(
        "--since", type=_parse_time, metavar="TIME", help="from this date or time on; local, unless it has an offset"
    )
    parser.add_argument("--until", type=_parse_time, metavar="TIME", help="before this date or time")
    parser.add_argument("--with-image", action="store_true", help="only results whose image is stored")
    parser.add_argument(
        "--limit",
        type=make_integer_parser(1),
        metavar="N",
        help=f"at most this many (default: {DEFAULT_LIMIT}; with --csv, all)",
    )
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--like", metavar="FILE|ID", help="the stored images most similar to this image or result")
    action.add_argument("--counters", action="store_true", help="the counts of the current lot and those before it")
    action.add_argument(
        "--reset-counters", nargs="?", const="", metavar="LOT", help="start counting a new lot or shift"
    )
    output_format = parser.add_mutually_exclusive_group()
    output_format.add_argument("--json", action="store_true", help="print one line of JSON for each")
    output_format.add_argument("--csv", type=Path, metavar="FILE", help="write a spreadsheet; - is the standard output")


def run(args: argparse.Namespace) -> int:
    from ..deploy.stations import open_station
    from ..edge.core.schemas.history import COUNTERS_CSV_COLUMNS, RESULT_CSV_COLUMNS, SIMILAR_CSV_COLUMNS
    from ..edge.storage.audit import get_local_user
    from ..edge.storage.history.counters import format_counters, start_lot
    from ..edge.storage.history.search import History

    station = open_station(args.station)
    history, limit = History(station.database), args.limit or DEFAULT_LIMIT
    if args.reset_counters is not None:
        start_lot(station.database, args.reset_counters, get_local_user())
        print("The counters start again from zero.")
    elif args.counters:
        lots = history.list_lots(limit)
        _write_rows(args, COUNTERS_CSV_COLUMNS, ((lot.to_dict(), format_counters(lot)) for lot in lots))
    elif args.like is not None:
        matches = history.find_similar(_compute_embedding(station, history, args.like), _build_filter(args), limit)
        _write_rows(args, SIMILAR_CSV_COLUMNS, (_build_similar_row(*match) for match in matches))
    else:
        entries = islice(history.iterate_entries(_build_filter(args)), args.limit if args.csv else limit)
        _write_rows(args, RESULT_CSV_COLUMNS, ((entry.to_dict(), _format_entry(entry)) for entry in entries))
    return 0


def _build_filter(args: argparse.Namespace) -> "ResultFilter":
    from ..edge.core.labels import normalize_name
    from ..edge.storage.history.result_filter import ResultFilter

    fault = args.fault and normalize_name(args.fault, "fault's name")
    recipe = args.recipe and normalize_name(args.recipe, "recipe's name")
    return ResultFilter(
        args.verdict, fault, recipe, args.mode, args.trigger, args.lot, args.since, args.until, args.with_image
    )


def _compute_embedding(station: "Station", history: "History", path_or_id: str) -> "Float32Array":
    from ..edge.utils.images import read_image

    is_id = path_or_id.isdecimal() and not Path(path_or_id).exists()
    image = history.load_inspection(int(path_or_id)).image if is_id else read_image(path_or_id)
    if image is None:
        raise UserError(f"The image of result {path_or_id} is not stored. Choose one that --with-image lists.")
    result = station.create_inspector().inspect(image, path_or_id)
    if result.embedding is None:
        raise UserError(f"{path_or_id} cannot be compared. {result.reason}")
    return result.embedding


def _format_entry(entry: "HistoryEntry") -> str:
    record = entry.record
    line = f"{record.id}  {datetime.fromtimestamp(record.captured):%Y-%m-%d %H:%M:%S}  {format_result(record.result)}"
    return f"{line}  {entry.image}" if entry.image else line


def _build_similar_row(cosine_similarity: float, entry: "HistoryEntry") -> OutputRow:
    payload: SimilarRowPayload = {"likeness": round(cosine_similarity, 4), **entry.to_dict()}
    return payload, f"{cosine_similarity:.3f}  {_format_entry(entry)}"


def _write_rows(args: argparse.Namespace, csv_columns: Sequence[str], rows: Iterable[OutputRow]) -> None:
    from ..edge.storage.history.export import write_csv

    payloads = (payload for payload, _ in rows)
    if str(args.csv) == "-":
        write_csv(sys.stdout, csv_columns, payloads)
    elif args.csv:
        # The byte-order mark makes Excel read UTF-8.
        with args.csv.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
            row_count = write_csv(file, csv_columns, payloads)
        print(f"Wrote {row_count} rows to {args.csv}.")
    else:
        is_empty = True
        for payload, line in rows:
            print(json.dumps(payload) if args.json else line)
            is_empty = False
        if is_empty:
            print("No result matches.", file=sys.stderr)


def _parse_time(text: str) -> float:
    try:
        return datetime.fromisoformat(text.replace("Z", "+00:00")).timestamp()
    except (ValueError, OverflowError):
        raise argparse.ArgumentTypeError(f"{text!r} is not a time. Write 2027-01-04 or '2027-01-04 06:00'") from None
