"""Synthetic records, for tests that do not depend on how a verdict was computed."""

from pathlib import Path

from siamese_edge.edge.config.monitoring import HistorySettings
from siamese_edge.edge.core.reason_codes import ReasonCode
from siamese_edge.edge.core.record import Inspection, Record
from siamese_edge.edge.core.result import Result
from siamese_edge.edge.storage.history.recorder import Recorder

VERSION_1_STATION = Path(__file__).parents[1] / "fixtures" / "version-1" / "station"
RESULT_DEFAULTS = {
    "ok": {"score": 1.0, "threshold": 2.0},
    "nok": {"score": 3.0, "threshold": 2.0, "fault": "scratch"},
    "error": {"reason": "The image is too dark.", "reason_code": ReasonCode.IMAGE_TOO_DARK},
}


def make_record(
    id=1, verdict="ok", mode="live", triggered=True, normalized_score=None, captured=1.8e9, recipe_number=1, **fields
):
    """`fields` override those of the record's Result."""
    result = Result("camera", verdict, **{"recipe": "default", "revision": 1, **RESULT_DEFAULTS[verdict], **fields})
    return Record(result, id, 7, id, mode, triggered, captured, recipe_number, normalized_score)


def store_records(database, records, image=None, encoder_id="", **history_settings):
    """Write `records` to the history through a Recorder, each with `image` as its frame."""
    recorder = Recorder(database, HistorySettings(**history_settings))
    for record_count, record in enumerate(records, 1):
        recorder.add(Inspection(record, image), encoder_id)
        if record_count % 100 == 0:
            recorder.flush()
    recorder.close()


def get_result_ids(entries):
    return [entry.record.id for entry in entries]


def zero_root_page(database, name):
    """Damage the table or index `name` in the database file. No other connection may be open."""
    with database.read_transaction() as connection:
        (page_number,) = connection.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", (name,)).fetchone()
        (page_size,) = connection.execute("PRAGMA page_size").fetchone()
    with database.path.open("r+b") as file:
        file.seek((page_number - 1) * page_size)
        file.write(bytes(page_size))
