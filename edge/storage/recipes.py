"""SQL for the station state, recipes, revisions and image names. The caller holds the transaction."""

import json
import sqlite3
from collections.abc import Mapping
from dataclasses import dataclass

from ..core.errors import UserError
from ..core.labels import normalize_name
from ..core.mode import Mode
from ..core.recipe import Exemplar, ProfileSetting, Recipe, RecipeSettings
from ..core.types import Box, Size

MAX_RECIPE_NUMBER = 65535
"""A PLC selects a recipe with one 16-bit register, in which 0 means any recipe."""
MAX_LISTED_RECIPES = 20

RecipeSelector = str | int | None
"""A recipe's name or number. None selects the active recipe."""

_EXEMPLAR_COLUMNS = "is_check_part, position, id, label, width, height, box, part_group"


@dataclass(frozen=True)
class StationState:
    active_recipe: int
    encoder: str
    """The id of the live encoder bundle."""
    previous_encoder: str | None
    mode: Mode


def insert_state(connection: sqlite3.Connection, recipe_number: int, encoder_id: str) -> None:
    connection.execute("INSERT INTO station VALUES (1, ?, ?, NULL, 'live')", (recipe_number, encoder_id))


def get_state(connection: sqlite3.Connection) -> StationState:
    query = "SELECT active_recipe, encoder, previous_encoder, mode FROM station"
    return StationState(*connection.execute(query).fetchone())


def set_mode(connection: sqlite3.Connection, mode: Mode) -> None:
    connection.execute("UPDATE station SET mode = ?", (mode,))


def set_active_recipe(connection: sqlite3.Connection, number: int) -> None:
    connection.execute("UPDATE station SET active_recipe = ?", (number,))


def set_encoder(connection: sqlite3.Connection, encoder_id: str) -> None:
    connection.execute("UPDATE station SET previous_encoder = encoder, encoder = ?", (encoder_id,))


def set_name(connection: sqlite3.Connection, number: int, name: str) -> None:
    connection.execute("UPDATE recipes SET name = ? WHERE number = ?", (name, number))


def set_deleted(connection: sqlite3.Connection, number: int, is_deleted: bool) -> None:
    connection.execute("UPDATE recipes SET deleted = ? WHERE number = ?", (is_deleted, number))


def get_image_names(connection: sqlite3.Connection) -> dict[str, str]:
    """Map the id of every image in any revision to the file or frame that it was taught from."""
    return dict(connection.execute("SELECT id, name FROM image_names"))


def add_image_names(connection: sqlite3.Connection, image_names: Mapping[str, str]) -> None:
    connection.executemany("INSERT OR IGNORE INTO image_names VALUES (?, ?)", image_names.items())


def get_latest_labels(connection: sqlite3.Connection, number: int) -> dict[str, str]:
    """Map the id of every image that the recipe has ever had, including removed ones, to its most recent label."""
    return dict(connection.execute("SELECT id, label FROM exemplars WHERE recipe = ? ORDER BY added_in", (number,)))


def list_recipes(connection: sqlite3.Connection) -> list[Recipe]:
    """Return the latest revision of each recipe that is not deleted, in order of number."""
    rows = connection.execute("SELECT number FROM recipes WHERE NOT deleted ORDER BY number").fetchall()
    return [load_recipe(connection, number) for (number,) in rows]


def get_used_numbers(connection: sqlite3.Connection) -> set[int]:
    """Return all recipe numbers, including those of deleted recipes."""
    return {number for (number,) in connection.execute("SELECT number FROM recipes")}


def find_recipe(
    connection: sqlite3.Connection, recipe_selector: RecipeSelector, *, deleted: bool = False
) -> tuple[int, str]:
    """Return the recipe's number and name. Names are case-insensitive."""
    selector = get_state(connection).active_recipe if recipe_selector is None else recipe_selector
    key = normalize_name(str(selector), "recipe name").casefold()
    query = "SELECT number, name FROM recipes WHERE deleted = ? ORDER BY number"
    rows = connection.execute(query, (deleted,)).fetchall()
    for number, name in rows:
        if key == name.casefold() or key.lstrip("0") == str(number):
            return number, name
    choices = ", ".join(f"{number} ({name})" for number, name in rows[:MAX_LISTED_RECIPES]) or "none"
    raise UserError(f"There is no {'deleted ' * deleted}recipe {recipe_selector!r}. Choose from: {choices}.")


def load_recipe(connection: sqlite3.Connection, recipe_selector: RecipeSelector, revision: int | None = None) -> Recipe:
    """Return the given revision of a recipe, by default the latest."""
    number, name = find_recipe(connection, recipe_selector)
    query = "SELECT max(revision) FROM revisions WHERE recipe = ?"
    latest_revision: int = connection.execute(query, (number,)).fetchone()[0]
    revision = latest_revision if revision is None else revision
    if not 0 <= revision <= latest_revision:
        raise UserError(f"The recipe {name!r} has no revision {revision}. Choose from 0 to {latest_revision}.")
    (settings_json,) = connection.execute(
        "SELECT settings FROM revisions WHERE recipe = ? AND revision = ?", (number, revision)
    ).fetchone()
    rows = connection.execute(
        f"SELECT {_EXEMPLAR_COLUMNS} FROM exemplars WHERE recipe = :recipe AND added_in <= :revision "
        "AND (removed_in IS NULL OR removed_in > :revision) ORDER BY position",
        {"recipe": number, "revision": revision},
    )
    exemplars, check_parts = [], []
    for is_check_part, _, image_id, label, width, height, box_json, group in rows:
        box = None if box_json == "null" else Box(*json.loads(box_json))
        (check_parts if is_check_part else exemplars).append(Exemplar(image_id, label, Size(width, height), box, group))
    settings = RecipeSettings.model_validate_json(settings_json)
    return Recipe(number, name, revision, settings, tuple(exemplars), tuple(check_parts))


def save_revision(connection: sqlite3.Connection, recipe: Recipe) -> None:
    """Store `recipe` as the difference from its previous revision."""
    key = (recipe.number, recipe.revision)
    connection.execute("INSERT INTO revisions VALUES (?, ?, ?)", (*key, recipe.settings.model_dump_json()))
    query = f"SELECT rowid, {_EXEMPLAR_COLUMNS} FROM exemplars WHERE recipe = ? AND removed_in IS NULL"
    old_row_ids = {tuple(columns): row_id for row_id, *columns in connection.execute(query, (recipe.number,))}
    new_rows = {
        (is_check_part, position, image.id, image.label, *image.size, json.dumps(image.box), image.group)
        for is_check_part, images in enumerate((recipe.exemplars, recipe.check_parts))
        for position, image in enumerate(images)
    }
    connection.executemany(
        "UPDATE exemplars SET removed_in = ? WHERE rowid = ?",
        [(recipe.revision, old_row_ids[row]) for row in old_row_ids.keys() - new_rows],
    )
    connection.executemany(
        f"INSERT INTO exemplars (recipe, added_in, {_EXEMPLAR_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        [(*key, *row) for row in new_rows - old_row_ids.keys()],
    )


def create_empty_recipe(
    connection: sqlite3.Connection, name: str, number: int | None = None, profile: ProfileSetting = "auto"
) -> Recipe:
    """Return revision 0 of a new recipe, without storing it. `number` defaults to the lowest unused one."""
    numeric_names = {int(name) for (name,) in connection.execute("SELECT name FROM recipes") if name.isdecimal()}
    used_numbers = get_used_numbers(connection) | numeric_names
    if number is None:
        number = min(set(range(1, len(used_numbers) + 2)) - used_numbers)
    if not 1 <= number <= MAX_RECIPE_NUMBER:
        raise UserError(f"A recipe cannot have the number {number}. Choose from 1 to {MAX_RECIPE_NUMBER}.")
    if number in used_numbers:
        raise UserError(f"The number {number} belongs to another recipe, possibly a deleted one. Choose another.")
    return Recipe(number, validate_unique_name(connection, name, number), 0, RecipeSettings(profile=profile))


def insert_recipe(connection: sqlite3.Connection, recipe: Recipe) -> None:
    connection.execute("INSERT INTO recipes (number, name) VALUES (?, ?)", (recipe.number, recipe.name))
    save_revision(connection, recipe)


def validate_unique_name(connection: sqlite3.Connection, text: str, number: int) -> str:
    """Return `text` as the normalized name of recipe `number`. Raise UserError if it would select another recipe."""
    name = normalize_name(text, "recipe name")
    if name.isdecimal() and int(name) in get_used_numbers(connection) - {number}:
        raise UserError(f"The name {name!r} is the number of another recipe. Add a letter, as in 'part {name}'.")
    for other_name, deleted in connection.execute("SELECT name, deleted FROM recipes WHERE number != ?", (number,)):
        if other_name.casefold() == name.casefold():
            raise UserError(
                f"There is already a {'deleted ' * deleted}recipe named {other_name!r}. Choose another name."
            )
    return name
