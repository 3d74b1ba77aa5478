from hypothesis import given
from hypothesis import strategies as st

from siamese_edge.edge.config.monitoring import AlertSettings
from siamese_edge.edge.core.failure import Failure
from siamese_edge.edge.core.reason_codes import ReasonCode
from siamese_edge.edge.runtime import alerts as alerts_module
from siamese_edge.edge.runtime.alerts import Alerts
from tests.support.records import make_record

LOW_DISK = Failure(ReasonCode.DISK_NEARLY_FULL, "90 MB free.")
WRITE_FAILED = Failure(ReasonCode.HISTORY_WRITE_FAILED, "1 waiting.")


def make_records(pattern):
    """One record per character: "." is ok, "x" is nok and "e" is error."""
    return [make_record(verdict={".": "ok", "x": "nok", "e": "error"}[character]) for character in pattern]


def collect_events(records, **settings):
    """Return each published alert as (the number of parts so far, kind, raised)."""
    alerts, events = Alerts(AlertSettings(**{"clear_after_s": 0, **settings})), []
    for part_count, record in enumerate(records, 1):
        alerts.observe_record(record)
        events += [(part_count, alert.kind, alert.raised) for alert in alerts.update({})]
    return events


def filter_events(kind, events):
    return [(part_count, raised) for part_count, event_kind, raised in events if event_kind == kind]


def test_fault_alert_is_raised_on_first_occurrence_and_cleared_after_one_window():
    events = collect_events(make_records("..x.x.x" + "." * 12), window=10)
    assert filter_events("fault", events) == [(3, True), (17, False)]


def test_consecutive_rejects_raise_one_alert_that_a_good_part_clears():
    events = collect_events(make_records("xx.xxxxxx."), reject_run=3)
    assert filter_events("reject_run", events) == [(6, True), (10, False)]


def test_reject_rate_near_its_limit_raises_one_alert():
    events = collect_events(make_records("x....x....." * 10 + "." * 20), window=20, reject_rate=0.2)
    assert [raised for _, raised in filter_events("reject_rate", events)] == [True, False]


def test_score_drift_raises_an_alert_that_a_new_revision_clears():
    rising = [make_record(normalized_score=step / 100) for step in range(80)]
    events = collect_events([*rising, make_record(normalized_score=0.1, revision=2)], window=11, drift=0.5)
    assert events == [(56, "drift", True), (81, "drift", False)]


def test_outlier_scores_raise_no_drift_alert():
    records = [make_record(normalized_score=0.95 if step % 4 == 0 else 0.1) for step in range(100)]
    assert collect_events(records, window=20) == []


def test_error_between_two_heartbeats_is_published_with_its_reason_code():
    alerts = Alerts(AlertSettings())
    for record in make_records("e."):
        alerts.observe_record(record)
    (alert,) = alerts.update({})
    assert (alert.kind, alert.reason_code, alert.message) == ("error", "image_too_dark", "The image is too dark.")


def test_raised_alerts_state_the_present_figures():
    alerts = Alerts(AlertSettings(reject_run=2, window=10))
    for record in make_records(".xxxxxxx"):
        alerts.observe_record(record)
        alerts.update({})
    messages = {alert.kind: alert.message for alert in alerts.raised}
    assert messages["reject_run"].startswith("7 parts in a row")
    assert messages["reject_rate"].startswith("7 of the last 8 parts")
    assert messages["fault"].startswith("7 of the last 8 parts")


def test_new_reason_code_is_published_and_new_figures_only_update_the_alert():
    alerts = Alerts(AlertSettings(clear_after_s=0))
    assert [alert.message for alert in alerts.update({"history": LOW_DISK})] == ["90 MB free."]
    assert [alert.message for alert in alerts.update({"history": WRITE_FAILED})] == ["1 waiting."]
    assert alerts.update({"history": Failure(WRITE_FAILED.reason_code, "40 waiting.")}) == []
    assert [alert.message for alert in alerts.raised] == ["40 waiting."]
    assert [(alert.raised, alert.message) for alert in alerts.update({})] == [(False, "40 waiting.")]


def test_alternating_causes_are_rate_limited_and_the_last_one_is_published(monkeypatch):
    monkeypatch.setattr(alerts_module, "MIN_REPUBLISH_INTERVAL_S", 3600)
    alerts, failures = Alerts(AlertSettings()), [LOW_DISK, WRITE_FAILED] * 50 + [LOW_DISK]
    assert sum(len(alerts.update({"history": failure})) for failure in failures) == 2
    monkeypatch.setattr(alerts_module, "MIN_REPUBLISH_INTERVAL_S", 0)
    assert [alert.reason_code for alert in alerts.update({"history": LOW_DISK})] == [LOW_DISK.reason_code]


@given(st.text(".xe", max_size=200))
def test_any_sequence_of_parts_publishes_each_alert_once(pattern):
    events = collect_events(make_records(pattern), window=5, reject_run=2, clear_after_s=3600)
    assert len(events) == len({kind for _, kind, _ in events})
