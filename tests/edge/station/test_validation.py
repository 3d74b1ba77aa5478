"""Check parts, confirmation and the false-reject limit, on each path that changes a recipe or the encoder."""

import json
import shutil
from dataclasses import replace

import cv2
import pytest

from siamese_edge.deploy.stations import init_station
from siamese_edge.edge.core.confirmation import ConfirmationRequiredError
from siamese_edge.edge.core.errors import UserError
from siamese_edge.edge.core.reason_codes import ReasonCode
from siamese_edge.edge.station.catalog import create_recipe
from siamese_edge.edge.station.draft import Draft
from siamese_edge.edge.station.encoders import roll_back_encoder, swap_encoder
from siamese_edge.edge.station.labeled_image import LabeledImage
from siamese_edge.edge.station.recipe_file import export_recipe, import_recipe
from siamese_edge.edge.station.station import Station
from tests.support.drafts import commit_edit, disable_pixel_scorer, make_mislabeled_fault
from tests.support.tiny import create_tiny_bundle, create_tiny_station, make_labeled_image, make_small_part

CHECK_PART_ESCAPE = "would pass the faulty check part paint-30"
FAULTS_WOULD_PASS = [("paint-10", "would_pass"), ("paint-11", "would_pass")]


def add_check_parts(station):
    images = [make_labeled_image(30, "paint"), make_labeled_image(31)]
    return commit_edit(station, Draft.add_images, images, as_check_parts=True)


def teach_faults(station):
    return commit_edit(station, Draft.add_images, [make_labeled_image(seed, "paint") for seed in (10, 11)])


def get_refused_images(station, function, *args, **kwargs):
    """Assert that the call needs confirmation and changes nothing. Return each affected image's name and effect."""
    before = station.list_recipes(), station.get_state()
    with pytest.raises(ConfirmationRequiredError) as refusal:
        function(station, *args, **kwargs)
    assert (station.list_recipes(), station.get_state()) == before
    assert all(f"{image.name} (paint, {image.id})" in str(refusal.value) for image in refusal.value.affected_images)
    return [(image.name, image.effect) for image in refusal.value.affected_images]


def test_image_cannot_be_both_check_part_and_exemplar(station):
    recipe = add_check_parts(station)
    assert (len(recipe.exemplars), len(recipe.check_parts)) == (6, 2)
    with pytest.raises(UserError, match="already a check part"):
        commit_edit(station, Draft.add_images, [make_labeled_image(30, "paint")])
    with pytest.raises(UserError, match="already an exemplar"):
        commit_edit(station, Draft.add_images, [make_labeled_image(0)], as_check_parts=True)


def test_passing_faulty_check_part_is_refused_even_with_force(station):
    recipe = add_check_parts(station)
    draft = Draft(station, "tester")
    draft.update_settings(threshold=1e9)
    assert [check.part.label for check in draft.validate().unrejected_faults] == ["paint"]
    with pytest.raises(UserError, match=CHECK_PART_ESCAPE):
        draft.commit(force=True)
    assert station.load_recipe() == recipe


def test_faulty_check_part_with_error_verdict_is_refused(station):
    blurred = LabeledImage(cv2.GaussianBlur(make_small_part(30, "paint"), (0, 0), 5), "paint", name="blurred")
    with pytest.raises(
        UserError, match=r"`error` instead of `nok` for the faulty check part blurred.*sharpness"
    ) as info:
        commit_edit(station, Draft.add_images, [blurred], as_check_parts=True, force=True)
    assert info.value.reason_code == ReasonCode.CHECK_PART_FAILED
    assert station.load_recipe().check_parts == ()


def test_check_parts_can_precede_first_teaching(tmp_path):
    station = create_tiny_station(tmp_path, good_count=0)
    assert len(add_check_parts(station).check_parts) == 2


def test_rollback_must_reject_current_check_parts(station):
    commit_edit(station, Draft.update_settings, threshold=1e9)
    commit_edit(station, Draft.update_settings, threshold=None)
    add_check_parts(station)
    with pytest.raises(UserError, match=CHECK_PART_ESCAPE):
        commit_edit(station, Draft.roll_back, 2)
    assert commit_edit(station, Draft.roll_back).check_parts == ()


def test_mislabeled_good_exemplar_needs_confirmation_which_is_audited(station):
    disable_pixel_scorer(station)
    teach_faults(station)
    images = [make_mislabeled_fault(seed) for seed in (12, 13)]  # a single one would be left out as an outlier
    assert get_refused_images(station, commit_edit, Draft.add_images, images) == FAULTS_WOULD_PASS
    commit_edit(station, Draft.add_images, images, force=True)
    assert "confirmed that this lets these fault exemplars pass: paint-10" in station.list_audit_entries()[0].detail
    # Faults that already pass do not block later changes.
    assert commit_edit(station, Draft.update_settings, gain=2).revision == 5


@pytest.mark.parametrize("settings", [{"threshold": 1e6}, {"ignore": [(56, 6, 52, 52)]}, {"regions": [(0, 0, 50, 90)]}])
def test_setting_that_passes_fault_exemplars_needs_confirmation(station, settings):
    teach_faults(station)
    assert get_refused_images(station, commit_edit, Draft.update_settings, **settings) == FAULTS_WOULD_PASS


def test_relabeling_fault_as_good_needs_confirmation_also_after_removal(station):
    fault_id = commit_edit(station, Draft.add_images, [make_labeled_image(10, "paint")]).exemplars[-1].id
    expected = [("paint-10", "relabeled_as_good")]
    as_good = [replace(make_labeled_image(10, "paint"), label="good")]
    assert get_refused_images(station, commit_edit, Draft.relabel_image, fault_id, "good") == expected
    assert get_refused_images(station, commit_edit, Draft.add_images, as_good) == expected
    commit_edit(station, Draft.remove_images, [fault_id])
    assert get_refused_images(station, commit_edit, Draft.add_images, as_good) == expected


def test_relabeling_faulty_check_part_as_good_needs_confirmation(station):
    part_id = add_check_parts(station).check_parts[0].id
    refused_images = get_refused_images(station, commit_edit, Draft.relabel_image, part_id, "good")
    assert refused_images == [("paint-30", "relabeled_as_good")]


def test_fault_removed_by_name_is_not_an_affected_image(station):
    recipe = teach_faults(station)
    draft = Draft(station, "tester")
    draft.remove_images([recipe.exemplars[-1].id])
    draft.update_settings(threshold=1e6)
    assert [image.name for image in draft.validate().affected_images] == ["paint-10"]


def test_rollback_that_drops_faults_and_passes_them_needs_confirmation(station):
    commit_edit(station, Draft.update_settings, threshold=1e6)
    commit_edit(station, Draft.update_settings, threshold=None)
    teach_faults(station)
    assert get_refused_images(station, commit_edit, Draft.roll_back, 2) == FAULTS_WOULD_PASS
    assert len(commit_edit(station, Draft.roll_back).exemplars) == 6  # revision 3 rejects them without being taught


def test_import_that_passes_current_faults_needs_confirmation(station, tmp_path):
    export_recipe(station, commit_edit(station, Draft.update_settings, threshold=1e6), tmp_path / "lax.zip")
    commit_edit(station, Draft.update_settings, threshold=None)
    teach_faults(station)
    assert get_refused_images(station, import_recipe, tmp_path / "lax.zip", "tester", replace=True) == FAULTS_WOULD_PASS
    assert import_recipe(station, tmp_path / "lax.zip", "tester", replace=True, force=True).settings.threshold == 1e6


def test_new_recipe_whose_fixed_threshold_passes_its_faults_needs_confirmation(station, tmp_path):
    teach_faults(station)
    lax_recipe = commit_edit(station, Draft.update_settings, threshold=1e6, force=True)
    export_recipe(station, lax_recipe, tmp_path / "lax.zip")
    assert get_refused_images(station, import_recipe, tmp_path / "lax.zip", "tester", "imported") == FAULTS_WOULD_PASS
    assert get_refused_images(station, create_recipe, "copy", "tester", copy_of=lax_recipe) == FAULTS_WOULD_PASS
    assert create_recipe(station, "copy", "tester", copy_of=lax_recipe, force=True).exemplars == lax_recipe.exemplars


def test_first_teaching_with_overlapping_labels_is_accepted(tmp_path):
    station = create_tiny_station(tmp_path, good_count=0)
    commit_edit(station, Draft.update_settings, mirror="yes")  # disables the pixel scorer
    good_images = [*map(make_labeled_image, range(6)), make_mislabeled_fault(12), make_mislabeled_fault(13)]
    commit_edit(station, Draft.add_images, [*good_images, make_labeled_image(10, "paint")])
    assert station.create_inspector().inspect(make_small_part(10, "paint")).verdict == "ok"
    assert commit_edit(station, Draft.add_images, [make_labeled_image(11, "paint")]).revision == 3


@pytest.mark.parametrize("settings", [{"threshold": -5}, {"escape_cost": 100}])
def test_setting_that_rejects_nearly_all_good_parts_is_refused_with_figures(station, settings):
    commit_edit(station, Draft.add_images, [LabeledImage(make_small_part(30), "invisible")])
    with pytest.raises(UserError, match=rf"would reject 6 of 6 .* with {next(iter(settings))} .* default thr") as info:
        commit_edit(station, Draft.update_settings, force=True, **settings)
    assert info.value.reason_code == ReasonCode.EXCESSIVE_FALSE_REJECTS
    assert commit_edit(station, Draft.update_settings, escape_cost=0.5).revision == 3


def test_extreme_setting_on_empty_recipe_is_refused_at_first_teaching(tmp_path):
    station = create_tiny_station(tmp_path, good_count=0)
    commit_edit(station, Draft.update_settings, threshold=-5)
    with pytest.raises(UserError, match="would reject 6 of 6"):
        commit_edit(station, Draft.add_images, map(make_labeled_image, range(6)))


def test_magnetic_tile_accepts_the_first_teaching_and_refuses_escape_cost_10(bundle, data_directory, tmp_path):
    """Its labels overlap."""
    directory = data_directory / "magnetic_tile"
    names = json.loads((directory / "episodes.json").read_text())[0]["teach"]
    station = init_station(tmp_path / "station", bundle.directory, backend="cpu-int8", profile="fast")
    commit_edit(station, Draft.add_images, [LabeledImage(directory / name, name.partition("/")[0]) for name in names])
    with pytest.raises(UserError, match=r"would reject \d+ of \d+ .* with escape_cost 10"):
        commit_edit(station, Draft.update_settings, escape_cost=10)


def test_encoder_swap_keeps_recipe_and_can_be_rolled_back(station, tmp_path):
    recipe = add_check_parts(station)
    daemon_station, part = Station.open(station.directory), make_small_part(20)
    first_id, change_counter = daemon_station.bundle.id, daemon_station.get_change_counter()
    score = daemon_station.create_inspector().inspect(part).score
    second_bundle = create_tiny_bundle(tmp_path / "second", seed=1)
    swap_encoder(station, second_bundle, "trainer", "fine-tuned")
    shutil.rmtree(second_bundle.directory)
    assert daemon_station.get_change_counter() > change_counter
    assert (daemon_station.bundle.id, daemon_station.load_recipe()) == (second_bundle.id, recipe)
    assert daemon_station.create_inspector().inspect(part).score not in (score, None)
    assert station.list_audit_entries()[0].detail == f"swapped {first_id} for tiny-1 ({second_bundle.id}): fine-tuned"

    roll_back_encoder(station, "trainer")
    assert daemon_station.create_inspector().inspect(part).score == score


def test_encoder_that_passes_faulty_check_part_is_refused(station, tmp_path):
    disable_pixel_scorer(station)
    add_check_parts(station)
    encoder_id = station.bundle.id
    with pytest.raises(UserError, match=CHECK_PART_ESCAPE):
        swap_encoder(station, create_tiny_bundle(tmp_path / "blind", blind=True), "trainer", force=True)
    assert [path.name for path in (station.directory / "encoders").iterdir()] == [station.bundle.id] == [encoder_id]
    with pytest.raises(UserError, match="no previous encoder"):
        roll_back_encoder(station, "trainer")


def test_encoder_that_passes_fault_exemplars_needs_confirmation(station, tmp_path):
    disable_pixel_scorer(station)
    teach_faults(station)
    blind_bundle = create_tiny_bundle(tmp_path / "blind", blind=True)
    assert get_refused_images(station, swap_encoder, blind_bundle, "trainer") == FAULTS_WOULD_PASS
    swap_encoder(station, blind_bundle, "trainer", force=True)
    roll_back_encoder(station, "trainer")
    assert get_refused_images(station, roll_back_encoder, "trainer") == FAULTS_WOULD_PASS


def test_backend_that_passes_faulty_check_part_gives_no_inspector(station, tmp_path):
    disable_pixel_scorer(station)
    add_check_parts(station)
    bundle, blind_bundle = station.bundle, create_tiny_bundle(tmp_path / "blind", blind=True)
    bundle.write(bundle.directory, bundle.manifest, {"int8-cpu": blind_bundle.read_model("fp32")})
    int8_station = Station(station.directory, station.settings.model_copy(update={"backend": "cpu-int8"}))
    for _ in range(2):  # the first refusal must not leave a cached gallery that counts as validated
        with pytest.raises(UserError, match=f"cpu-int8 does not go live.*{CHECK_PART_ESCAPE}"):
            int8_station.create_inspector()
