import gc
import shutil
import weakref

import pytest

from siamese_edge.edge.core.reason_codes import ReasonCode
from siamese_edge.edge.runtime import recipe_manager
from siamese_edge.edge.runtime.recipe_manager import RecipeManager
from siamese_edge.edge.station.catalog import create_recipe
from siamese_edge.edge.station.station import Station
from tests.support.tiny import create_tiny_station


@pytest.fixture
def station(tmp_path):
    """A station whose active recipe 1 has a copy, recipe 2."""
    station = create_tiny_station(tmp_path)
    create_recipe(station, "copy", "test", copy_of=station.load_recipe())
    return station


def test_switch_by_another_process_gives_a_failure_until_the_recipe_is_loaded(station):
    manager = RecipeManager(station)
    assert manager.get_current_context().failure is None
    Station.open(station.directory).activate_recipe(2, "test")
    assert manager.get_current_context().failure.reason_code is ReasonCode.RECIPE_SWITCH_PENDING
    manager.refresh()
    context = manager.get_current_context()
    assert (context.recipe.number, context.failure) == (2, None)


def test_change_other_than_a_switch_does_not_interrupt_inspection(station):
    manager = RecipeManager(station)
    station.set_mode("shadow", "test")
    assert manager.get_current_context().failure is None


def test_recipe_that_cannot_be_loaded_never_falls_back_to_the_previous_one(station, monkeypatch):
    monkeypatch.setattr(recipe_manager, "RETRY_INTERVAL_S", 0)
    manager = RecipeManager(station)
    station.activate_recipe(2, "test")
    image_path = station.images.get_path(station.load_recipe().exemplars[0].id)
    hidden_path = image_path.rename(station.directory / "hidden")
    shutil.rmtree(station.cache_directory / "galleries")
    manager.refresh()
    context = manager.get_current_context()
    assert (context.recipe.number, context.inspector.gallery) == (2, None)
    assert context.failure.reason_code is ReasonCode.RECIPE_LOAD_FAILED
    assert "is missing" in context.failure.message
    hidden_path.rename(image_path)
    manager.refresh()
    assert manager.get_current_context().failure is manager.load_failure is None


def test_only_the_most_recently_used_recipes_stay_in_memory(station, monkeypatch):
    monkeypatch.setattr(recipe_manager, "MAX_LOADED_RECIPES", 2)
    for name in ("third", "fourth"):
        create_recipe(station, name, "test", copy_of=station.load_recipe())
    manager, references = RecipeManager(station), []
    manager.preload_recipes()
    for number in (1, 2, 3, 4):
        manager.switch_recipe(number, "test")
        references.append(weakref.ref(manager.context.inspector))
    gc.collect()
    assert [reference() is not None for reference in references] == [False, False, True, True]
