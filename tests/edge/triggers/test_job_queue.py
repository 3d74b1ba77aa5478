import queue
import threading
import time

import numpy as np
import pytest

from siamese_edge.edge.cameras.interface import Frame
from siamese_edge.edge.config.trigger import TriggerSettings
from siamese_edge.edge.core.reason_codes import ReasonCode
from siamese_edge.edge.core.recipe import Exemplar, Recipe, RecipeSettings
from siamese_edge.edge.core.types import Size
from siamese_edge.edge.triggers.job_queue import JobQueue
from tests.support.broker import wait_until
from tests.support.cameras import require_next_job

PERIOD_S = 60
"""Makes the frame tolerance so long that CPU load cannot exceed it."""


class ManualSource:
    """A live `FrameSource` that returns, or raises, what the test puts in `events`."""

    name, live, ended = "camera", True, False

    def __init__(self):
        self.events = queue.Queue()
        self.add_frame()

    def add_frame(self, width=8):
        self.events.put(Frame(np.zeros((6, width), np.uint8), self.name, time.monotonic(), PERIOD_S))

    def read(self, timeout_s):
        event = self.events.get()
        if isinstance(event, Exception):
            raise event
        return event

    def set_controls(self, controls):
        pass

    def close(self):
        self.events.put(None)


@pytest.fixture
def source():
    return ManualSource()


@pytest.fixture
def job_queue(source):
    settings = TriggerSettings(mode="mqtt", deadline_ms=60_000, queue=1000, repeat_window=500)
    with JobQueue(source, settings) as job_queue:
        yield job_queue


def test_changed_resolution_is_an_error_unless_a_good_exemplar_has_it(source, job_queue):
    def get_failure(trigger_id, width):
        frame_count = job_queue.get_state().frame_count
        source.add_frame(width)
        wait_until(lambda: job_queue.get_state().frame_count > frame_count)
        job_queue.add_trigger(trigger_id)
        source.add_frame(width)
        wait_until(lambda: job_queue.get_state().frame_count > frame_count + 1)
        return require_next_job(job_queue).failure

    assert "from 8 x 6 to 16 x 6" in get_failure(1, 16).message
    assert job_queue.get_state().failure.reason_code == ReasonCode.CAMERA_RESOLUTION_CHANGED
    assert get_failure(2, 8) is None
    job_queue.apply_recipe(Recipe(1, "wide", 1, RecipeSettings(), (Exemplar("a", "dent", Size(16, 6)),)))
    assert get_failure(3, 16).reason_code == ReasonCode.CAMERA_RESOLUTION_CHANGED
    job_queue.apply_recipe(Recipe(1, "wide", 2, RecipeSettings(), (Exemplar("a", "good", Size(16, 6)),)))
    assert get_failure(4, 16) is None


def test_frame_tolerance_follows_the_frame_period(job_queue):
    assert job_queue.frame_tolerance_s == 3 * PERIOD_S


def test_ids_sent_from_several_threads_get_one_job_each(source, job_queue):
    def send_triggers():
        for trigger_id in range(500):
            job_queue.add_trigger(trigger_id)

    threads = [threading.Thread(target=send_triggers) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for trigger_id in range(500):
        source.add_frame()
        assert require_next_job(job_queue).trigger == trigger_id
    assert job_queue.get_next_job(0) is None


def test_stop_fails_pending_and_later_triggers(job_queue):
    job_queue.add_trigger(1)
    job_queue.stop()
    job_queue.add_trigger(2)
    outcomes = [(job.trigger, job.failure.reason_code) for job in iter(lambda: job_queue.get_next_job(0), None)]
    assert outcomes == [(1, ReasonCode.STATION_STOPPING), (2, ReasonCode.STATION_STOPPING)]


def test_exception_in_read_is_an_outage_until_the_next_frame(source, job_queue):
    job_queue.add_trigger(1)
    source.events.put(MemoryError())
    assert "MemoryError" in require_next_job(job_queue).failure.message
    source.add_frame()
    wait_until(lambda: job_queue.get_state().failure is None)
