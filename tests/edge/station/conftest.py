import pytest


@pytest.fixture
def station(tiny_station):
    return tiny_station
