import pytest

from siamese_edge.edge.config.station import StationSettings
from siamese_edge.edge.core.errors import UserError
from siamese_edge.edge.transports.registry import select_transports

BROKER = {"broker": "mqtt://127.0.0.1"}


@pytest.mark.parametrize(
    ("sections", "expected_names"),
    [
        ({}, ["stdout"]),
        ({"trigger": {"mode": "modbus"}}, ["modbus", "stdout"]),
        ({"mqtt": BROKER, "trigger": {"mode": "mqtt"}}, ["mqtt"]),
        (
            {"mqtt": BROKER, "modbus": {"enabled": True}, "sparkplug": {"enabled": True}},
            ["mqtt", "modbus", "sparkplug"],
        ),
    ],
)
def test_settings_select_transports(sections, expected_names):
    settings = StationSettings.model_validate({"name": "press-3", **sections})
    assert [transport_class.name for transport_class in select_transports(settings)] == expected_names


@pytest.mark.parametrize("sections", [{"trigger": {"mode": "mqtt"}}, {"sparkplug": {"enabled": True}}])
def test_transport_without_broker_is_rejected(sections):
    with pytest.raises(UserError, match=r"mqtt\.broker"):
        select_transports(StationSettings.model_validate({"name": "press-3", **sections}))
