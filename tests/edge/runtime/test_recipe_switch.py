"""Triggers that overlap a recipe switch. The transports' tests cover failed switches."""

import threading

import pytest

from siamese_edge.edge.core.errors import UserError
from siamese_edge.edge.inspection.inspector import Inspector
from siamese_edge.edge.runtime.commands import MAX_PENDING_COMMANDS
from siamese_edge.edge.runtime.recipe_manager import RecipeManager
from siamese_edge.edge.station.catalog import create_recipe
from tests.support.broker import TIMEOUT_S, wait_until
from tests.support.daemon import (
    STATION_NAME,
    DaemonProcess,
    build_station_topic,
    run_daemon_in_thread,
    send_command,
    wait_for_alert,
    wait_for_ready,
)


@pytest.fixture
def station(configure_mqtt_station):
    station = configure_mqtt_station("ok")
    create_recipe(station, "other", "engineer", number=7, copy_of=station.load_recipe())
    return station


def block_method(monkeypatch, owner, name):
    """Return an event that is set when the method is called, and one that lets it continue."""
    is_called, is_released, method = threading.Event(), threading.Event(), getattr(owner, name)

    def wait_then_call(*arguments):
        is_called.set()
        is_released.wait(TIMEOUT_S)
        return method(*arguments)

    monkeypatch.setattr(owner, name, wait_then_call)
    return is_called, is_released


def publish_switch(scada, recipe_number):
    scada.publish(build_station_topic("command"), {"command": "switch_recipe", "recipe": recipe_number})


def test_pending_switch_returns_errors_and_raises_alert(station, scada, monkeypatch):
    _, is_released = block_method(monkeypatch, RecipeManager, "switch_recipe")
    with run_daemon_in_thread(station):
        wait_for_ready(scada)
        publish_switch(scada, 7)
        assert scada.trigger_and_wait(STATION_NAME, 1)["reason_code"] == "recipe_switch_pending"
        assert "recipe 7" in wait_for_alert(scada, "recipe")["message"]
        is_released.set()
        assert scada.wait_for_payload("reply")["done"]
        result = scada.trigger_and_wait(STATION_NAME, 2)
        assert (result["code"], result["recipe_number"]) == (1, 7)


def test_rejected_switch_stays_failed_when_earlier_switches_succeed(station, scada, monkeypatch):
    _, is_released = block_method(monkeypatch, RecipeManager, "switch_recipe")
    with run_daemon_in_thread(station):
        wait_for_ready(scada)
        for recipe_number in [7] * MAX_PENDING_COMMANDS + [1]:
            publish_switch(scada, recipe_number)
        assert scada.wait_for_payload("reply")["reason_code"] == "command_rejected"
        is_released.set()
        assert scada.wait_for_payload("reply", skip=MAX_PENDING_COMMANDS)["done"]
        assert scada.trigger_and_wait(STATION_NAME, 1)["reason_code"] == "recipe_switch_failed"


def test_trigger_queued_before_switch_is_not_judged_by_new_recipe(station, scada, monkeypatch):
    with run_daemon_in_thread(station) as daemon:
        wait_for_ready(scada)
        is_inspecting, is_released = block_method(monkeypatch, Inspector, "inspect")
        scada.publish(build_station_topic("trigger"), "1")
        assert is_inspecting.wait(TIMEOUT_S)
        monkeypatch.undo()  # the switch may inspect check parts
        scada.publish(build_station_topic("trigger"), "2")
        assert send_command(scada, "switch_recipe", recipe=7)["done"]
        assert daemon.job_queue.get_state().queued_job_count == 1
        is_released.set()
        scada.wait_for_payload("result", skip=1)
    first, second = scada.get_payloads("result")
    assert (first["code"], first["recipe_number"], second["reason_code"]) == (1, 1, "recipe_mismatch")


def test_switch_by_another_process_ends_failed_switch(station, scada):
    with run_daemon_in_thread(station) as daemon:
        wait_for_ready(scada)
        with pytest.raises(UserError):
            daemon.switch_recipe(99, "operator")
        assert scada.trigger_and_wait(STATION_NAME, 1)["reason_code"] == "recipe_switch_failed"
        station.activate_recipe(7, "engineer")
        wait_until(lambda: daemon.status.recipe_number == 7 and daemon.status.ready)
        assert scada.trigger_and_wait(STATION_NAME, 2)["code"] == 1


@pytest.mark.parametrize("has_unstored_result", [False, True])
def test_sigterm_ends_daemon_while_switch_waits_for_write_lock(station, scada, has_unstored_result):
    with DaemonProcess(station.directory) as daemon:
        wait_for_ready(scada)
        with station.write_transaction():  # as a `register` that is suspended during its commit holds it
            publish_switch(scada, 7)
            wait_for_alert(scada, "recipe")
            if has_unstored_result:
                scada.trigger_and_wait(STATION_NAME, 1)
            assert daemon.stop() == int(has_unstored_result)
    assert scada.wait_for_payload("reply")["reason_code"] == "station_stopping"
    assert ("1 result could not be stored" in daemon.log) == has_unstored_result
