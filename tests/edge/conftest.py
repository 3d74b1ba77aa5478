import pytest

from siamese_edge.edge.backends import open_backend
from tests.support.broker import Broker
from tests.support.daemon import configure_station, write_part_images


@pytest.fixture(scope="module")
def backend(bundle, tmp_path_factory):
    return open_backend("cpu-int8", bundle, tmp_path_factory.mktemp("cache"))


@pytest.fixture
def broker(tmp_path):
    with Broker(tmp_path) as broker:
        yield broker


@pytest.fixture
def scada(broker):
    with broker.create_subscriber() as subscriber:
        yield subscriber


@pytest.fixture
def configure_mqtt_station(taught_station, broker, tmp_path):
    """Configures the station for MQTT triggers. Its camera cycles through parts with the given verdicts."""

    def configure(*verdicts, **sections):
        parts = write_part_images(tmp_path / "parts", taught_station, verdicts)
        camera = {"source": str(parts), "loop": True}
        configure_station(taught_station, camera=camera, trigger={"mode": "mqtt"}, mqtt={"broker": broker.url})
        return configure_station(taught_station, **sections)

    return configure
