"""Sparkplug B over a real broker, decoded by Eclipse Tahu's JavaScript codec."""

import json
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from siamese_edge.edge.transports.sparkplug.payload import DESCRIPTOR_SET_PATH
from siamese_edge.edge.transports.sparkplug.transport import SparkplugTransport
from tests.support.broker import suspend_process, wait_until
from tests.support.daemon import STATION_NAME, DaemonProcess, wait_for_ready
from tests.support.records import make_record
from tests.support.requirements import require_or_skip, require_program
from tests.support.transports import make_transport_context

CODEC_DIRECTORY = Path(__file__).parents[3] / "support" / "sparkplug"


def run_codec(**request):
    command = ["node", CODEC_DIRECTORY / "codec.js"]
    completed = subprocess.run(command, input=json.dumps(request), text=True, capture_output=True)
    assert completed.returncode == 0, completed.stderr
    return json.loads(completed.stdout)


def wait_for_payloads(host, message_type, min_count=1):
    """Return the decoded payloads, each with its metrics added by name."""
    kind = f"{message_type}/{STATION_NAME}"
    wait_until(lambda: len(host.get_payloads(kind)) >= min_count, message_type)
    payloads = run_codec(decode=[data.hex() for data in host.get_payloads(kind)])
    return [{**payload, **{metric["name"]: metric for metric in payload["metrics"]}} for payload in payloads]


def wait_for_bd_seqs(host, message_type, min_count=1):
    return [payload["bdSeq"]["value"] for payload in wait_for_payloads(host, message_type, min_count)]


def create_node(broker, station_directory, **sparkplug):
    mqtt = {"broker": broker.url}
    return SparkplugTransport(make_transport_context(station_directory, STATION_NAME, mqtt=mqtt, sparkplug=sparkplug))


@pytest.fixture
def host(broker):
    require_or_skip((CODEC_DIRECTORY / "node_modules").exists(), f"`npm install` in {CODEC_DIRECTORY}")
    with broker.create_subscriber("spBv1.0/#") as subscriber:
        yield subscriber


def test_daemon_publishes_nbirth_ndata_and_ndeath_as_will(configure_mqtt_station, scada, host):
    with DaemonProcess(configure_mqtt_station("nok", sparkplug={"enabled": True}).directory):
        wait_for_ready(scada)
        (birth,) = wait_for_payloads(host, "NBIRTH")
        result = scada.trigger_and_wait(STATION_NAME, 2**32 - 1)
        wait_until(lambda: any(b"Result/Code" in data for data in host.get_payloads(f"NDATA/{STATION_NAME}")))
    (death,) = wait_for_payloads(host, "NDEATH")
    assert birth["seq"] == 0 and "seq" not in death
    assert birth["bdSeq"]["type"] == "Int64" and birth["bdSeq"]["value"] == death["bdSeq"]["value"] == 0
    assert (birth["Node Control/Rebirth"]["type"], birth["Node Control/Rebirth"]["value"]) == ("Boolean", False)
    assert birth["Result/Verdict"]["value"] is None
    expected_names = {
        "Status": "Ready,Busy,Error,Mode,Recipe,Recipe Number,Revision,Boot,Heartbeat,Alerts",
        "Counters": "Lot,Total,Ok,Nok,Error",
        "Result": "Id,Code,Trigger,Verdict,Fault,Score,Threshold",
    }
    assert [metric["name"] for metric in birth["metrics"][2:]] == [
        f"{group}/{name}" for group, names in expected_names.items() for name in names.split(",")
    ]
    metrics = [metric for payload in wait_for_payloads(host, "NDATA") for metric in payload["metrics"]]
    assert all(birth[metric["name"]]["type"] == metric["type"] and metric["timestamp"] for metric in metrics)
    values = {metric["name"]: metric["value"] for metric in metrics}
    for field in ("id", "trigger", "verdict", "fault", "score", "code"):
        assert values[f"Result/{field.title()}"] == result[field]
    message_types = {(message.topic.split("/")[2], message.qos) for message in host.messages}
    assert message_types == {("NBIRTH", 0), ("NDATA", 0), ("NDEATH", 1)}


def test_will_of_previous_run_precedes_new_session_and_has_other_bdseq(configure_mqtt_station, broker, host):
    station = configure_mqtt_station("ok", sparkplug={"enabled": True}, mqtt={"keepalive_s": 600})
    with DaemonProcess(station.directory) as daemon:
        wait_for_payloads(host, "NBIRTH")
        suspend_process(daemon.process)  # as after a power cut, the broker sees no end of the connection
        with create_node(broker, station.directory):
            assert wait_for_bd_seqs(host, "NBIRTH", 2) == [0, 1]
            assert wait_for_bd_seqs(host, "NDEATH") == [0]
            message_types = [message.topic.split("/")[2] for message in host.messages]
    assert [message_type for message_type in message_types if message_type != "NDATA"] == ["NBIRTH", "NDEATH", "NBIRTH"]


def test_seq_wraps_and_rebirth_resets_it_without_old_verdict(broker, host, tmp_path):
    with create_node(broker, tmp_path) as node:
        wait_for_payloads(host, "NBIRTH")
        node.publish_result(make_record())
        for heartbeat in range(1, 260):
            node.publish_status(replace(node.context.initial_status, heartbeat=heartbeat))
        assert [payload["seq"] for payload in wait_for_payloads(host, "NDATA", 260)] == [*range(1, 256), *range(5)]
        rebirth = run_codec(encode={"metrics": [{"name": "Node Control/Rebirth", "type": "Boolean", "value": True}]})
        for payload in (b"\xff invalid", bytes.fromhex(rebirth)):
            host.publish(f"spBv1.0/siamese-edge/NCMD/{STATION_NAME}", payload)
        birth = wait_for_payloads(host, "NBIRTH", 2)[1]
    assert (birth["seq"], birth["bdSeq"]["value"], birth["Status/Heartbeat"]["value"]) == (0, 0, 259)
    assert (birth["Result/Code"]["value"], birth["Result/Verdict"]["value"]) == (0, None)
    assert len(wait_for_payloads(host, "NDEATH")) == 1


def test_node_follows_primary_host_and_increments_bdseq_per_connection(broker, host, tmp_path):
    def publish_state(is_online, timestamp):
        host.publish("spBv1.0/STATE/ignition", {"online": is_online, "timestamp": timestamp}, retain=True)

    with create_node(broker, tmp_path, primary_host="ignition") as node:
        wait_until(lambda: node.connection.is_connected)
        node.publish_result(make_record())
        publish_state(True, 100)
        wait_for_payloads(host, "NBIRTH")
        assert host.messages[0].topic == "spBv1.0/STATE/ignition"
        publish_state(False, 99)  # the late will of the host's earlier session
        publish_state(True, 100)
        publish_state(False, 100)
        assert wait_for_bd_seqs(host, "NDEATH") == [0]
        publish_state(True, 200)
        assert wait_for_bd_seqs(host, "NBIRTH", 2) == [0, 1]


def test_descriptor_set_is_compiled_from_proto_file(tmp_path):
    output_path = tmp_path / "compiled.binpb"
    command = [require_program("protoc"), f"--descriptor_set_out={output_path}", "sparkplug_b.proto"]
    subprocess.run(command, cwd=DESCRIPTOR_SET_PATH.parent, check=True)
    assert output_path.read_bytes() == DESCRIPTOR_SET_PATH.read_bytes()
