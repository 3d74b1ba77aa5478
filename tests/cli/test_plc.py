import pytest

from tests.support.broker import Broker, find_free_port
from tests.support.daemon import STATION_NAME, configure_station, run_daemon_in_thread, write_part_images


@pytest.mark.parametrize("mode", ["mqtt", "modbus"])
def test_simulator_prints_the_gate_action_for_each_trigger(cli, taught_station, tmp_path, mode):
    camera = {"source": str(write_part_images(tmp_path / "parts", taught_station, ["ok", "nok"])), "loop": True}
    modbus = {"host": "127.0.0.1", "port": find_free_port(), "hold_ms": 60_000}
    with Broker(tmp_path) as broker:
        mqtt = {"broker": broker.url}
        with run_daemon_in_thread(
            configure_station(taught_station, camera=camera, trigger={"mode": mode}, mqtt=mqtt, modbus=modbus)
        ):
            timing_options = ["--interval-ms", 20, "--wait-ms", 30_000]
            completed = cli("plc", "--station", taught_station, "--count", 4, "--first-id", 2**32 - 2, *timing_options)
    gate_actions = [line.split()[1:3] for line in completed.stdout.splitlines() if line.startswith("trigger")]
    assert gate_actions == [["4294967294", "pass"], ["4294967295", "REJECT"], ["1", "pass"], ["2", "REJECT"]]
    assert "4 triggers: 2 passed, 2 rejected, 0 of them without a result" in completed.stdout


def test_simulator_rejects_a_part_without_a_result_and_exits_with_1(cli, taught_station, tmp_path):
    camera = {"source": str(write_part_images(tmp_path / "parts", taught_station, ["ok"])), "loop": True, "fps": 1}
    with (
        Broker(tmp_path) as broker,
        run_daemon_in_thread(configure_station(taught_station, camera=camera, mqtt={"broker": broker.url})),
    ):
        completed = cli(
            "plc", "--name", STATION_NAME, "--broker", broker.url, "--count", 1, "--wait-ms", 200, check=False
        )
    assert completed.returncode == 1 and "REJECT" in completed.stdout and "trigger mode" in completed.stderr
