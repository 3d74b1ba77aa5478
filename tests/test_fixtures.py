"""Every release must read all that format version 1 wrote. Add a directory for a new version, and never edit one.

The station has generated parts and the encoder of tests/support/tiny.py. `bundle` is the stock encoder's manifest
without its models.
"""

import json
import shutil
from pathlib import Path

import pytest

from siamese_edge.edge.core.recipe import RecipeSettings
from siamese_edge.edge.core.types import Box
from siamese_edge.edge.model.bundle import Bundle
from siamese_edge.edge.station.draft import Draft
from siamese_edge.edge.station.recipe_file import import_recipe
from siamese_edge.edge.station.station import Station
from siamese_edge.edge.storage.image_store import compute_image_id
from siamese_edge.edge.storage.migrations import get_latest_version
from siamese_edge.edge.storage.restore import restore_backup
from tests.support.tiny import create_tiny_station, make_labeled_image

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures" / "version-1"
FAULT_NAME = "Farbe/漆"


def assert_recipe_is_complete(station, recipe):
    assert [item.label for item in recipe.exemplars] == ["good"] * 6 + [FAULT_NAME] * 2
    assert (recipe.exemplars[6].box, recipe.exemplars[6].group) == (Box(70, 20, 24, 24), "part 10")
    assert [item.label for item in recipe.check_parts] == [FAULT_NAME, "good"]
    assert recipe.settings == RecipeSettings(
        ignore=[(0, 0, 10, 10)], escape_cost=2, exposure_us=800, mirror="no", reference=recipe.exemplars[1].id
    )
    assert all(
        compute_image_id(station.read_exemplar(item)) == item.id for item in (*recipe.exemplars, *recipe.check_parts)
    )
    inspector = station.create_inspector(recipe)
    assert [inspector.inspect(station.read_exemplar(part)).verdict for part in recipe.check_parts] == ["nok", "ok"]


@pytest.mark.parametrize("source", ["station", "backup.zip"])
def test_version_1_station_opens_completely_and_accepts_teaching(source, cli, tmp_path):
    directory = tmp_path / "station"
    if source == "station":
        shutil.copytree(FIXTURE_DIRECTORY / source, directory)
    else:
        restore_backup(FIXTURE_DIRECTORY / source, directory, "fitter")
    station = Station.open(directory)
    assert (station.settings.name, station.settings.backend, station.mode) == ("press", "cpu-fp32", "shadow")
    assert [(item.number, item.name, item.revision) for item in station.list_recipes()] == [
        (1, "default", 2),
        (7, "cap", 0),
    ]
    assert len(station.load_recipe(revision=1).exemplars) == 6
    actions = [entry.action for entry in reversed(station.list_audit_entries())]
    assert actions[:4] == ["init", "change", "change", "create"]
    assert station.database.read_schema_version() == get_latest_version()
    assert_recipe_is_complete(station, station.load_recipe())
    assert cli("user", "list", "--station", directory).stdout.split() == ["engineer", "quality"]
    history = cli("history", "--station", directory, "--json").stdout.splitlines()
    assert sorted(json.loads(line)["verdict"] for line in history) == ["nok", "ok"]

    draft = Draft(station, "tester")
    draft.add_images([make_labeled_image(40)])
    assert draft.commit().inspector.recipe.revision == 3


def test_version_1_recipe_file_imports_completely(tmp_path):
    station = create_tiny_station(tmp_path, good_count=0)
    assert_recipe_is_complete(station, import_recipe(station, FIXTURE_DIRECTORY / "recipe.zip", "tester"))


def test_version_1_bundle_manifest_keeps_all_values():
    stored = json.loads((FIXTURE_DIRECTORY / "bundle" / "manifest.json").read_text())
    manifest = Bundle.open(FIXTURE_DIRECTORY / "bundle").manifest.model_dump(mode="json")
    assert {key: manifest[key] for key in stored if key != "version"} == {
        key: stored[key] for key in stored if key != "version"
    }
    assert manifest["sha256"].keys() == {"fp32", "int8-cpu", "int8-tensorrt"}
