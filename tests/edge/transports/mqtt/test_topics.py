import pytest

from siamese_edge.edge.runtime.transport import TriggerRequest
from siamese_edge.edge.transports.mqtt.topics import parse_trigger

INVALID_PAYLOADS = (b"", b"-1", b"4294967296", b"1.5", b"1_0", b"\xff", b"9" * 10**6, "١٧".encode())


@pytest.mark.parametrize(
    ("payload", "expected"),
    [
        (b"17", TriggerRequest(17)),
        (b"0", TriggerRequest(0)),
        (b" 0017\r\n\0\0", TriggerRequest(17)),
        (b"4294967295,3", TriggerRequest(2**32 - 1, 3)),
        (b"17,0", TriggerRequest(17)),
        *((payload, None) for payload in INVALID_PAYLOADS),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_parse_trigger_accepts_only_padded_decimal_ids(payload, expected):
    assert parse_trigger(payload) == expected
