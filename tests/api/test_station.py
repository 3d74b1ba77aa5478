import re

import cv2
import numpy as np
import pytest

from siamese_edge.api import ConfirmationRequiredError, Station, UserError
from siamese_edge.deploy.demo.parts import make_part
from tests.support.tiny import make_small_part


@pytest.fixture
def station_directory(tiny_station):
    return tiny_station.directory


def test_example_in_manual_teaches_and_inspects(bundle, pytestconfig, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {
        "good_frames": np.stack([make_part(seed).image for seed in range(12)]),
        "scratched_frame": make_part(20, "scratch").image,
        "frame": make_part(21, "stain").image,
    }
    exec(
        re.findall(r"```python\n(.*?)```", (pytestconfig.rootpath / "docs/api.md").read_text(), re.DOTALL)[0], namespace
    )
    assert namespace["result"].verdict == "nok"
    assert namespace["station"].inspect(make_part(22).image).verdict == "ok"


def test_frame_and_file_score_equally_and_invalid_frame_returns_error(station_directory, tmp_path):
    station, frame = Station(station_directory), make_small_part(20)
    cv2.imwrite(str(tmp_path / "part.png"), frame)
    *valid_results, none_result, float_result = station.inspect_all(
        [tmp_path / "part.png", np.asfortranarray(frame), None, frame / 255]
    )
    assert [result.score for result in valid_results] == [station.inspect(frame).score] * 2
    assert (none_result.verdict, float_result.verdict, station.inspect("missing.png").verdict) == ("error",) * 3


def test_open_station_loads_revision_of_another_instance(station_directory):
    station, frame = Station(station_directory), make_small_part(20, "paint")
    assert station.inspect(frame).revision == 1
    Station(station_directory).teach(frame, "paint", np.array([70, 20, 24, 24]))
    assert (station.inspect(frame).revision, station.inspect(frame).fault) == (2, "paint")


def test_teach_copies_reused_frame_buffer(station_directory):
    buffer = make_small_part(0)

    def generate_frames():
        for seed in range(10, 14):
            buffer[:] = make_small_part(seed)
            yield buffer

    assert len({exemplar.id for exemplar in Station(station_directory).teach(generate_frames(), "good")}) == 4


def test_one_revision_is_atomic(station_directory):
    station = Station(station_directory)
    with pytest.raises(UserError, match="No images"), station.one_revision():
        station.teach(make_small_part(10), "good")
        station.teach([], "paint")
    assert station.recipe.revision == 1
    with station.one_revision():
        station.teach(make_small_part(10), "good")
        station.remove(station.recipe.exemplars[0].id)
        station.configure(escape_cost=5)
    assert (station.recipe.revision, len(station.recipe.exemplars), station.recipe.settings.escape_cost) == (2, 6, 5)


def test_force_confirms_change_that_passes_known_fault(station_directory):
    station, frame = Station(station_directory), make_small_part(10, "paint")
    (fault,) = station.teach(frame, "paint")
    with pytest.raises(ConfirmationRequiredError, match="force=True") as info:
        station.configure(threshold=1e6)
    assert [(image.id, image.effect) for image in info.value.affected_images] == [(fault.id, "would_pass")]
    with station.one_revision():
        station.configure(threshold=1e6, force=True)
    with pytest.raises(ConfirmationRequiredError), station.one_revision():
        station.teach(frame, "good")
    station.teach(frame, "good", force=True)
    assert (station.recipe.revision, station.recipe.exemplars[-1].label) == (4, "good")
