import json
import struct

from hypothesis import given
from hypothesis import strategies as st

from siamese_edge.edge.core.record import Code, Record
from siamese_edge.edge.core.result import Match
from siamese_edge.edge.core.status import Status
from siamese_edge.edge.core.types import Box
from siamese_edge.edge.transports import compact
from tests.support.records import make_record

optional_floats = st.none() | st.floats(allow_nan=False, allow_infinity=False)
records = st.builds(
    make_record,
    id=st.integers(0, 2**53),
    verdict=st.sampled_from(["ok", "nok", "error"]),
    mode=st.sampled_from(["live", "shadow"]),
    triggered=st.booleans(),
    trigger=st.none() | st.integers(0, 2**32 - 1),
    revision=st.integers(0, 10**6),
    fault=st.none() | st.text(max_size=64),
    score=optional_floats,
    threshold=optional_floats,
    box=st.sampled_from([None, Box(1, 2, 3, 4)]),
    matches=st.sampled_from([(), (Match("dent", 0.5, "ab"),)]),
)


@given(records)
def test_only_triggered_live_ok_has_pass_code_and_no_code_is_zero(record):
    is_pass = (record.result.verdict, record.mode, record.triggered) == ("ok", "live", True)
    assert (record.code == Code.PASS) == is_pass
    assert record.code != 0


@given(records)
def test_compact_formats_fit_size_limits_for_any_fault_name(record):
    text = compact.encode_result_json(record)
    assert len(text) < 255 and text.isascii() and "\\" not in text
    assert all(type(value) in (int, float, str) for value in json.loads(text).values())
    assert len(compact.encode_result_binary(record)) == 28


@given(records)
def test_record_survives_json_round_trip(record):
    assert Record.from_json(record.to_json()) == record


def test_binary_result_has_the_documented_layout():
    data = compact.encode_result_binary(make_record(id=5, verdict="nok", trigger=0x01020304, revision=9))
    assert data == bytes.fromhex("0001 0002 01020304 00000005 00000007 0001 0009") + struct.pack(">ff", 3, 2)


def test_result_json_has_exactly_the_documented_keys():
    assert compact.encode_result_json(make_record(id=5, verdict="nok", trigger=17, revision=9)) == (
        '{"version":1,"code":2,"trigger":17,"seq":5,"boot":7,"recipe":1,"revision":9,"score":3.0,"threshold":2.0,'
        '"fault":"scratch"}'
    )


def test_status_has_exactly_the_documented_keys_and_layout():
    status = Status("press-3", 7, ready=True, mode="live", heartbeat=2**16 + 5, recipe_number=3, revision=12, seq=301)
    assert compact.encode_status_json(status) == (
        '{"version":1,"ready":1,"busy":0,"error":0,"live":1,"heartbeat":5,"recipe":3,"revision":12,"boot":7,"seq":301}'
    )
    assert compact.encode_status_binary(status) == struct.pack(">8H2I", 1, 1, 0, 0, 1, 5, 3, 12, 7, 301)
