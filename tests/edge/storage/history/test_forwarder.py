import json
import time

import pytest

from siamese_edge.edge.storage.history import forwarder as forwarder_module
from siamese_edge.edge.storage.history.forwarder import Forwarder
from siamese_edge.edge.storage.history.pacing import BASE_ROWS_PER_S, MAX_BURST_ROWS
from tests.support.records import make_record, store_records


class RecordingChannel:
    """A HistoryChannel in memory. The tests of the MQTT transport cover the real one."""

    def __init__(self):
        self.connected_at, self.acknowledges, self.result_ids = -1000.0, True, []

    def publish(self, payload):
        self.result_ids.append(json.loads(payload)["id"])
        return True

    def flush(self, timeout_s):
        return self.acknowledges


@pytest.fixture
def channel():
    return RecordingChannel()


def test_backlog_is_sent_in_order_and_no_faster_than_the_rate_limit(database, channel):
    store_records(database, map(make_record, range(1, 2001)))
    forwarder, started_at = Forwarder(database, channel), time.monotonic()
    while len(channel.result_ids) < MAX_BURST_ROWS + 20:
        forwarder.forward()
    assert len(channel.result_ids) <= MAX_BURST_ROWS + BASE_ROWS_PER_S * (time.monotonic() - started_at)
    assert channel.result_ids == list(range(1, len(channel.result_ids) + 1))


def test_unacknowledged_rows_are_sent_again(database, channel):
    store_records(database, map(make_record, range(1, 6)))
    forwarder, channel.acknowledges = Forwarder(database, channel), False
    forwarder.forward()
    channel.acknowledges = True
    forwarder.finish()
    assert channel.result_ids == [1, 2, 1, 2, 3, 4, 5]


@pytest.mark.parametrize(("redelivery_window_s", "expected_ids"), [(1000, [1, 2, 1, 2]), (1e-9, [1, 2])])
def test_rows_acknowledged_just_before_a_reconnect_are_sent_again(
    database, channel, monkeypatch, redelivery_window_s, expected_ids
):
    monkeypatch.setattr(forwarder_module, "REDELIVERY_WINDOW_S", redelivery_window_s)
    store_records(database, map(make_record, (1, 2)))
    forwarder = Forwarder(database, channel)
    forwarder.finish()
    channel.connected_at += 1
    forwarder.finish()
    assert channel.result_ids == expected_ids


def test_restart_resumes_after_the_last_acknowledged_row_and_rewind_resends(database, channel):
    store_records(database, map(make_record, (1, 2, 3)))
    Forwarder(database, channel).finish()
    store_records(database, [make_record(4)])
    forwarder = Forwarder(database, channel)
    forwarder.finish()
    forwarder.rewind(2)
    forwarder.finish()
    assert channel.result_ids == [1, 2, 3, 4, 3, 4]
