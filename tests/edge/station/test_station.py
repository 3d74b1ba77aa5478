import shutil

import pytest

from siamese_edge.deploy.stations import init_station
from siamese_edge.edge.core.errors import UserError
from siamese_edge.edge.station.catalog import create_recipe, delete_recipe, rename_recipe, undelete_recipe
from siamese_edge.edge.station.draft import Draft
from siamese_edge.edge.station.gallery_cache import MAX_GALLERIES_PER_RECIPE
from siamese_edge.edge.station.station import Station
from tests.support.drafts import commit_edit
from tests.support.tiny import create_tiny_bundle, make_labeled_image, make_small_part


def test_cached_gallery_loads_without_images(station):
    shutil.rmtree(station.images.directory)
    assert station.create_inspector().inspect(make_small_part(20, "paint")).verdict == "nok"


@pytest.mark.parametrize("damage", ["deleted", "truncated", "bit flip"])
def test_missing_or_damaged_cache_is_rebuilt_with_same_score(station, damage):
    score = station.create_inspector().inspect(make_small_part(20)).score
    for path in (path for path in station.cache_directory.rglob("*") if path.is_file()):
        data = bytearray(path.read_bytes())
        data[len(data) // 2] ^= 64
        path.write_bytes(data if damage == "bit flip" else data[:100])
    if damage == "deleted":
        shutil.rmtree(station.cache_directory)
    assert Station.open(station.directory).create_inspector().inspect(make_small_part(20)).score == score


def test_gallery_cache_evicts_old_galleries(station):
    for seed in range(MAX_GALLERIES_PER_RECIPE + 1):
        recipe = commit_edit(station, Draft.add_images, [make_labeled_image(10 + seed)])
    assert len(list((station.galleries.directory / "1").iterdir())) == MAX_GALLERIES_PER_RECIPE
    assert station.galleries.load(recipe, station.backend) is not None


def test_missing_image_is_named_and_repaired_by_teaching_it_again(station):
    missing_id = station.load_recipe().exemplars[0].id
    station.images.get_path(missing_id).unlink()
    shutil.rmtree(station.cache_directory)
    with pytest.raises(UserError, match=rf"good-0 \({missing_id}\) is missing"):
        station.create_inspector()
    assert commit_edit(station, Draft.add_images, [make_labeled_image(0)]).revision == 1
    assert station.create_inspector().is_ready


def test_mode_is_audited_and_persistent(station):
    station.set_mode("shadow", "engineer")
    station.set_mode("shadow", "engineer")
    assert Station.open(station.directory).mode == "shadow"
    assert [entry.action for entry in station.list_audit_entries()] == ["mode", "change", "init"]


def test_recipes_are_independent_and_selected_by_name_or_number(station):
    create_recipe(station, "Flansch Ø80 / 5'", "setter", number=7, copy_of=station.load_recipe())
    empty_recipe = create_recipe(station, "cap", "setter")
    assert [(recipe.number, len(recipe.exemplars)) for recipe in station.list_recipes()] == [(1, 6), (2, 0), (7, 6)]
    assert station.load_recipe("flansch ø80 / 5'") == station.load_recipe("007") == station.load_recipe(7)
    assert station.load_recipe().number == 1
    assert station.activate_recipe("cap", "plc").inspect(make_small_part(0)).verdict == "error"
    assert station.load_recipe() == empty_recipe
    assert station.list_audit_entries()[0].detail == "switched from default to cap"
    with pytest.raises(UserError, match=r"no recipe 3\. Choose from: 1 \(default\), 2 \(cap\)"):
        station.activate_recipe(3, "plc")


@pytest.mark.parametrize(
    ("name", "number", "message"),
    [("DEFAULT", None, "already"), ("cap", 1, "another recipe"), ("cap", 0, "from 1 to"), (" ", None, "empty")],
)
def test_ambiguous_recipe_name_or_number_is_refused(station, name, number, message):
    with pytest.raises(UserError, match=message):
        create_recipe(station, name, "setter", number)
    assert len(station.list_recipes()) == 1


def test_numeric_recipe_name_is_accepted_unless_ambiguous(station):
    recipe = create_recipe(station, "4711", "setter")
    assert station.load_recipe("4711") == station.load_recipe(2) == recipe
    with pytest.raises(UserError, match="another recipe"):
        create_recipe(station, "cap", "setter", number=4711)
    with pytest.raises(UserError, match="another recipe"):
        create_recipe(station, "1", "setter")


def test_deleted_recipe_keeps_number_and_can_be_undeleted(station):
    copy = create_recipe(station, "old", "setter", copy_of=station.load_recipe())
    with pytest.raises(UserError, match="is active"):
        delete_recipe(station, 1, "setter")
    delete_recipe(station, "old", "setter")
    with pytest.raises(UserError, match="no recipe 2"):
        station.activate_recipe(2, "plc")
    assert create_recipe(station, "new", "setter").number == 3
    undelete_recipe(station, "old", "setter")
    rename_recipe(station, 2, "older", "setter")
    assert station.create_inspector("older").recipe.exemplars == copy.exemplars


def test_init_keeps_existing_database(station, tmp_path):
    recipe, bundle_directory = (
        station.load_recipe(),
        create_tiny_bundle(tmp_path / "bundle_directory", seed=1).directory,
    )
    with pytest.raises(UserError, match="already a station"):
        init_station(station.directory, bundle_directory)
    (station.directory / "station.yaml").unlink()
    assert init_station(station.directory, bundle_directory, backend="cpu-fp32").load_recipe() == recipe


def test_default_name_replaces_mqtt_wildcards(tmp_path):
    station = init_station(
        tmp_path / "presse #3+é?", create_tiny_bundle(tmp_path / "encoder").directory, backend="cpu-fp32"
    )
    assert station.settings.name == "presse -3-é?"
