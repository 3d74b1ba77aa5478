"""Describes what the threshold settings cost in false rejects and escapes, on the held-out exemplars."""

import math

from ..core.recipe import RecipeSettings
from ..inspection.inspector import Inspector
from ..utils.error_rate import CONFIDENCE

MAX_FALSE_REJECT_RATE = 0.75
"""A setting is refused if it rejects this fraction of the held-out good exemplars, or more."""


def get_threshold_settings(settings: RecipeSettings) -> tuple[float | None, ...]:
    """Return the settings that move the threshold without changing the gallery."""
    return settings.threshold, settings.escape_cost, settings.false_reject_budget


def describe_false_reject_budget(inspector: Inspector) -> str | None:
    """Return the held-out errors with and without the recipe's budget, and the sample size that would prove it."""
    gallery, settings = inspector.gallery, inspector.recipe.settings
    if (budget := settings.false_reject_budget) is None:
        return None
    sample_size = math.ceil(math.log(1 - CONFIDENCE) / math.log(1 - budget / 100))
    proof = f"{sample_size} good parts without a reject would prove that rate with {CONFIDENCE:.0%} confidence."
    if settings.threshold is not None:
        return f"False-reject budget {budget:g}%: it has no effect while the threshold is fixed."
    if gallery is None or not (errors := gallery.count_held_out_errors(settings)).good_count:
        return f"False-reject budget {budget:g}%: {proof}"
    errors_without_budget = gallery.count_held_out_errors(settings.model_copy(update={"false_reject_budget": None}))
    cost = "its cost in escapes is unknown without fault exemplars"
    if errors.fault_count:
        cost = (
            f"{len(errors.escape_ids)} of {errors.fault_count} held-out fault exemplars escape "
            f"({len(errors_without_budget.escape_ids)} without the budget)"
        )
    return (
        f"False-reject budget {budget:g}%: {cost}, and {len(errors.false_reject_ids)} of {errors.good_count} good "
        f"exemplars are rejected ({len(errors_without_budget.false_reject_ids)} without the budget). {proof}"
    )


def describe_excessive_false_rejects(inspector: Inspector) -> str | None:
    """Return the figures if the recipe's settings reach MAX_FALSE_REJECT_RATE and the defaults would reject fewer."""
    gallery, settings, default_settings = inspector.gallery, inspector.recipe.settings, RecipeSettings()
    if gallery is None:
        return None
    errors = gallery.count_held_out_errors(settings)
    rejected_count, good_count = len(errors.false_reject_ids), errors.good_count
    default_rejected_count = len(gallery.count_held_out_errors(default_settings).false_reject_ids)
    if rejected_count < MAX_FALSE_REJECT_RATE * good_count or rejected_count <= default_rejected_count:
        return None
    threshold = gallery.compute_threshold(settings)
    if settings.threshold is not None:
        setting, advice = f"threshold {threshold:g}", "Raise threshold"
    elif settings.false_reject_budget is not None:
        setting = f"false_reject_budget {settings.false_reject_budget:g} (threshold {threshold:g})"
        advice = "Lower false_reject_budget"
    else:
        setting, advice = f"escape_cost {settings.escape_cost:g} (threshold {threshold:g})", "Lower escape_cost"
    return (
        f"would reject {rejected_count} of {good_count} held-out good exemplars ({rejected_count / good_count:.0%}, "
        f"refused from {MAX_FALSE_REJECT_RATE:.0%}) with {setting}. The default threshold "
        f"{gallery.compute_threshold(default_settings):g} rejects {default_rejected_count}. {advice}, or reset it."
    )
