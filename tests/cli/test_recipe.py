"""The commands recipe, mode, backup and restore."""

import json
from functools import partial

import cv2
import pytest

from siamese_edge.cli.recipe_settings import SETTING_OPTIONS
from siamese_edge.edge.core.recipe import RecipeSettings
from siamese_edge.edge.station.draft import Draft
from siamese_edge.edge.station.encoders import swap_encoder
from siamese_edge.edge.station.station import Station
from tests.support.drafts import commit_edit, damage_file, disable_pixel_scorer
from tests.support.tiny import add_tiny_transformer, create_tiny_bundle, make_labeled_image, make_small_part


@pytest.fixture
def recipe_command(tiny_station, command):
    return partial(command, "recipe", "--station", tiny_station.directory)


def test_every_setting_can_be_set_and_reset(tiny_station, recipe_command):
    assert SETTING_OPTIONS.keys() == RecipeSettings.model_fields.keys() - {"profile_choice"}
    reference_id = tiny_station.load_recipe().exemplars[1].id
    options = "--region 0,0,60,90 --region 60,0,60,90 --ignore 0,0,9,9 --locate no --smallest-defect-px 4 --mirror no"
    numbers = "--escape-cost 5 --threshold 2.5 --false-reject-budget 1 --exposure-us 800 --gain 0 --focus 12"
    recipe_command("set", *options.split(), *numbers.split(), "--reference", reference_id[:6], "--profile", "fast")
    assert json.loads(recipe_command("show", "--json"))["settings"] == {
        "regions": [[0, 0, 60, 90], [60, 0, 60, 90]],
        "ignore": [[0, 0, 9, 9]],
        "locate": False,
        "reference": reference_id,
        "smallest_defect_px": 4,
        "mirror": "no",
        "escape_cost": 5,
        "threshold": 2.5,
        "false_reject_budget": 1,
        "profile": "fast",
        "profile_choice": None,
        "exposure_us": 800,
        "gain": 0,
        "focus": 12,
    }
    assert "Threshold in use: 2.500" in recipe_command("show")
    recipe_command("set", "--reset", *SETTING_OPTIONS)
    settings = tiny_station.load_recipe().settings
    assert settings == RecipeSettings(profile="auto", profile_choice=settings.profile_choice)


@pytest.mark.parametrize(
    "options",
    ["--escape-cost 0", "--threshold nan", "--threshold -9", "--gain 1,5", "--mirror maybe", "--region 1,2", ""],
)
def test_invalid_setting_gives_one_line_and_no_revision(tiny_station, failing_command, options):
    failing_command("recipe", "set", "--station", tiny_station.directory, *options.split())
    assert tiny_station.load_recipe().revision == 1


def test_false_reject_budget_prints_cost_and_sample_size(tiny_station, recipe_command):
    assert "unknown without fault exemplars" in recipe_command("set", "--false-reject-budget", 5)
    commit_edit(tiny_station, Draft.add_images, [make_labeled_image(10, "paint")])
    output = recipe_command("set", "--false-reject-budget", 1)
    assert "0 of 1 held-out fault exemplars escape" in output
    assert "299 good parts without a reject would prove that rate with 95% confidence" in output


def test_commands_print_selected_profile_and_reason(recipe_command):
    assert "Profile: fast, selected provisionally: 0 fault exemplars" in recipe_command("set", "--profile", "auto")
    assert "Profile: fast, selected provisionally" in (output := recipe_command("show"))
    assert "Part: found and aligned, in a window of" in output
    recipe_command("new", "cap")
    recipe_command("new", "lid", "--profile", "fast")
    profiles = [json.loads(line)["settings"]["profile"] for line in recipe_command("list", "--json").splitlines()]
    assert profiles == ["auto", "auto", "fast"]


def test_accurate_profile_adds_transformer_unless_dry_run(
    tiny_station, recipe_command, failing_command, tmp_path, monkeypatch
):
    transformer = add_tiny_transformer(create_tiny_bundle(tmp_path / "pretrained")).transformer
    monkeypatch.setattr("siamese_edge.deploy.transformer.get_pretrained_transformer", lambda: transformer)
    arguments = "set", "--profile", "accurate"
    assert "needs a transformer" in failing_command(
        "recipe", "--station", tiny_station.directory, *arguments, "--dry-run"
    )
    assert "Profile: accurate." in recipe_command(*arguments)
    assert tiny_station.create_inspector().inspect(make_small_part(20)).profile == "accurate"


def test_init_sets_profile_of_first_recipe(command, failing_command, tmp_path):
    options = "--encoder", create_tiny_bundle(tmp_path / "encoder").directory, "--backend", "cpu-fp32"
    assert "needs a transformer" in failing_command("init", tmp_path / "accurate", *options, "--profile", "accurate")
    for profile, profile_options in (("auto", []), ("fast", ["--profile", "fast"])):
        command("init", tmp_path / profile, *options, *profile_options)
        assert Station.open(tmp_path / profile).load_recipe().settings.profile == profile


def test_json_outputs_have_exact_keys(recipe_command):
    summary_keys = ["number", "name", "revision", "active", "exemplars", "check_parts", "settings"]
    assert list(json.loads(recipe_command("list", "--json"))) == summary_keys
    assert list(json.loads(recipe_command("show", "--json"))) == [*summary_keys, "threshold", "checks"]
    entry = json.loads(recipe_command("log", "--json", "--limit", 1))
    assert list(entry) == ["id", "time", "who", "action", "detail", "recipe", "revision"]
    assert (entry["who"], entry["detail"]) == ("setter", "added 6 good")


def test_recipe_lifecycle(recipe_command, tmp_path):
    recipe_command("new", "cap", "--number", 7, "--copy", "default")
    recipe_command("use", 7)
    recipe_command("set", "--gain", 2)
    assert "set gain to its default" in recipe_command("rollback")
    recipe_command("export", tmp_path / "cap.zip")
    assert "Its number is 2" in recipe_command("import", tmp_path / "cap.zip", "--name", "lid")
    recipe_command("rename", "lid", "cover")
    recipe_command("delete", "default")
    assert recipe_command().splitlines() == ["    2  cover, revision 1: 6 good", "*   7  cap, revision 3: 6 good"]
    actions = [json.loads(line)["action"] for line in recipe_command("log", "--json", "--recipe", "cap").splitlines()]
    assert actions == ["rollback", "change", "switch", "create"]


def test_each_action_that_passes_a_fault_needs_force(tiny_station, recipe_command, failing_command, tmp_path):
    def confirm_action(*arguments):
        change_counter = tiny_station.get_change_counter()
        message = failing_command("recipe", "--station", tiny_station.directory, *arguments)
        assert "pass: paint-10 (paint" in message and message.endswith("add --force.")
        assert tiny_station.get_change_counter() == change_counter
        recipe_command(*arguments, "--force")
        return tiny_station.get_change_counter() - change_counter

    disable_pixel_scorer(tiny_station)
    commit_edit(tiny_station, Draft.add_images, [make_labeled_image(10, "paint")])
    swap_encoder(tiny_station, create_tiny_bundle(tmp_path / "blind", blind=True), "trainer", force=True)
    recipe_command("rollback-encoder")
    assert confirm_action("rollback-encoder") == 1
    recipe_command("rollback-encoder")
    assert confirm_action("set", "--threshold", "1e6", "--dry-run") == 0
    assert confirm_action("set", "--threshold", "1e6") == 1
    assert confirm_action("new", "copy", "--copy", "default") == 1
    recipe_command("export", tmp_path / "recipe.zip")
    recipe_command("rollback")
    assert confirm_action("rollback") == 1
    assert confirm_action("import", tmp_path / "recipe.zip", "--name", "imported") == 1


def test_mode_is_printed_switched_and_audited(tiny_station, command):
    mode_command = partial(command, "mode", "--station", tiny_station.directory)
    assert [mode_command(), mode_command("shadow"), mode_command()] == ["live\n", "shadow\n", "shadow\n"]
    assert tiny_station.list_audit_entries()[0].detail == "switched to shadow"


def test_restore_builds_recipes_and_validates_check_parts(tiny_station, command, tmp_path):
    cv2.imwrite(str(tmp_path / "painted.png"), make_small_part(30, "paint"))
    command("register", "--station", tiny_station.directory, "--check", "--fault", "paint", tmp_path / "painted.png")
    command("backup", "--station", tiny_station.directory, tmp_path / "press.zip")
    assert "revision 2: built for this device" in command("restore", tmp_path / "press.zip", tmp_path / "spare")
    assert "painted.png (paint): nok, correct" in command("recipe", "show", "--station", tmp_path / "spare")


def test_backup_and_restore_fail_for_damaged_exemplar(tiny_station, failing_command, cli, tmp_path):
    damage_file(tiny_station.images.get_path(tiny_station.load_recipe().exemplars[3].id))
    assert "good-3" in failing_command("backup", "--station", tiny_station.directory, tmp_path / "press.zip")
    process = cli("restore", tmp_path / "press.zip", tmp_path / "spare", check=False)
    assert process.returncode == 1 and "good-3" in process.stderr and "is damaged" in process.stdout
