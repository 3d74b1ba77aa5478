from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from siamese_edge.edge.core.recipe import Exemplar, Recipe, RecipeSettings
from siamese_edge.edge.core.types import Size
from siamese_edge.edge.station.changes import is_tightening

label_maps = st.dictionaries(st.sampled_from("abcd"), st.sampled_from(["good", "dent", "scratch"]))


def make_recipe(labels, threshold=None):
    exemplars = tuple(Exemplar(id, label, Size(8, 8)) for id, label in labels.items())
    return Recipe(1, "one", 1, RecipeSettings(threshold=threshold), exemplars)


@settings(derandomize=True, max_examples=200)
@given(label_maps, label_maps, st.sampled_from([None, 1.0, 3.0]))
def test_tightening_adds_no_good_exemplar_and_keeps_every_fault(before, edits, threshold):
    after = before | edits
    if is_tightening(make_recipe(before), make_recipe(after, threshold), 2.0):
        assert threshold != 3.0
        assert all(before.get(id) == "good" for id, label in after.items() if label == "good")
        assert all(after[id] == label for id, label in before.items() if label != "good")


def test_new_faults_and_lower_threshold_are_tightening():
    before = make_recipe({"a": "good", "b": "good"})
    assert is_tightening(before, make_recipe({"a": "good", "b": "dent", "c": "scratch"}, 1.0), 2.0)


def test_removing_fixed_threshold_or_check_part_is_not_tightening():
    before = replace(make_recipe({}, 2.0), check_parts=make_recipe({"a": "dent"}).exemplars)
    assert not is_tightening(before, replace(before, settings=RecipeSettings()), 2.0)
    assert not is_tightening(before, replace(before, check_parts=()), 2.0)
