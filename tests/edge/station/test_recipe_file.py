import json
import zipfile
from dataclasses import replace

import pytest

from siamese_edge.deploy.stations import init_station
from siamese_edge.edge.core.errors import UserError
from siamese_edge.edge.core.types import Box
from siamese_edge.edge.station.draft import Draft
from siamese_edge.edge.station.recipe_file import export_recipe, import_recipe
from tests.support.drafts import commit_edit, damage_file
from tests.support.tiny import make_labeled_image, make_small_part


@pytest.fixture
def export_path(station, tmp_path):
    export_recipe(station, station.load_recipe(), tmp_path / "recipe.zip")
    return tmp_path / "recipe.zip"


def rewrite_archive(path, edit):
    with zipfile.ZipFile(path) as file:
        members = {name: file.read(name) for name in file.namelist()}
    manifest = json.loads(members.pop("recipe.json"))
    edit(manifest, members)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        for name, data in {"recipe.json": json.dumps(manifest), **members}.items():
            file.writestr(name, data)


def test_manifest_has_exact_keys(export_path):
    with zipfile.ZipFile(export_path) as file:
        manifest = json.loads(file.read("recipe.json"))
    keys = ["version", "name", "number", "revision", "station", "settings", "exemplars", "check_parts"]
    assert list(manifest) == keys
    assert list(manifest["exemplars"][0]) == ["file", "id", "source", "label", "box", "group"]
    assert list(manifest["settings"]) == [
        *("regions", "ignore", "locate", "reference", "smallest_defect_px", "mirror", "escape_cost", "threshold"),
        *("false_reject_budget", "profile", "profile_choice", "exposure_us", "gain", "focus"),
    ]


def test_damaged_image_is_not_exported(station, tmp_path):
    damage_file(station.images.get_path(station.load_recipe().exemplars[0].id))
    with pytest.raises(UserError, match="is damaged"):
        export_recipe(station, station.load_recipe(), tmp_path / "recipe.zip")
    assert not (tmp_path / "recipe.zip").exists()


def test_import_reproduces_recipe_and_score(station, tmp_path):
    commit_edit(
        station, Draft.add_images, [make_labeled_image(10, "../=paint+#/漆", box=Box(70, 20, 24, 24), group="part 10")]
    )
    commit_edit(station, Draft.add_images, [make_labeled_image(30, "paint")], as_check_parts=True)
    recipe = commit_edit(
        station, Draft.update_settings, ignore=[(0, 0, 10, 10)], gain=2, reference=station.load_recipe().exemplars[1].id
    )
    export_recipe(station, recipe, tmp_path / "recipe.zip")
    other_station = init_station(tmp_path / "other", station.bundle.directory, backend="cpu-fp32")
    assert (
        import_recipe(other_station, tmp_path / "recipe.zip", "setter")
        == replace(recipe, revision=1)
        == other_station.load_recipe()
    )
    assert (
        other_station.create_inspector().inspect(make_small_part(20)).score
        == station.create_inspector().inspect(make_small_part(20)).score
    )


def test_import_needs_replace_flag_and_keeps_check_parts(station, export_path):
    first_recipe = station.load_recipe()
    commit_edit(station, Draft.add_images, [make_labeled_image(10)])
    check_parts = commit_edit(
        station, Draft.add_images, [make_labeled_image(30, "paint")], as_check_parts=True
    ).check_parts
    with pytest.raises(UserError, match="already a recipe named 'default'"):
        import_recipe(station, export_path, "setter")
    assert import_recipe(station, export_path, "setter", name="copy") == replace(first_recipe, number=2, name="copy")
    assert import_recipe(station, export_path, "setter", replace=True) == replace(
        first_recipe, revision=4, check_parts=check_parts
    )


def test_names_in_manifest_are_not_used_as_paths(station, export_path, tmp_path):
    def insert_path_traversal(manifest, members):
        entry = manifest["exemplars"][0]
        members["../../outside.png"] = members.pop(entry["file"])
        entry.update(file="../../outside.png", id="../../outside", source="../../outside.png")
        manifest["name"] = "../../outside"

    rewrite_archive(export_path, insert_path_traversal)
    assert import_recipe(station, export_path, "setter").exemplars == station.load_recipe().exemplars
    assert not list(tmp_path.rglob("*outside*"))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda manifest, members: manifest.update(version=2, novelty=1), "newer release"),
        (lambda manifest, members: manifest["settings"].update(escape_cost=-1), "settings.escape_cost"),
        (lambda manifest, members: members.popitem(), "damaged"),
        (lambda manifest, members: members.update({next(iter(members)): b"text"}), "good-0 is not"),
        (lambda manifest, members: members.update({next(iter(members)): bytes(60_000_000)}), "times its size"),
    ],
)
def test_invalid_recipe_file_creates_no_recipe(station, export_path, edit, message):
    rewrite_archive(export_path, edit)
    with pytest.raises(UserError, match=message):
        import_recipe(station, export_path, "setter", name="copy")
    assert len(station.list_recipes()) == 1


def test_export_replaces_only_older_export(station, export_path):
    export_recipe(station, station.load_recipe(), export_path)
    with pytest.raises(UserError, match=r"not an archive with a recipe\.json"):
        export_recipe(station, station.load_recipe(), station.directory / "station.db")
    assert station.load_recipe().revision == 1
