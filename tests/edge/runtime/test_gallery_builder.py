import multiprocessing
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from siamese_edge.edge.core.errors import UserError
from siamese_edge.edge.core.reason_codes import ReasonCode
from siamese_edge.edge.runtime.gallery_builder import build_in_child
from tests.support.broker import wait_until
from tests.support.tiny import create_tiny_station


@pytest.fixture
def station(tmp_path):
    return create_tiny_station(tmp_path)


def test_child_builds_the_same_gallery_as_register(station):
    gallery = build_in_child(station, station.load_recipe(), station.backend)
    assert gallery.exemplar_scores == station.create_inspector().gallery.exemplar_scores


def test_user_error_in_child_keeps_its_message_and_reason_code(station):
    station.images.get_path(station.load_recipe().exemplars[0].id).unlink()
    shutil.rmtree(station.cache_directory)
    with pytest.raises(UserError, match="is missing") as raised:
        build_in_child(station, station.load_recipe(), station.backend)
    assert raised.value.reason_code is ReasonCode.EXEMPLAR_MISSING


def test_killed_child_raises_user_error(station):
    def find_builders():
        return [child for child in multiprocessing.active_children() if child.name == "gallery builder"]

    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(build_in_child, station, station.load_recipe(), station.backend)
        wait_until(find_builders)[0].kill()
        assert future.exception().reason_code is ReasonCode.GALLERY_BUILD_FAILED
