import pytest

from siamese_edge.edge.storage.database import Database
from siamese_edge.edge.storage.history.search import History


@pytest.fixture
def database(tmp_path):
    """An empty station database without recipes."""
    return Database.create(tmp_path / "station.db")


@pytest.fixture
def history(database):
    return History(database)
