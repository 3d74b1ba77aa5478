"""The JSON lines of `recipe list --json`, `recipe show --json` and `register --show --json`."""

from collections import Counter
from typing import Any, Literal

from ..recipe import Exemplar, Recipe

ImageRole = Literal["exemplar", "check part"]


def serialize_recipe_summary(recipe: Recipe, is_active: bool) -> dict[str, Any]:
    """`exemplars` and `check_parts` map each label to its image count."""
    return {
        "number": recipe.number,
        "name": recipe.name,
        "revision": recipe.revision,
        "active": is_active,
        "exemplars": dict(Counter(exemplar.label for exemplar in recipe.exemplars)),
        "check_parts": dict(Counter(part.label for part in recipe.check_parts)),
        "settings": recipe.settings.model_dump(mode="json"),
    }


def serialize_exemplar(exemplar: Exemplar, role: ImageRole, source: str) -> dict[str, Any]:
    """`size` is [width, height] and `box` is [x, y, w, h] or null, in pixels."""
    return {
        "id": exemplar.id,
        "label": exemplar.label,
        "size": list(exemplar.size),
        "box": list(exemplar.box) if exemplar.box else None,
        "group": exemplar.group,
        "role": role,
        "source": source,
    }
