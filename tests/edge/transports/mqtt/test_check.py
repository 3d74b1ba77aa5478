"""Mosquitto acknowledges what its access list denies, so only the echo of the status shows a working broker."""

import signal

import pytest

from siamese_edge.edge.config.transports import MqttSettings
from siamese_edge.edge.core.errors import UserError
from siamese_edge.edge.transports.mqtt.check import check_broker
from tests.support.broker import Broker, wait_until
from tests.support.daemon import STATION_NAME, configure_station, run_daemon_in_thread, write_part_images


@pytest.fixture
def access_list_path(tmp_path):
    path = tmp_path / "access-list"
    path.write_text("topic readwrite other/#\n")
    return path


@pytest.fixture
def broker(tmp_path, access_list_path):
    with Broker(tmp_path, f"allow_anonymous true\nacl_file {access_list_path}") as broker:
        yield broker


def allow_station(broker, access_list_path):
    access_list_path.write_text("topic readwrite siamese-edge/#\n")
    broker.process.send_signal(signal.SIGHUP)


def test_check_broker_fails_while_access_is_denied_and_retains_nothing(broker, access_list_path, tmp_path):
    settings = MqttSettings(broker=broker.url)
    with pytest.raises(UserError, match="access list") as error:
        check_broker(settings, tmp_path, STATION_NAME)
    assert error.value.reason_code == "broker_access_denied"
    allow_station(broker, access_list_path)
    check_broker(settings, tmp_path, STATION_NAME)
    with broker.create_subscriber() as subscriber:
        subscriber.publish("siamese-edge/test/last", "1")
        subscriber.wait_for_payload("last")
        assert len(subscriber.messages) == 1


def test_denied_station_is_not_ready_and_keeps_its_history(broker, access_list_path, scada, taught_station, tmp_path):
    camera = {"source": str(write_part_images(tmp_path / "parts", taught_station, ["ok"])), "loop": True}
    station = configure_station(taught_station, camera=camera, trigger={"mode": "mqtt"}, mqtt={"broker": broker.url})
    with run_daemon_in_thread(station) as daemon:
        daemon.job_queue.add_trigger(1)

        def is_denial_reported():
            status = daemon.status
            assert not status.ready and status.broker_error
            return "access list" in status.broker_error and status.heartbeat > 20  # past the forwarder's start delay

        wait_until(is_denial_reported)
        allow_station(broker, access_list_path)
        assert "access list" in scada.wait_for_payload("alert", lambda alert: alert["alert"] == "broker")["message"]
        assert scada.wait_for_payload("history")["trigger"] == 1
        check_broker(station.settings.mqtt, station.directory, STATION_NAME)
        assert scada.trigger_and_wait(STATION_NAME, 2)["code"] == 1
        assert all(status["online"] for status in scada.get_payloads("status"))
