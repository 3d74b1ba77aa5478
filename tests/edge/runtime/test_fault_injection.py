"""Failures injected while faulty and good parts alternate. No part may get another part's verdict."""

import signal
import socket
import sqlite3
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import pytest

from siamese_edge.edge.core.errors import UserError
from siamese_edge.edge.inspection.inspector import Inspector
from siamese_edge.edge.model.reference import ReferenceMatcher
from siamese_edge.edge.runtime.daemon import Daemon
from siamese_edge.edge.runtime.stall_detector import DRAIN_S
from siamese_edge.edge.station.station import Station
from siamese_edge.edge.storage.history.search import History
from siamese_edge.edge.transports.registry import select_transports
from tests.support.broker import TIMEOUT_S, suspend_process, wait_until
from tests.support.conveyor import FIRST_RECOVERY_TRIGGER_ID, Conveyor, get_expected_verdict
from tests.support.daemon import (
    DaemonProcess,
    build_station_topic,
    configure_station,
    run_daemon_in_thread,
    send_command,
    wait_for_alert,
    wait_for_ready,
)
from tests.support.requirements import require_or_skip


@pytest.fixture
def conveyor(taught_station, scada, tmp_path):
    """After the test, asserts that every published verdict is that of its own part."""
    yield Conveyor(tmp_path / "parts", taught_station, scada)
    for result in scada.get_payloads("result") + scada.get_payloads("history"):
        assert result["verdict"] in (get_expected_verdict(result["trigger"]), "error"), result
    for result in scada.get_payloads("compact/json"):
        assert result["code"] != 1 or get_expected_verdict(result["trigger"]) == "ok", result


@pytest.fixture
def make_station(taught_station, broker, conveyor):
    def configure(trigger=(), mqtt=()):
        trigger, mqtt = {"mode": "mqtt", **dict(trigger)}, {"broker": broker.url, **dict(mqtt)}
        return configure_station(taught_station, camera=conveyor.camera_settings, trigger=trigger, mqtt=mqtt)

    return configure


def get_trigger_ids(results):
    return [result["trigger"] for result in results]


def wait_for_result(scada, trigger_id, kind="result"):
    return scada.wait_for_payload(kind, lambda result: result["trigger"] == trigger_id)


def inspect_without_broker(daemon, conveyor, trigger_id):
    """Stands for a trigger that arrived just before the broker failed."""
    result_count = daemon.status.seq
    conveyor.show_part(trigger_id)
    daemon.job_queue.add_trigger(trigger_id)
    wait_until(lambda: daemon.status.seq > result_count)


def test_killed_broker_gets_missed_results_only_on_history_topic(make_station, conveyor, broker, scada):
    with run_daemon_in_thread(make_station()) as daemon:
        wait_for_ready(scada)
        conveyor.inspect_part(1)
        broker.kill()
        wait_until(lambda: daemon.status.broker_error and not daemon.status.ready and daemon.status.seq == 1)
        for trigger_id in (2, 3, 4):
            inspect_without_broker(daemon, conveyor, trigger_id)
        broker.start()
        wait_for_ready(scada)
        assert [conveyor.inspect_part(trigger_id)["verdict"] for trigger_id in (5, 6)] == ["nok", "ok"]
        wait_for_result(scada, 6, "history")
    assert get_trigger_ids(scada.get_payloads("result")) == [1, 5, 6]
    assert get_trigger_ids(scada.get_payloads("history"))[-5:] == [2, 3, 4, 5, 6]


@pytest.mark.parametrize("is_first_connection", [True, False])
def test_triggers_queued_in_plc_during_outage_return_errors(make_station, conveyor, broker, scada, is_first_connection):
    if is_first_connection:
        broker.kill()
    with run_daemon_in_thread(make_station()) as daemon:
        if not is_first_connection:
            conveyor.wait_until_recovered()
            broker.kill()
        wait_until(lambda: daemon.status.broker_error and not scada.subscribed.is_set())
        scada.client.loop_stop()  # the PLC reconnects later than the station
        for trigger_id in (1, 2, 3):
            conveyor.send_trigger(trigger_id, qos=1)
        conveyor.show_part(4)
        broker.start()
        wait_until(lambda: daemon.status.ready)
        scada.client.reconnect()
        scada.client.loop_start()
        results = [wait_for_result(scada, trigger_id, "history") for trigger_id in (1, 2, 3)]
        assert {(result["verdict"], result["reason_code"]) for result in results} == {("error", "stale_trigger")}
        conveyor.wait_until_recovered()
        time.sleep(DRAIN_S)  # the gap that ends the burst
        conveyor.send_trigger(4, qos=1)
        assert wait_for_result(scada, 4)["verdict"] == "ok"


@pytest.mark.parametrize("exceeds_keepalive", [False, True])
def test_suspended_broker_delivers_only_errors_late(make_station, conveyor, broker, scada, exceeds_keepalive):
    station = make_station(mqtt={"stall_ms": 500, "keepalive_s": 1 if exceeds_keepalive else 60})
    with run_daemon_in_thread(station) as daemon:
        conveyor.wait_until_recovered()
        broker.suspend()
        conveyor.send_trigger(1)
        wait_until(lambda: ("lost" if exceeds_keepalive else "stalled") in (daemon.status.error or ""))
        heartbeat = daemon.status.heartbeat
        wait_until(lambda: daemon.status.heartbeat > heartbeat + 3)  # an acknowledgement is now overdue as well
        inspect_without_broker(daemon, conveyor, 2)
        broker.resume()
        conveyor.wait_until_recovered()
        assert wait_for_result(scada, 2, "history")["verdict"] == "ok"
    results = [result for result in scada.get_payloads("result") if result["trigger"] < FIRST_RECOVERY_TRIGGER_ID]
    assert all(result["verdict"] == "error" for result in results)
    assert sorted(get_trigger_ids(results)) in ([[1, 2], [1], []] if exceeds_keepalive else [[1, 2]])


def test_trigger_received_while_process_is_suspended_returns_error(make_station, conveyor, scada):
    with DaemonProcess(make_station(mqtt={"stall_ms": 500}).directory) as daemon:
        conveyor.wait_until_recovered()
        suspend_process(daemon.process)
        conveyor.send_trigger(1)
        time.sleep(0.8)  # the injected stall
        conveyor.show_part(2)
        daemon.process.send_signal(signal.SIGCONT)
        assert wait_for_result(scada, 1)["reason_code"] == "process_stalled"
        conveyor.wait_until_recovered()


def test_full_disk_keeps_verdicts_rejects_teaching_and_loses_no_history(make_station, conveyor, scada, tmp_path):
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace for a small disk")
    station, mount_point = make_station(mqtt={"teaching": True}), tmp_path / "disk"
    mount_point.mkdir()
    script = 'mount -t tmpfs -o size=400m small "$0" && cp -r "$1"/. "$0" && shift && exec "$@"'
    prefix = ["unshare", "-rm", "sh", "-c", script, mount_point, station.directory]
    with DaemonProcess(mount_point, prefix=prefix) as daemon:
        revision = wait_for_ready(scada)["revision"]
        disk = Path(f"/proc/{daemon.process.pid}/root{mount_point}")
        with (disk / "filler").open("wb", buffering=0) as filler, pytest.raises(OSError, match="No space"):
            while True:
                filler.write(bytes(2**20))
        results = [conveyor.inspect_part(trigger_id) for trigger_id in range(1, 6)]
        assert [result["verdict"] for result in results] == ["nok", "ok", "nok", "ok", "nok"]
        wait_for_alert(scada, "history")
        assert not send_command(scada, "teach", result=results[1]["id"], label="good")["done"]
        (disk / "filler").unlink()
        wait_for_alert(scada, "history", raised=False)
        scada.wait_for_payload("history", skip=4)
        assert scada.get_payloads("history") == results
        assert send_command(scada, "teach", result=results[1]["id"], label="good")["revision"] == revision + 1
        exemplar_ids = {exemplar.id for exemplar in station.load_recipe().exemplars}
        assert exemplar_ids < {path.stem for path in disk.glob("exemplars/*")}


def test_locked_database_keeps_verdicts_and_loses_no_history(make_station, conveyor, scada):
    station = make_station()
    with (
        run_daemon_in_thread(station) as daemon,
        closing(sqlite3.connect(station.directory / "station.db", timeout=TIMEOUT_S)) as other_connection,
    ):
        wait_for_ready(scada)
        other_connection.execute("BEGIN EXCLUSIVE")
        assert [conveyor.inspect_part(trigger_id)["verdict"] for trigger_id in (1, 2, 3)] == ["nok", "ok", "nok"]
        assert "locked" in wait_for_alert(scada, "history")["message"]
        assert conveyor.inspect_part(4)["verdict"] == "ok"
        wait_until(lambda: (daemon.counters.ok, daemon.counters.nok) == (2, 2))
        other_connection.rollback()
        wait_for_alert(scada, "history", raised=False)
    assert [entry.record.result.trigger for entry in History(station.database).list_entries()] == [4, 3, 2, 1]
    assert History(station.database).list_lots()[0].total == 4


def test_stepped_clock_changes_neither_deadlines_nor_result_order(make_station, conveyor, scada, tmp_path):
    library_path = require_or_skip(next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None), "faketime")
    station, clock_path = make_station(), tmp_path / "clock"
    env = {"LD_PRELOAD": str(library_path), "FAKETIME_TIMESTAMP_FILE": str(clock_path), "FAKETIME_NO_CACHE": "1"}
    env |= {"FAKETIME_DONT_FAKE_MONOTONIC": "1", "FAKETIME_FORCE_MONOTONIC_FIX": "0"}

    def inspect_with_offset(clock_offset, trigger_id):
        clock_path.with_suffix(".new").write_text(clock_offset)
        clock_path.with_suffix(".new").replace(clock_path)
        wait_for_ready(scada)
        return conveyor.inspect_part(trigger_id)

    clock_path.write_text("+0")
    with DaemonProcess(station.directory, env=env) as daemon:
        results = [inspect_with_offset("+0", 1), inspect_with_offset("+400d", 2), inspect_with_offset("-400d", 3)]
        assert daemon.stop() == 0
    with DaemonProcess(station.directory, env=env) as daemon:
        results.append(inspect_with_offset("-400d", 4))
        assert daemon.stop() == 0
    assert results[2]["captured"] < results[3]["captured"] < results[0]["captured"] < results[1]["captured"]
    assert [result["verdict"] for result in results] == ["nok", "ok", "nok", "ok"]
    assert all(0 < result["total_ms"] < 30_000 for result in results)
    scada.wait_for_payload("history", skip=3)
    assert scada.get_payloads("history") == results


def test_backend_exception_returns_errors_and_ends_run(make_station, conveyor, scada, monkeypatch):
    station = make_station()
    with Daemon(station, select_transports(station.settings)) as daemon, ThreadPoolExecutor(1) as executor:

        def raise_device_error(*_):
            wait_until(lambda: daemon.job_queue.get_state().queued_job_count == 2)
            raise RuntimeError("simulated device failure")

        run = executor.submit(daemon.run)
        try:
            wait_for_ready(scada)
            assert conveyor.inspect_part(2)["code"] == 1
            monkeypatch.setattr(ReferenceMatcher, "match", raise_device_error)
            for trigger_id in (3, 4, 5):
                conveyor.send_trigger(trigger_id)
            with pytest.raises(UserError, match="simulated device failure"):
                run.result(TIMEOUT_S)
        finally:
            daemon.stop()
            monkeypatch.undo()
    assert "simulated device failure" in scada.wait_for_payload("status", lambda status: not status["online"])["error"]
    codes = [(result["trigger"], result["code"]) for result in scada.get_payloads("result")]
    assert codes == [(2, 1), (3, 3), (4, 3), (5, 3)]
    wait_for_alert(scada, "backend")
    with run_daemon_in_thread(station):
        conveyor.wait_until_recovered()


def test_hung_loop_stops_heartbeat_and_watchdog_and_late_verdicts_are_errors(
    make_station, conveyor, scada, monkeypatch
):
    is_hanging, is_released, inspect = threading.Event(), threading.Event(), Inspector.inspect

    def hang_then_inspect(*arguments):
        is_hanging.set()
        is_released.wait(TIMEOUT_S)
        return inspect(*arguments)

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("")
        monkeypatch.setenv("NOTIFY_SOCKET", "@" + systemd.getsockname()[1:].decode())
        with run_daemon_in_thread(make_station(trigger={"deadline_ms": 1000})) as daemon:
            wait_for_ready(scada)
            monkeypatch.setattr(Inspector, "inspect", hang_then_inspect)
            conveyor.send_trigger(2)
            assert is_hanging.wait(TIMEOUT_S)
            conveyor.send_trigger(3)
            wait_until(lambda: daemon.job_queue.get_state().queued_job_count)
            heartbeat = daemon.status.heartbeat
            systemd.settimeout(1.2)  # six heartbeats, and past both deadlines
            with suppress(TimeoutError):
                for _ in range(1000):
                    systemd.recv(4096)
            assert send_command(scada, "reset_counters")["done"]  # the other threads still run
            assert daemon.status.heartbeat == heartbeat == scada.get_payloads("compact/status")[-1]["heartbeat"]
            conveyor.show_part(4)
            is_released.set()
            assert [wait_for_result(scada, trigger_id)["code"] for trigger_id in (2, 3)] == [3, 3]
            assert get_trigger_ids(scada.get_payloads("result")) == [2, 3]
            systemd.settimeout(TIMEOUT_S)
            assert systemd.recv(4096) == b"WATCHDOG=1"
            conveyor.wait_until_recovered()


def test_sigkill_while_teaching_loses_no_exemplar_and_publishes_will(make_station, conveyor, scada):
    station = make_station(mqtt={"teaching": True})
    old_recipe, exemplar_directory = station.load_recipe(), station.directory / "exemplars"
    old_paths = set(exemplar_directory.iterdir())
    with DaemonProcess(station.directory) as daemon:
        wait_for_ready(scada)
        first_result = conveyor.inspect_part(1)
        command = {"command": "teach", "result": first_result["id"], "label": first_result["fault"]}
        scada.publish(build_station_topic("command"), command)
        wait_until(lambda: set(exemplar_directory.iterdir()) != old_paths, "teaching to begin")
        daemon.process.kill()
    assert not scada.wait_for_payload("status", lambda status: not status["online"])["ready"]
    new_recipe = Station.open(station.directory).load_recipe()
    assert new_recipe.exemplars[: len(old_recipe.exemplars)] == old_recipe.exemplars
    assert len(new_recipe.exemplars) - len(old_recipe.exemplars) == new_recipe.revision - old_recipe.revision
    assert all(station.read_exemplar(exemplar).size for exemplar in new_recipe.exemplars)
    with DaemonProcess(station.directory):
        wait_for_ready(scada)
        results = [conveyor.inspect_part(trigger_id) for trigger_id in (2, 3)]
    assert [result["verdict"] for result in results] == ["ok", "nok"]
    assert results[0]["boot"] != first_result["boot"] and results[0]["id"] > first_result["id"]


def test_invalid_and_retained_messages_change_nothing(make_station, conveyor, scada):
    station = make_station(mqtt={"teaching": True})
    change_counter = station.get_change_counter()
    scada.publish(build_station_topic("trigger"), "99", retain=True)
    scada.publish(build_station_topic("command"), {"id": "old", "command": "reset_counters"}, retain=True)
    scada.wait_for_payload("command")
    payloads = [b"\xff\xfe\0", b"null", b"[" * 4000, b"{}", b"x" * 10**6, b"-1", b'{"command": "format"}']
    payloads += [b'{"command": "reset_counters", "lot": "\\u0000"}', b'{"command": "reset_counters", "id": []}']
    payloads += [b'{"command": "teach", "result": 1e99, "label": "good"}']
    with run_daemon_in_thread(station) as daemon:
        wait_until(lambda: daemon.status.ready)
        assert "retained" in wait_for_alert(scada, "bad_trigger")["message"]
        for payload in payloads:
            for suffix in ("trigger", "command", "status"):
                scada.publish(build_station_topic(suffix), payload)
        scada.wait_for_payload("reply", skip=len(payloads))
        assert [conveyor.inspect_part(trigger_id)["verdict"] for trigger_id in (1, 2)] == ["nok", "ok"]
    replies = scada.get_payloads("reply")
    assert replies[0]["id"] == "old" and "retained" in replies[0]["reason"]
    assert [reply["done"] for reply in replies] == [False] * (1 + len(payloads))
    assert get_trigger_ids(scada.get_payloads("result")) == [1, 2]
    assert station.get_change_counter() == change_counter
