from types import SimpleNamespace

import pytest

from siamese_edge.edge.core.confirmation import ConfirmationRequiredError
from siamese_edge.edge.core.errors import UserError
from siamese_edge.edge.core.record import Inspection
from siamese_edge.edge.station.catalog import create_recipe
from siamese_edge.edge.station.past_result import teach_result
from tests.support.tiny import make_small_part


def make_inspection(image):
    return Inspection(SimpleNamespace(id=17, recipe_number=1), image)


def test_result_is_taught_to_its_own_recipe_and_never_forced(station):
    station.activate_recipe(create_recipe(station, "other", "setter").number, "plc")
    inspection = make_inspection(make_small_part(10, "paint"))
    recipe = teach_result(station, inspection, "paint", "mqtt").inspector.recipe
    assert (recipe.number, station.get_image_names()[recipe.exemplars[-1].id]) == (1, "result 17")
    with pytest.raises(ConfirmationRequiredError, match="result 17"):
        teach_result(station, inspection, "good", "mqtt")


def test_result_without_frame_is_refused(station):
    with pytest.raises(UserError, match="result 17 was not kept"):
        teach_result(station, make_inspection(None), "good", "mqtt")
