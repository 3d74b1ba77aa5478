"""Creating, renaming and deleting recipes."""

from ..core.errors import UserError
from ..core.recipe import ProfileSetting, Recipe
from ..storage import audit, recipes
from ..storage.recipes import RecipeSelector
from .draft import Draft
from .station import Station


def create_recipe(
    station: Station,
    name: str,
    actor: str,
    number: int | None = None,
    copy_of: Recipe | None = None,
    *,
    profile: ProfileSetting | None = None,
    force: bool = False,
) -> Recipe:
    """Create a recipe without activating it. `profile` defaults to that of `copy_of`, or else to `auto`."""
    draft = Draft.for_new_recipe(station, actor, name, number)
    if copy_of:
        draft.copy_from(copy_of)
    if profile:
        draft.update_settings(profile=profile)
    return draft.commit(force=force).inspector.recipe


def rename_recipe(station: Station, recipe_selector: RecipeSelector, name: str, actor: str) -> None:
    with station.write_transaction() as connection:
        number, old_name = recipes.find_recipe(connection, recipe_selector)
        name = recipes.validate_unique_name(connection, name, number)
        recipes.set_name(connection, number, name)
        audit.add_entry(connection, actor, "rename", f"renamed {old_name} to {name}", number)


def delete_recipe(station: Station, recipe_selector: RecipeSelector, actor: str) -> None:
    """Mark a recipe as deleted. Its number is never reused, because a PLC may still request it."""
    with station.write_transaction() as connection:
        number, name = recipes.find_recipe(connection, recipe_selector)
        if number == recipes.get_state(connection).active_recipe:
            raise UserError(f"The recipe {name!r} is active. Switch to another recipe first.")
        recipes.set_deleted(connection, number, True)
        audit.add_entry(connection, actor, "delete", f"deleted {name}", number)
    station.galleries.delete_galleries(number)


def undelete_recipe(station: Station, recipe_selector: RecipeSelector, actor: str) -> None:
    with station.write_transaction() as connection:
        number, name = recipes.find_recipe(connection, recipe_selector, deleted=True)
        recipes.set_deleted(connection, number, False)
        audit.add_entry(connection, actor, "undelete", f"undeleted {name}", number)
