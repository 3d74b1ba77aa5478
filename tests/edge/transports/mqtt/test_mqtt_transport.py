"""The handshake and the commands, over a real broker."""

import shutil
from contextlib import ExitStack

import pytest

from siamese_edge.edge.core.schemas.compact import RESULT_STRUCT
from siamese_edge.edge.station.catalog import create_recipe
from siamese_edge.edge.station.station import Station
from siamese_edge.edge.transports.mqtt.transport import MqttTransport
from tests.support.broker import wait_until
from tests.support.daemon import (
    STATION_NAME,
    build_station_topic,
    run_daemon_in_thread,
    send_command,
    wait_for_alert,
    wait_for_ready,
)
from tests.support.records import make_record
from tests.support.transports import make_transport_context


def test_each_trigger_gets_one_result_in_all_three_formats(configure_mqtt_station, scada):
    with run_daemon_in_thread(configure_mqtt_station("ok", "nok")):
        boot_id = wait_for_ready(scada)["boot"]
        for trigger_id in (2**32 - 1, 2**32 - 1, 0, 1):
            scada.publish(build_station_topic("trigger"), str(trigger_id))
        scada.wait_for_payload("result", lambda result: result["trigger"] == 1)
        wait_for_alert(scada, "bad_trigger")
        scada.wait_for_payload("status", lambda status: status["repeats"] == 1)
    expected = [(1, 2**32 - 1, 1, boot_id), (2, 0, 2, boot_id), (1, 1, 3, boot_id)]
    for kind in ("result", "compact/json"):
        results = scada.get_payloads(kind)
        assert [(result["code"], result["trigger"], result["seq"], result["boot"]) for result in results] == expected
    assert [RESULT_STRUCT.unpack(data)[1:5] for data in scada.get_payloads("compact/binary")] == expected
    assert scada.wait_for_payload("compact/status", lambda status: status["ready"])["live"] == 1
    assert {message.qos for message in scada.messages if message.topic == build_station_topic("result")} == {0}


def test_shadow_mode_has_own_codes_and_survives_restart(configure_mqtt_station, scada):
    station = configure_mqtt_station("ok", "nok")
    with run_daemon_in_thread(station):
        wait_for_ready(scada)
        station.set_mode("shadow", "engineer")
        scada.wait_for_payload("status", lambda status: status["mode"] == "shadow")
        assert [scada.trigger_and_wait(STATION_NAME, trigger_id)["code"] for trigger_id in (1, 2)] == [11, 12]
    with run_daemon_in_thread(Station.open(station.directory)):
        wait_for_ready(scada)
        assert scada.trigger_and_wait(STATION_NAME, 3)["code"] == 11


def test_recipe_switch_applies_from_its_reply_and_expected_recipe_is_checked(configure_mqtt_station, scada):
    station = configure_mqtt_station("ok")
    create_recipe(station, "other", "engineer", number=7, copy_of=station.load_recipe())
    create_recipe(station, "empty", "engineer", number=8)
    with run_daemon_in_thread(station):
        wait_for_ready(scada)
        scada.publish(build_station_topic("trigger"), "1,7")
        assert scada.wait_for_payload("result")["reason_code"] == "recipe_mismatch"
        assert send_command(scada, "switch_recipe", recipe=7) == {"id": 0, "done": True, "recipe": 7, "revision": 1}
        scada.publish(build_station_topic("trigger"), "2,7")
        result = scada.wait_for_payload("result", skip=1)
        assert (result["code"], result["recipe"]) == (1, "other")
        assert send_command(scada, "switch_recipe", recipe="empty")["done"]
        assert scada.trigger_and_wait(STATION_NAME, 3)["reason_code"] == "not_taught"
    audit_entry = station.list_audit_entries()[0]
    assert (audit_entry.actor, audit_entry.action) == ("mqtt", "switch")


@pytest.mark.parametrize("recipe_selector", ["missing", 2.5], ids=["missing recipe", "malformed command"])
def test_failed_recipe_switch_returns_errors_until_a_switch_succeeds(configure_mqtt_station, scada, recipe_selector):
    with run_daemon_in_thread(configure_mqtt_station("ok")):
        wait_for_ready(scada)
        assert not send_command(scada, "switch_recipe", recipe=recipe_selector)["done"]
        assert scada.trigger_and_wait(STATION_NAME, 1)["reason_code"] == "recipe_switch_failed"
        wait_for_alert(scada, "recipe")
        assert send_command(scada, "switch_recipe", recipe=1)["done"]
        assert scada.trigger_and_wait(STATION_NAME, 2)["code"] == 1


def test_unloadable_recipe_returns_errors_and_not_previous_recipes_verdicts(configure_mqtt_station, scada):
    station = configure_mqtt_station("ok")
    create_recipe(station, "other", "engineer", number=7, copy_of=station.load_recipe())
    with run_daemon_in_thread(station):
        wait_for_ready(scada)
        shutil.rmtree(station.directory / "cache")
        shutil.rmtree(station.directory / "exemplars")
        with station.write_transaction() as connection:
            connection.execute("UPDATE station SET active_recipe = 7")
        station.set_mode("shadow", "engineer")  # any audited change makes the daemon reload
        scada.wait_for_payload("status", lambda status: status["recipe_number"] == 7 and not status["ready"])
        wait_for_alert(scada, "recipe")
        assert scada.trigger_and_wait(STATION_NAME, 1)["verdict"] == "error"


def test_teach_command_is_disabled_by_default(configure_mqtt_station, scada):
    station = configure_mqtt_station("ok")
    with run_daemon_in_thread(station):
        revision = wait_for_ready(scada)["revision"]
        reply = send_command(scada, "teach", result=scada.trigger_and_wait(STATION_NAME, 1)["id"], label="good")
    assert (reply["done"], reply["reason_code"]) == (False, "teaching_disabled") and "mqtt.teaching" in reply["reason"]
    assert station.load_recipe().revision == revision


def test_teach_command_finds_result_after_restart(configure_mqtt_station, scada):
    station = configure_mqtt_station("nok", mqtt={"teaching": True})
    with run_daemon_in_thread(station):
        revision = wait_for_ready(scada)["revision"]
        result = scada.trigger_and_wait(STATION_NAME, 1)
    with run_daemon_in_thread(station):
        wait_for_ready(scada)
        reply = send_command(scada, "teach", result=result["id"], label="burr/#1", box=result["box"])
        assert list(reply) == ["id", "done", "recipe", "revision", "inseparable"]
        assert (reply["done"], reply["revision"]) == (True, revision + 1)
        assert "burr/#1" in [match["fault"] for match in scada.trigger_and_wait(STATION_NAME, 2)["matches"]]
        assert "no result 5" in send_command(scada, "teach", result=5, label="good")["reason"]
        assert "outside" in send_command(scada, "teach", result=result["id"], label="x", box=[0, 0, 9999, 9])["reason"]


def test_counters_survive_restart_and_reset_for_new_lot(configure_mqtt_station, scada):
    station = configure_mqtt_station("nok", "ok")
    for trigger_id in (1, 2):
        with run_daemon_in_thread(station):
            assert wait_for_ready(scada)["counters"]["nok"] == trigger_id - 1
            scada.trigger_and_wait(STATION_NAME, trigger_id)
    with run_daemon_in_thread(station) as daemon:
        wait_for_ready(scada)
        scada.trigger_and_wait(STATION_NAME, 3)
        wait_until(lambda: daemon.counters.total == 3)
        assert send_command(scada, "reset_counters", lot="night shift")["done"]
        scada.trigger_and_wait(STATION_NAME, 4)
        counters = scada.wait_for_payload("status", lambda status: status["seq"] == 2)["counters"]
    assert (counters["lot"], counters["total"], counters["ok"]) == ("night shift", 1, 1)
    assert [(lot.lot, lot.total) for lot in daemon.history.list_lots()] == [("night shift", 1), ("", 3)]


def test_resend_history_repeats_results_after_given_id(configure_mqtt_station, scada):
    with run_daemon_in_thread(configure_mqtt_station("ok")):
        wait_for_ready(scada)
        result_ids = [scada.trigger_and_wait(STATION_NAME, trigger_id)["id"] for trigger_id in (1, 2, 3)]
        scada.wait_for_payload("history", skip=2)
        assert send_command(scada, "resend_history", after=result_ids[0])["done"]
        scada.wait_for_payload("history", skip=4)
    assert [result["id"] for result in scada.get_payloads("history")] == result_ids + result_ids[1:]


def test_duplicate_station_name_raises_alert_and_returns_errors(configure_mqtt_station, scada, tmp_path):
    station = configure_mqtt_station("ok")
    duplicate_station = Station.open(shutil.copytree(station.directory, tmp_path / "duplicate"))
    with run_daemon_in_thread(station) as first:
        with run_daemon_in_thread(duplicate_station) as second:
            wait_until(lambda: all("also named" in (daemon.status.error or "") for daemon in (first, second)))
            scada.publish(build_station_topic("trigger"), "1")
            scada.wait_for_payload("result", skip=1)
        assert [result["reason_code"] for result in scada.get_payloads("result")] == ["duplicate_station_name"] * 2
        wait_for_alert(scada, "duplicate_name", raised=False)
        assert scada.trigger_and_wait(STATION_NAME, 2)["code"] == 1


def test_fifty_stations_on_one_broker_receive_only_their_own_triggers(broker, scada, tmp_path):
    def open_transport(index):
        def publish_result(request):
            transport.publish_result(make_record(index, trigger=request.id, reason=request.rejection))

        mqtt = {"broker": broker.url, "stall_ms": 30_000}
        context = make_transport_context(
            tmp_path, f"station-{index}", index, publish_result, mqtt=mqtt, trigger={"mode": "mqtt"}
        )
        transport = stack.enter_context(MqttTransport(context))
        wait_until(lambda: transport.connection.is_connected)
        transport.publish_status(context.initial_status)
        wait_until(lambda: transport.get_connection_failure() is None)
        return transport

    with ExitStack() as stack:
        transports = [open_transport(index) for index in range(50)]
        connection_times = [transport.connection.connected_at for transport in transports]
        for index in range(50):
            result = scada.trigger_and_wait(f"station-{index}", index)
            assert (result["id"], result["reason"]) == (index, None)
        assert [transport.connection.connected_at for transport in transports] == connection_times
    assert len(scada.get_payloads("result")) == 50
