"""The criteria of a history search, and their translation to SQL."""

from dataclasses import dataclass

from ...core.mode import Mode
from ...core.types import Verdict
from .names import CurrentNames, FaultRename

MAX_SQLITE_INTEGER = 2**63 - 1

SqlCondition = tuple[str, list[object]]
"""An SQL expression on the `results` table, and the values of its parameters."""


@dataclass(frozen=True)
class ResultFilter:
    """A result must match every field that is set."""

    verdict: Verdict | None = None
    fault: str | None = None
    """A current name matches all results of that fault. A former name matches the results stored under it."""
    recipe: str | None = None
    """A name or a number. A former name matches the results stored under it."""
    mode: Mode | None = None
    trigger: int | None = None
    lot: str | None = None
    since: float | None = None
    """Unix time in seconds, inclusive."""
    until: float | None = None
    """Unix time in seconds, exclusive."""
    with_image: bool = False
    recipe_number: int | None = None

    def to_sql(self, names: CurrentNames) -> SqlCondition:
        comparisons = {
            "verdict = ?": self.verdict,
            "recipe_number = ?": self.recipe_number,
            "mode = ?": self.mode,
            "trigger_id = ?": None if self.trigger is None else clamp_integer(self.trigger),
            "lot IN (SELECT id FROM lots WHERE name = ?)": self.lot,
            "captured >= ?": self.since,
            "captured < ?": self.until,
        }
        conditions: list[SqlCondition] = [(sql, [value]) for sql, value in comparisons.items() if value is not None]
        if self.recipe is not None:
            conditions.append(_match_recipe(self.recipe, names))
        if self.fault is not None:
            conditions.append(_match_fault(self.fault, names))
        return _join("AND", conditions) if conditions else ("1", [])


def clamp_integer(value: int) -> int:
    """Limit an id or a count from a user to SQLite's 64-bit range."""
    return min(max(value, -1), MAX_SQLITE_INTEGER)


def _match_recipe(selector: str, names: CurrentNames) -> SqlCondition:
    for number, name in names.recipe_names.items():
        if selector.casefold() == name.casefold() or selector.lstrip("0") == str(number):
            return "recipe_number = ?", [number]
    return "recipe = ?", [selector]


def _match_fault(name: str, names: CurrentNames) -> SqlCondition:
    stored_under_name: list[SqlCondition] = [("fault = ?", [name])]
    renamed_to_name: list[SqlCondition] = []
    for rename in names.fault_renames:
        sql, values = _match_rename(rename)
        if rename.current_name == name:
            renamed_to_name.append((sql, values))
        elif rename.stored_name == name and name in names.fault_names.get(rename.recipe_number, ()):
            stored_under_name.append((f"NOT ({sql})", values))  # the name now belongs to another fault
    return _join("OR", [_join("AND", stored_under_name), *renamed_to_name])


def _match_rename(rename: FaultRename) -> SqlCondition:
    values = [rename.stored_name, rename.recipe_number, rename.revisions.start, rename.revisions.stop]
    return "fault = ? AND recipe_number = ? AND revision >= ? AND revision < ?", values


def _join(operator: str, conditions: list[SqlCondition]) -> SqlCondition:
    sql = f" {operator} ".join(f"({condition})" for condition, _ in conditions)
    return f"({sql})", [value for _, values in conditions for value in values]
