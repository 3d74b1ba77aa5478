import pytest

from siamese_edge.edge.core.errors import UserError
from siamese_edge.edge.station.draft import Draft
from siamese_edge.edge.station.labeled_image import LabeledImage
from tests.support.drafts import commit_edit
from tests.support.tiny import add_tiny_transformer, make_labeled_image, make_small_part


def set_deadline(station, deadline_ms):
    trigger = station.settings.trigger.model_copy(update={"deadline_ms": deadline_ms})
    station.settings = station.settings.model_copy(update={"trigger": trigger})


def get_running_profile(station):
    """Return the profile of a result, and whether the stored choice is provisional."""
    settings = station.load_recipe().settings
    assert station.create_inspector().inspect(make_small_part(20)).profile == settings.effective_profile
    return settings.effective_profile, settings.profile_choice.is_provisional


def test_auto_returns_to_fast_once_and_then_only_moves_up(station):
    add_tiny_transformer(station.bundle)
    set_deadline(station, 60_000)
    commit_edit(station, Draft.update_settings, profile="auto")
    assert get_running_profile(station) == ("accurate", True)
    assert "the profile is accurate" in station.list_audit_entries()[0].detail

    commit_edit(station, Draft.add_images, [make_labeled_image(seed, "paint") for seed in range(10, 16)])
    assert get_running_profile(station) == ("fast", False)

    inseparable = commit_edit(station, Draft.add_images, [LabeledImage(make_small_part(30), "ghost")]).exemplars[-1]
    assert get_running_profile(station) == ("accurate", False)

    commit_edit(station, Draft.remove_images, [inseparable.id])
    assert get_running_profile(station) == ("accurate", False)

    commit_edit(station, Draft.update_settings, profile="auto")
    assert get_running_profile(station) == ("fast", False)


def test_auto_stays_fast_if_accurate_misses_deadline_and_measures_once(station):
    add_tiny_transformer(station.bundle)
    set_deadline(station, 0.001)
    choice = commit_edit(station, Draft.update_settings, profile="auto").settings.profile_choice
    assert choice.profile == "fast" and "trigger.deadline_ms=0.001" in choice.reason
    station.builder.build_function = None  # only the cached fast gallery is needed
    assert commit_edit(station, Draft.update_settings, gain=2).settings.profile_choice == choice


def test_without_transformer_auto_is_fast_and_accurate_is_refused(station):
    choice = commit_edit(station, Draft.update_settings, profile="auto").settings.profile_choice
    assert choice.profile == "fast" and "has no transformer" in choice.reason
    assert list(choice.model_dump()) == ["profile", "reason", "is_provisional", "accurate_latency_ms"]
    with pytest.raises(UserError, match="accurate needs a transformer"):
        commit_edit(station, Draft.update_settings, profile="accurate")


def test_recipe_without_good_exemplars_stays_fast(station):
    add_tiny_transformer(station.bundle)
    draft = Draft(station, "tester")
    draft.clear_exemplars()
    draft.add_images([make_labeled_image(10, "paint")])
    draft.update_settings(profile="auto")
    assert draft.validate().inspector.gallery.profile == "fast"


def test_profile_choice_cannot_be_set(station):
    draft = Draft(station, "tester")
    draft.update_settings(profile_choice={"profile": "accurate", "reason": "", "is_provisional": False})
    assert draft.recipe == draft.base
