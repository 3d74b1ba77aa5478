"""Maps the recipe and fault names in stored results to their current names.

Stored results are never rewritten. A recipe is identified by its number. A fault has no id, so its renames are derived
from the revisions of its recipe: a fault was renamed if its exemplar images continue under one other label.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from ...core.record import Record
from ...core.types import GOOD

FaultLabels = Mapping[str, str]
"""The fault exemplars of one revision: the label by image id."""

UNKNOWN_RECIPE_NUMBER = 0
_NO_END_REVISION = 2**62


@dataclass(frozen=True)
class FaultRename:
    """Results of one recipe that were stored with `stored_name` in `revisions` belong to `current_name`."""

    recipe_number: int
    revisions: range
    stored_name: str
    current_name: str


@dataclass(frozen=True)
class CurrentNames:
    """A snapshot of the names of all recipes, including deleted ones, and of their faults."""

    change_counter: int
    """The id of the last audit entry. The snapshot is valid until it changes."""
    recipe_names: Mapping[int, str]
    fault_names: Mapping[int, frozenset[str]]
    """The faults in the latest revision, by recipe number."""
    fault_renames: Sequence[FaultRename]

    def get_fault_name(self, stored_name: str, recipe_number: int, revision: int) -> str:
        renames = [rename for rename in self.fault_renames if rename.stored_name == stored_name]
        if recipe_number == UNKNOWN_RECIPE_NUMBER:
            # Without a recipe and a revision, only a name that is no longer in use can be mapped.
            is_in_use = any(stored_name in names for names in self.fault_names.values())
            return renames[-1].current_name if renames and not is_in_use else stored_name
        for rename in renames:
            if rename.recipe_number == recipe_number and revision in rename.revisions:
                return rename.current_name
        return stored_name

    def update_record(self, record: Record) -> Record:
        """Return `record` with the current names of its recipe, its fault and its matches."""
        result, number = record.result, record.recipe_number
        recipe_name, revision = self.recipe_names.get(number, result.recipe), result.revision or 0
        if recipe_name == result.recipe and not self.fault_renames:
            return record
        fault = result.fault and self.get_fault_name(result.fault, number, revision)
        matches = tuple(
            replace(match, fault=self.get_fault_name(match.fault, number, revision)) for match in result.matches
        )
        return replace(record, result=replace(result, recipe=recipe_name, fault=fault, matches=matches))


class NameCache:
    """Thread-safe. Reads the names again only after the station has changed."""

    def __init__(self) -> None:
        self._names: CurrentNames | None = None

    def get_names(self, connection: sqlite3.Connection) -> CurrentNames:
        (change_counter,) = connection.execute("SELECT max(id) FROM audit").fetchone()
        names = self._names
        if names is None or names.change_counter != change_counter:
            names = self._names = _read_names(connection, change_counter)
        return names


def _read_names(connection: sqlite3.Connection, change_counter: int) -> CurrentNames:
    recipe_names = dict(connection.execute("SELECT number, name FROM recipes"))
    fault_names = defaultdict(set)
    for number, label in connection.execute(
        "SELECT DISTINCT recipe, label FROM exemplars WHERE removed_in IS NULL AND NOT is_check_part AND label != ?",
        (GOOD,),
    ):
        fault_names[number].add(label)
    relabeled_recipes = connection.execute(
        "SELECT DISTINCT recipe FROM exemplars WHERE NOT is_check_part AND label != ? "
        "GROUP BY recipe, id HAVING count(DISTINCT label) > 1",
        (GOOD,),
    ).fetchall()
    renames = [
        rename
        for (number,) in relabeled_recipes
        for rename in find_fault_renames(number, _read_fault_labels(connection, number))
    ]
    frozen_names = {number: frozenset(names) for number, names in fault_names.items()}
    return CurrentNames(change_counter, recipe_names, frozen_names, renames)


def _read_fault_labels(connection: sqlite3.Connection, recipe_number: int) -> dict[int, FaultLabels]:
    """Return the fault exemplars at each revision that changed them, in ascending order."""
    changes = connection.execute(
        "WITH faults AS (SELECT * FROM exemplars WHERE recipe = ? AND NOT is_check_part AND label != ?) "
        "SELECT removed_in, 0, id, label FROM faults WHERE removed_in IS NOT NULL "
        "UNION ALL SELECT added_in, 1, id, label FROM faults ORDER BY 1, 2",
        (recipe_number, GOOD),
    )
    labels, labels_by_revision = {}, {}
    for revision, rows in groupby(changes, key=lambda row: row[0]):
        labels = labels_by_revision[revision] = dict(labels)
        for _, is_added, image_id, label in rows:
            if is_added:
                labels[image_id] = label
            else:
                del labels[image_id]
    return labels_by_revision


def find_fault_renames(recipe_number: int, labels_by_revision: Mapping[int, FaultLabels]) -> Iterator[FaultRename]:
    """Follow each fault of each revision to the latest revision, and yield those whose name differs there.

    `labels_by_revision` is in ascending order, and each entry holds until the next one.
    """
    revisions, states = [*labels_by_revision, _NO_END_REVISION], list(labels_by_revision.values())
    current_names: list[dict[str, str]] = [{} for _ in states]
    last_index_by_state: dict[frozenset[tuple[str, str]], int] = {}
    for index in reversed(range(len(states))):
        last_index = last_index_by_state.setdefault(frozenset(states[index].items()), index)
        if last_index != index:  # a rollback restored this state, which undoes the renames and merges in between
            current_names[index] = current_names[last_index]
        elif index + 1 < len(states):
            later_names, step = current_names[index + 1], _find_direct_renames(states[index], states[index + 1])
            current_names[index] = later_names | {old: later_names.get(new, new) for old, new in step.items()}
    for stored_name in sorted({name for names in current_names for name in names}):
        start = 0
        for current_name, run in groupby(names.get(stored_name, stored_name) for names in current_names):
            end = start + len(list(run))
            if current_name != stored_name:
                yield FaultRename(recipe_number, range(revisions[start], revisions[end]), stored_name, current_name)
            start = end


def _find_direct_renames(before: FaultLabels, after: FaultLabels) -> dict[str, str]:
    """Return the new name of each fault whose remaining exemplars all have the same other label."""
    new_labels = defaultdict(set)
    for image_id in before.keys() & after.keys():
        new_labels[before[image_id]].add(after[image_id])
    return {old: labels.pop() for old, labels in new_labels.items() if len(labels) == 1 and old not in labels}
