import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from siamese_edge.edge.cameras.interface import Frame, Outage
from siamese_edge.edge.config.trigger import TriggerSettings
from siamese_edge.edge.core.failure import Failure
from siamese_edge.edge.core.reason_codes import ReasonCode
from siamese_edge.edge.triggers.plc import PlcTriggerStrategy

REJECTION = Failure(ReasonCode.STALE_TRIGGER, "rejected")
EVENTS = st.sampled_from(["trigger", "trigger", "rejected trigger", "frame", "frame", "outage", "pop"])


def create_strategy(**trigger_settings):
    return PlcTriggerStrategy(TriggerSettings(mode="mqtt", **trigger_settings), "camera")


def create_frame(captured_at, period_s=0.04):
    return Frame(np.zeros((2, 2), np.uint8), "camera", captured_at, period_s)


def pop_all_jobs(strategy, now):
    return list(iter(lambda: strategy.pop_job(now), None))


@settings(max_examples=200, derandomize=True)
@given(
    events=st.lists(st.tuples(EVENTS, st.sampled_from([0, 0.01, 0.1, 1]), st.integers(0, 9)), max_size=60),
    delay_ms=st.sampled_from([0, 150]),
    transit_s=st.sampled_from([0, 0.2]),
    is_stopped=st.booleans(),
)
def test_each_trigger_gets_one_job_in_order_with_a_frame_within_the_tolerance(events, delay_ms, transit_s, is_stopped):
    strategy, now, accepted, jobs = create_strategy(delay_ms=delay_ms, queue=3, repeat_window=2), 0.0, [], []
    for event, wait_s, number in events:
        now += wait_s
        rejection = REJECTION if event == "rejected trigger" else None
        if event.endswith("trigger") and strategy.on_trigger(number, now, 7, rejection, transit_s):
            accepted.append((number, now, rejection))
        elif event == "frame":
            strategy.on_recovery()
            strategy.on_frame(create_frame(now - number / 50))
        elif event == "outage":
            strategy.on_outage(Outage("camera", Failure(ReasonCode.CAMERA_DISCONNECTED, "disconnected")), now)
        elif event == "pop" and (job := strategy.pop_job(now)):
            assert job.image is None or now <= job.deadline_at
            jobs.append(job)
    if is_stopped:
        strategy.fail_all_jobs(Failure(ReasonCode.STATION_STOPPING, "stopping"))
    jobs += pop_all_jobs(strategy, now if is_stopped else now + 10)
    assert [(job.trigger, job.triggered_at) for job in jobs] == [(number, sent_at) for number, sent_at, _ in accepted]
    for job, (_, _, rejection) in zip(jobs, accepted):
        assert (job.image is None) != (job.failure is None)
        assert job.expected_recipe == 7
        assert not rejection or job.failure == rejection
        if job.image is not None:
            assert -1e-9 <= job.captured_at - job.triggered_at - delay_ms / 1000 <= 0.25 - transit_s + 1e-9


def test_queued_triggers_get_separate_frames():
    strategy = create_strategy(delay_ms=100)
    for trigger_id, now in enumerate([0.0, 0.001, 0.21]):
        strategy.on_trigger(trigger_id, now)
    for index in range(20):
        strategy.on_frame(create_frame(index * 0.04))
    assert [job.captured_at for job in pop_all_jobs(strategy, 1)] == pytest.approx([0.12, 0.16, 0.32])


def test_full_queue_and_missed_deadline_are_errors():
    strategy = create_strategy(queue=2, deadline_ms=500)
    for trigger_id in range(3):
        strategy.on_trigger(trigger_id, 0)
    strategy.on_frame(create_frame(0.01))
    strategy.on_frame(create_frame(0.05))
    assert strategy.pop_job(0.4).image is not None
    late, overflow = (job.failure for job in pop_all_jobs(strategy, 0.6))
    assert (late.reason_code, overflow.reason_code) == (ReasonCode.DEADLINE_EXCEEDED, ReasonCode.TRIGGER_QUEUE_FULL)
    assert "600 ms since the trigger, limit 500 ms" in late.message


@pytest.mark.parametrize(
    ("tolerance_ms", "period_s", "transit_s", "frame_wait_s", "is_accepted"),
    [
        (250, 0.04, 0, 0.24, True),
        (250, 0.04, 0, 0.26, False),
        (250, 0.04, 0.2, 0.04, True),
        (250, 0.04, 0.2, 0.06, False),
        (250, 0.2, 0.2, 0.39, True),
        (250, 0.2, 0.2, 0.41, False),
        (1000, 0.04, 0.5, 0.4, True),
    ],
)
def test_transit_time_and_frame_wait_share_one_tolerance(tolerance_ms, period_s, transit_s, frame_wait_s, is_accepted):
    strategy = create_strategy(frame_tolerance_ms=tolerance_ms)
    strategy.on_trigger(1, 0, max_delay_s=transit_s)
    strategy.on_frame(create_frame(frame_wait_s, period_s))
    failure = strategy.pop_job(0.9).failure
    assert (failure and failure.reason_code) == (None if is_accepted else ReasonCode.FRAME_MISSING)


def test_duplicate_id_gets_no_job_but_ids_may_wrap_and_restart():
    strategy = create_strategy()
    is_accepted = [strategy.on_trigger(trigger_id, 0) for trigger_id in (5, 5, 6, 5, 6, 7)]
    assert is_accepted == [True, False, True, False, False, True]
    assert all(strategy.on_trigger(number % 256, 1) for number in range(8, 1000))
    assert not strategy.on_trigger(999 % 256, 3600)
    assert strategy.on_trigger(998 % 256, 3600)
    assert strategy.duplicate_trigger_count == 4
