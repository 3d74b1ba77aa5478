"""The exact keys of the record, status, alert and history payloads. Users' programs depend on them."""

import json

from siamese_edge.edge.core.reason_codes import ReasonCode
from siamese_edge.edge.core.record import Record
from siamese_edge.edge.core.result import Match
from siamese_edge.edge.core.schemas.history import COUNTERS_CSV_COLUMNS, RESULT_CSV_COLUMNS, SIMILAR_CSV_COLUMNS
from siamese_edge.edge.core.status import Alert, Counters, Status
from siamese_edge.edge.core.types import Box
from siamese_edge.edge.storage.history.search import HistoryEntry
from tests.support.records import make_record

ALERT = Alert("fault", "scratch", ReasonCode.FAULT_DETECTED, "A message.", True, "2027-01-05T10:10:42.200+00:00")
ALERT_JSON = {
    "alert": "fault",
    "fault": "scratch",
    "message": "A message.",
    "raised": True,
    "time": "2027-01-05T10:10:42.200+00:00",
    "reason_code": "fault_detected",
}


def test_record_json_has_exact_keys_and_round_trips():
    matches = (Match("scratch", 0.2, "3fa4"),)
    record = make_record(5, "nok", normalized_score=1.9, recipe_number=3, matches=matches, box=Box(1, 2, 3, 4))
    assert json.loads(record.to_json()) == {
        "source": "camera", "verdict": "nok", "score": 3.0, "threshold": 2.0, "fault": "scratch",
        "matches": [{"fault": "scratch", "distance": 0.2, "exemplar": "3fa4"}], "box": [1, 2, 3, 4], "reason": None,
        "reason_code": None, "trigger": None, "recipe": "default", "revision": 1, "backend": None, "latency_ms": 0.0,
        "id": 5, "boot": 7, "seq": 5, "mode": "live", "triggered": True, "captured": "2027-01-15T08:00:00.000+00:00",
        "recipe_number": 3, "nearness": 1.9, "total_ms": 0.0, "code": 2, "profile": None,
    }  # fmt: skip
    assert Record.from_json(record.to_json()) == record


def test_stored_record_without_reason_code_is_readable():
    payload = json.loads(make_record(verdict="error").to_json())
    assert payload.pop("reason_code") == "image_too_dark"
    assert Record.from_json(json.dumps(payload)) == make_record(verdict="error", reason_code=ReasonCode.UNSPECIFIED)


def test_status_json_has_exact_keys():
    counters = Counters("4711", None, 6, 1, 2, 3, {"scratch": 2})
    status = Status("press-3", 7, skipped_frame_count=4, duplicate_trigger_count=5, counters=counters, alerts=(ALERT,))
    assert json.loads(json.dumps(status.to_dict())) == {
        "station": "press-3", "boot": 7, "online": True, "ready": False, "busy": False, "error": None, "heartbeat": 0,
        "mode": "shadow", "recipe": None, "recipe_number": 0, "revision": 0, "backend": None, "camera": None,
        "camera_error": None, "broker": None, "broker_error": None, "seq": 0, "skipped": 4, "repeats": 5,
        "counters": {"lot": "4711", "since": None, "total": 6, "ok": 1, "nok": 2, "error": 3, "faults": {"scratch": 2}},
        "alerts": [ALERT_JSON],
    }  # fmt: skip


def test_alert_message_has_exact_keys():
    assert json.loads(json.dumps(ALERT.to_message("press-3", 7))) == {"station": "press-3", "boot": 7, **ALERT_JSON}


def test_history_csv_columns_have_exact_order_and_cover_the_json_keys():
    assert ",".join(RESULT_CSV_COLUMNS) == (
        "id,captured,verdict,fault,score,threshold,trigger,recipe,source,matches,box,reason,revision,backend,"
        "latency_ms,boot,seq,mode,triggered,recipe_number,nearness,total_ms,code,image,reason_code,profile"
    )
    assert set(HistoryEntry(make_record(), None).to_dict()) == set(RESULT_CSV_COLUMNS)
    assert (*RESULT_CSV_COLUMNS[:8], "likeness", *RESULT_CSV_COLUMNS[8:]) == SIMILAR_CSV_COLUMNS
    assert tuple(Counters().to_dict()) == COUNTERS_CSV_COLUMNS
