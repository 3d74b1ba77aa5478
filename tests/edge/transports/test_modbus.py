"""The handshake over Modbus TCP."""

import socket
import struct
from contextlib import suppress

import pytest

from siamese_edge.edge.core.errors import UserError
from siamese_edge.edge.station.catalog import create_recipe
from siamese_edge.edge.transports.modbus import ModbusTransport
from tests.support.broker import TIMEOUT_S, find_free_port, wait_until
from tests.support.daemon import STATION_NAME, run_daemon_in_thread, wait_for_alert
from tests.support.modbus import BUSY, ERROR, HEARTBEAT, READY, RECIPE, connect_plc
from tests.support.transports import make_transport_context


@pytest.fixture
def make_station(configure_mqtt_station):
    def configure(*verdicts, mqtt=None, **modbus):
        modbus = {"host": "127.0.0.1", "port": find_free_port(), "hold_ms": 60_000, **modbus}
        mqtt = {"broker": None} if mqtt is None else mqtt
        return configure_mqtt_station(*verdicts, modbus=modbus, trigger={"mode": "modbus"}, mqtt=mqtt)

    return configure


def test_cyclic_writes_of_one_id_are_one_trigger(make_station):
    station = make_station("ok", "nok")
    with run_daemon_in_thread(station), connect_plc(station) as plc:
        assert plc.read_results() == []
        assert [plc.trigger_and_wait(trigger_id) for trigger_id in (70_000, 70_000, 70_000, 5)] == [1, 1, 1, 2]
        plc.write_register(1, 2)  # one register at a time: only the low word triggers
        plc.write_register(2, 9)
        wait_until(lambda: len(plc.read_results()) == 3 and not plc.read_register(BUSY))
        assert plc.read_results() == [(2 << 16 | 9, 1), (5, 2), (70_000, 1)]
        heartbeat = plc.read_register(HEARTBEAT)
        wait_until(lambda: plc.read_register(HEARTBEAT) != heartbeat)


def test_result_registers_expire_and_are_read_only(make_station):
    station = make_station("ok", hold_ms=1500)
    with run_daemon_in_thread(station), connect_plc(station) as plc:
        assert plc.trigger_and_wait(1) == 1
        wait_until(lambda: not any(plc.read_holding_registers(112, count=112).registers))
        assert plc.write_register(113, 1).isError() and plc.write_coil(2, True).isError()
        assert plc.read_holding_registers(223, count=2).isError()
        assert plc.read_results() == []


def test_stale_trigger_id_returns_error_and_reused_id_clears_previous_result(make_station):
    station = make_station("ok")
    with run_daemon_in_thread(station), connect_plc(station, first_trigger_id=41) as plc:
        assert [plc.trigger_and_wait(trigger_id) for trigger_id in (41, 1, 2)] == [3, 1, 1]
        plc.write_registers(1, [0, 1])
        assert plc.read_results() == [(2, 1), (41, 3)]


def test_recipe_register_switches_and_expected_recipe_is_checked(make_station):
    station = make_station("ok")
    create_recipe(station, "other", "engineer", number=7, copy_of=station.load_recipe())
    with run_daemon_in_thread(station), connect_plc(station) as plc:
        assert plc.trigger_and_wait(1, expected_recipe_number=7) == 3
        plc.write_register(3, 7)
        wait_until(lambda: plc.read_register(RECIPE) == 7)
        assert plc.trigger_and_wait(2, expected_recipe_number=7) == 1


def test_switch_to_missing_recipe_returns_errors_and_alert_until_a_switch_succeeds(make_station, scada):
    station = make_station("ok", mqtt={})
    with run_daemon_in_thread(station), connect_plc(station) as plc:
        assert plc.trigger_and_wait(1) == 1
        plc.write_registers(0, [0, 0, 2, 99])  # a trigger and the switch in one request
        assert plc.wait_for_code(2) == 3
        scada.wait_for_payload("status", lambda status: "switch failed" in (status["error"] or ""))
        assert "99" in wait_for_alert(scada, "recipe")["message"]
        wait_until(lambda: (plc.read_register(READY), plc.read_register(ERROR)) == (0, 1))
        plc.write_register(3, 0)
        assert plc.trigger_and_wait(3) == 3
        plc.write_register(3, 1)
        wait_until(lambda: plc.read_register(READY))
        assert plc.trigger_and_wait(4) == 1


def test_client_outside_allowed_clients_is_disconnected_and_reported(tmp_path):
    def write_trigger(source_host, trigger_id):
        """Return whether the server answered."""
        with (
            socket.create_connection(("127.0.0.1", port), TIMEOUT_S, (source_host, 0)) as client,
            suppress(ConnectionError),
        ):
            client.sendall(struct.pack(">HHHBBHH", 1, 0, 6, 1, 6, 2, trigger_id))
            return bool(client.recv(64))
        return False

    port, requests = find_free_port(), []
    modbus = {"host": "127.0.0.1", "port": port, "allowed_clients": ["127.0.0.2", "127.0.1.0/24"]}
    context = make_transport_context(
        tmp_path, STATION_NAME, submit_trigger=requests.append, modbus=modbus, trigger={"mode": "modbus"}
    )
    with ModbusTransport(context) as transport:
        assert write_trigger("127.0.0.2", 1) and write_trigger("127.0.1.9", 2)
        assert transport.get_health().alerts == {}
        assert not write_trigger("127.0.0.1", 3)
        failure = transport.get_health().alerts["refused_client"]
    assert [request.id for request in requests] == [1, 2]
    assert failure.reason_code == "client_not_allowed" and "127.0.0.1" in failure.message


def test_port_in_use_raises_error_that_names_the_setting(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as other_server:
        modbus = {"host": "127.0.0.1", "port": other_server.getsockname()[1]}
        with pytest.raises(UserError, match=r"modbus\.port"):
            ModbusTransport(make_transport_context(tmp_path, STATION_NAME, modbus=modbus)).open()
