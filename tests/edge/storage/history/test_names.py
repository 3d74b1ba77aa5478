import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from siamese_edge.edge.core.recipe import Exemplar
from siamese_edge.edge.core.result import Match
from siamese_edge.edge.core.types import Size
from siamese_edge.edge.station.catalog import rename_recipe
from siamese_edge.edge.station.draft import Draft
from siamese_edge.edge.station.station import Station
from siamese_edge.edge.storage import audit, recipes
from siamese_edge.edge.storage.history.names import CurrentNames, find_fault_renames
from siamese_edge.edge.storage.history.result_filter import ResultFilter
from siamese_edge.edge.storage.history.search import History
from tests.support.records import VERSION_1_STATION, get_result_ids, make_record, store_records


class RecipeEditor:
    """Stores revisions of a recipe without building galleries, and rejects under its latest revision."""

    def __init__(self, database, number):
        self._database = database
        with database.write_transaction() as connection:
            self._recipe = recipes.create_empty_recipe(connection, f"recipe {number}", number)
            recipes.insert_recipe(connection, self._recipe)

    def save_revision(self, **labels_by_image_id):
        exemplars = tuple(Exemplar(image_id, label, Size(8, 8)) for image_id, label in labels_by_image_id.items())
        recipe = self._recipe = replace(self._recipe, revision=self._recipe.revision + 1, exemplars=exemplars)
        with self._database.write_transaction() as connection:
            recipes.save_revision(connection, recipe)
            audit.add_entry(connection, "test", "change", "")

    def store_reject(self, result_id, fault):
        recipe, matches = self._recipe, (Match(fault, 0.1, "a"),)
        fields = {"recipe": recipe.name, "recipe_number": recipe.number, "revision": recipe.revision}
        store_records(self._database, [make_record(result_id, "nok", fault=fault, matches=matches, **fields)])


@pytest.fixture
def editor(database):
    return RecipeEditor(database, 1)


def find_ids(history, **criteria):
    return get_result_ids(history.list_entries(ResultFilter(**criteria)))


def get_fault_counts(history):
    return history.list_lots()[0].faults


def test_fault_rename_applies_to_filters_entries_and_counters_of_its_recipe_only(database, editor, history):
    other_editor = RecipeEditor(database, 2)
    for result_id, recipe_editor in enumerate((editor, other_editor), 1):
        recipe_editor.save_revision(a="scratch")
        recipe_editor.store_reject(result_id, "scratch")
    assert get_fault_counts(history) == {"scratch": 2}
    editor.save_revision(a="groove")
    editor.store_reject(3, "groove")
    assert find_ids(history, fault="groove") == [3, 1]
    assert get_fault_counts(history) == {"groove": 2, "scratch": 1}
    result = history.get_entry(1).record.result
    assert (result.fault, result.matches[0].fault) == ("groove", "groove")


def test_rollback_of_a_rename_moves_newer_results_to_the_restored_name(editor, history):
    for result_id, name in enumerate(("scratch", "groove", "scratch"), 1):
        editor.save_revision(a=name)
        editor.store_reject(result_id, name)
    assert find_ids(history, fault="scratch") == [3, 2, 1]
    assert find_ids(history, fault="groove") == [2]
    assert get_fault_counts(history) == {"scratch": 3}


def test_rollback_of_a_merge_separates_the_older_results_again(editor, history):
    editor.save_revision(a="scratch", b="dent")
    editor.store_reject(1, "scratch")
    editor.store_reject(2, "dent")
    editor.save_revision(a="dent", b="dent")
    assert get_fault_counts(history) == {"dent": 2}
    editor.save_revision(a="scratch", b="dent")
    assert get_fault_counts(history) == {"scratch": 1, "dent": 1}
    assert find_ids(history, fault="dent") == [2]


def test_reused_name_does_not_match_results_of_the_renamed_fault(editor, history):
    editor.save_revision(a="scratch")
    editor.store_reject(1, "scratch")
    editor.save_revision(a="groove")
    editor.save_revision(a="groove", b="scratch")
    editor.store_reject(2, "scratch")
    assert (find_ids(history, fault="scratch"), find_ids(history, fault="groove")) == ([2], [1])


def test_rename_follows_a_fault_whose_exemplars_were_replaced(editor, history):
    editor.save_revision(a="scratch")
    editor.store_reject(1, "scratch")
    editor.save_revision(b="scratch")
    editor.save_revision(b="groove")
    assert find_ids(history, fault="groove") == [1]


def test_relabeling_one_exemplar_is_not_a_rename(editor, history):
    editor.save_revision(a="scratch", b="scratch", c="dent")
    editor.store_reject(1, "scratch")
    editor.store_reject(2, "dent")
    editor.save_revision(a="scratch", b="burr", c="good")
    assert get_fault_counts(history) == {"scratch": 1, "dent": 1}


@given(st.lists(st.tuples(st.integers(0, 2), st.sampled_from("ABCDEF")) | st.integers(0, 20), max_size=20))
def test_any_sequence_of_renames_and_rollbacks_maps_a_fault_to_its_latest_label(steps):
    """A step is a rename of one of three faults to an unused name, or a rollback to an earlier revision."""
    revisions = [{"0": "A", "1": "B", "2": "C"}]
    for step in steps:
        if isinstance(step, int):
            revisions.append(revisions[step % len(revisions)])
        elif step[1] not in revisions[-1].values():
            revisions.append(revisions[-1] | {str(step[0]): step[1]})
    names = CurrentNames(0, {}, {}, list(find_fault_renames(1, dict(enumerate(revisions)))))
    for revision, labels in enumerate(revisions):
        assert {image_id: names.get_fault_name(label, 1, revision) for image_id, label in labels.items()} == revisions[
            -1
        ]


def test_version_1_results_and_counts_follow_renames_and_rollbacks(tmp_path):
    directory, old_name = shutil.copytree(VERSION_1_STATION, tmp_path / "station"), "Farbe/漆"
    with closing(sqlite3.connect(directory / "station.db")) as connection, connection:
        connection.execute("UPDATE counts SET parts = parts + 4 WHERE verdict = 'nok'")  # four were pruned
    station = Station.open(directory)
    history = History(station.database)
    (reject_id,) = find_ids(history, fault=old_name)

    rename_recipe(station, "default", "flange", "test")
    rename_recipe(station, 7, "default", "test")
    assert len(find_ids(history, recipe="Flange")) == len(find_ids(history, recipe="1")) == 2
    assert find_ids(history, recipe="default") == []

    draft = Draft(station, "test")
    draft.rename_fault(old_name, "paint")
    draft.commit()
    (entry,) = history.list_entries(ResultFilter(fault="paint", recipe="flange"))
    assert (entry.record.id, entry.record.result.fault, entry.record.result.recipe) == (reject_id, "paint", "flange")
    assert get_fault_counts(history) == {"paint": 5}

    draft = Draft(station, "test")
    draft.roll_back()
    draft.commit()
    assert (find_ids(history, fault=old_name), find_ids(history, fault="paint")) == ([reject_id], [])
    assert (history.list_lots()[0].total, get_fault_counts(history)) == (6, {old_name: 5})
