import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from siamese_edge.edge.cameras.interface import BadFrame, Frame, Outage
from siamese_edge.edge.config.trigger import TriggerSettings
from siamese_edge.edge.core.failure import Failure
from siamese_edge.edge.core.reason_codes import ReasonCode
from siamese_edge.edge.triggers.hardware import HardwareTriggerStrategy


def collect_outcomes(events):
    """Return (trigger id, frame counter or None) for each job. An int in `events` is a frame with that counter."""
    strategy = HardwareTriggerStrategy(TriggerSettings(mode="hardware", queue=100), "camera")
    for event in events:
        if isinstance(event, int):
            strategy.on_frame(Frame(np.array(event), "camera", 0, 0, event))
        elif isinstance(event, BadFrame):
            strategy.on_bad_frame(event, 0)
        else:
            strategy.on_outage(event, 0)
    jobs = iter(lambda: strategy.pop_job(0), None)
    return [(job.trigger, None if job.image is None else int(job.image)) for job in jobs]


@settings(max_examples=100, derandomize=True)
@given(
    first_counter=st.sampled_from([0, 65_520]),
    deliveries=st.lists(st.sampled_from(["received", "lost", "damaged", "duplicated"]), max_size=40),
)
def test_lost_damaged_or_duplicated_frames_do_not_shift_later_ones(first_counter, deliveries):
    events, expected = [], []
    for index, delivery in enumerate(["received", *deliveries, "received"]):
        counter = (first_counter + index) % 65_535 + 1
        bad_frame = BadFrame("camera", Failure(ReasonCode.FRAME_DAMAGED, "damaged"), counter)
        events += {"received": [counter], "lost": [], "damaged": [bad_frame], "duplicated": [counter] * 2}[delivery]
        expected.append((index + 1, counter if delivery in ("received", "duplicated") else None))
    assert collect_outcomes(events) == expected


def test_counter_reset_without_an_outage_is_one_error():
    assert collect_outcomes([5000, 1, 2]) == [(1, 5000), (2, None), (3, 2)]


def test_outage_is_one_error_without_a_trigger_id():
    outage = Outage("camera", Failure(ReasonCode.CAMERA_DISCONNECTED, "disconnected"))
    assert collect_outcomes([9, outage, outage, 1]) == [(1, 9), (None, None), (2, 1)]
