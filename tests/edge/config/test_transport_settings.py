from ipaddress import ip_address

import pytest
from pydantic import ValidationError

from siamese_edge.edge.config.transports import BrokerAddress, ModbusSettings


def test_broker_address_has_default_ports():
    assert BrokerAddress.parse("scada") == ("scada", 1883, False)
    assert BrokerAddress.parse("mqtts://[::1]") == ("::1", 8883, True)


@pytest.mark.parametrize("url", ["", "http://scada", "mqtt://scada:99999", "mqtt://me:secret@scada", "mqtt://a..b"])
def test_invalid_broker_address_is_rejected_without_quoting_it(url):
    with pytest.raises(ValueError, match="broker") as error:
        BrokerAddress.parse(url)
    assert "secret" not in str(error.value)


@pytest.mark.parametrize(
    ("host", "is_allowed"),
    [("127.0.0.1", True), ("192.168.0.10", True), ("fe80::1", True), ("203.0.113.9", False), ("2001:db8::1", False)],
)
def test_modbus_allows_only_private_networks_by_default(host, is_allowed):
    assert any(ip_address(host) in network for network in ModbusSettings().allowed_clients) == is_allowed


@pytest.mark.parametrize("allowed_clients", [[], ["plc-1"], ["10.0.0.300"], "10.0.0.3"])
def test_invalid_allowed_clients_are_rejected(allowed_clients):
    with pytest.raises(ValidationError, match="allowed_clients"):
        ModbusSettings(allowed_clients=allowed_clients)
