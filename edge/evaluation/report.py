"""An evaluation as one self-contained HTML report."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..core.errors import UserError
from ..core.labels import sanitize_utf8
from ..core.types import GOOD, UNKNOWN, Image, Size
from ..inspection.inspector import Inspector
from ..inspection.overlay import draw_overlay
from ..station.station import Station
from ..utils.images import read_image
from ..utils.intensity import convert_for_display
from ..utils.report import create_chart, render_report
from .advice import SuspectLabel
from .outcomes import Evaluation, Outcome

MAX_EXAMPLES_PER_SECTION = 6
THUMBNAIL_SIDE_PX = 500
HISTOGRAM_BIN_COUNT = 40
GOOD_COLOR, FAULT_COLOR = "#1f77b4", "#d95f02"


@dataclass(frozen=True)
class _Example:
    outcome: Outcome
    thumbnail: Image
    overlay_thumbnail: Image | None
    note: str


def render_evaluation_report(
    station: Station,
    inspector: Inspector,
    evaluation: Evaluation,
    suspects: Sequence[SuspectLabel],
    next_steps: Sequence[str],
) -> bytes:
    """Return the report as UTF-8. It may build a second gallery, for the anomaly maps of exemplars."""
    escapes = evaluation.list_escapes()[:MAX_EXAMPLES_PER_SECTION]
    false_rejects = evaluation.list_false_rejects()[:MAX_EXAMPLES_PER_SECTION]
    shown_suspects = suspects[:MAX_EXAMPLES_PER_SECTION]
    exemplar_ids = {suspect.outcome.id for suspect in shown_suspects}
    if evaluation.cross_validated:
        exemplar_ids |= {outcome.id for outcome in (*escapes, *false_rejects)}
    held_out_inspector = _create_held_out_inspector(station, inspector, exemplar_ids)

    def create_example(outcome: Outcome, note: str = "") -> _Example:
        is_exemplar = outcome.id in exemplar_ids
        image = station.images.read_image(outcome.id) if is_exemplar else read_image(outcome.source)
        display_image, overlay_thumbnail = convert_for_display(image, inspector.intensity_mapping), None
        if (example_inspector := held_out_inspector if is_exemplar else inspector) and outcome.score is not None:
            overlay_thumbnail = _create_thumbnail(draw_overlay(display_image, example_inspector.inspect(image)))
        return _Example(outcome, _create_thumbnail(display_image), overlay_thumbnail, note)

    has_threshold = evaluation.threshold is not None
    html = render_report(
        Path(__file__).with_name("evaluation.html"),
        title=f"{station.settings.name}: recipe {evaluation.recipe.name}, revision {evaluation.recipe.revision}",
        evaluation=evaluation,
        charts=[_plot_score_histogram(evaluation), _plot_error_rates(evaluation)] if has_threshold else [],
        confusion_matrix=evaluation.confusion_matrix,
        confusion_columns=_list_confusion_columns(evaluation),
        next_steps=next_steps,
        escape_examples=[create_example(outcome) for outcome in escapes],
        false_reject_examples=[create_example(outcome) for outcome in false_rejects],
        suspect_examples=[create_example(suspect.outcome, suspect.reason) for suspect in shown_suspects],
        remaining_suspects=suspects[MAX_EXAMPLES_PER_SECTION:],
    )
    return sanitize_utf8(html).encode()


def _create_held_out_inspector(station: Station, inspector: Inspector, exemplar_ids: Set[str]) -> Inspector | None:
    """Build a gallery without `exemplar_ids`, because an exemplar matches itself and would show no anomaly.

    Returns None if too few exemplars remain. The report then shows these images without an anomaly map.
    """
    recipe = inspector.recipe
    removed_ids = exemplar_ids - {recipe.settings.reference}
    exemplars = tuple(exemplar for exemplar in recipe.exemplars if exemplar.id not in removed_ids)
    if not exemplar_ids or not any(exemplar.is_good for exemplar in exemplars):
        return None
    try:
        return station.validate_recipe(replace(recipe, exemplars=exemplars, check_parts=()), station.backend).inspector
    except UserError:
        return None


def _list_confusion_columns(evaluation: Evaluation) -> list[str]:
    """Return `good`, the fault names in alphabetical order, `unknown` and `error`, as far as they occur."""
    ranks = {GOOD: -1, UNKNOWN: 1, "error": 2}
    labels = {label for pair in evaluation.confusion_matrix for label in pair}
    return sorted(labels, key=lambda label: (ranks.get(label, 0), label))


def _create_thumbnail(image: Image) -> Image:
    scale = min(1.0, THUMBNAIL_SIDE_PX / max(Size.of(image)))
    size = [max(1, round(side * scale)) for side in Size.of(image)]
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.uint8)


def _plot_score_histogram(evaluation: Evaluation) -> Figure:
    figure, axes = create_chart("Scores", "score (higher is worse)", "parts")
    bin_edges = np.histogram_bin_edges(_list_axis_values(evaluation), HISTOGRAM_BIN_COUNT).tolist()
    for is_good, label, color in ((True, "good", GOOD_COLOR), (False, "faulty", FAULT_COLOR)):
        axes.hist(evaluation.get_scores(is_good=is_good), bin_edges, color=color, alpha=0.65, label=label)
    axes.axvline(evaluation.threshold or 0, color="black", linestyle="--", label="threshold")
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(frameon=False)
    return figure


def _plot_error_rates(evaluation: Evaluation) -> Figure:
    figure, axes = create_chart("Error rates by threshold", "threshold", "% of parts")
    thresholds = np.unique(_list_axis_values(evaluation))
    for is_good, label, color in ((True, "false rejects", GOOD_COLOR), (False, "escapes", FAULT_COLOR)):
        if scores := sorted(evaluation.get_scores(is_good=is_good)):
            pass_percent = 100 * np.searchsorted(scores, thresholds, side="right") / len(scores)
            axes.step(
                thresholds, 100 - pass_percent if is_good else pass_percent, where="post", color=color, label=label
            )
    axes.axvline(evaluation.threshold or 0, color="black", linestyle="--", label="threshold")
    axes.legend(frameon=False)
    return figure


def _list_axis_values(evaluation: Evaluation) -> list[float]:
    """Return all scores and the threshold."""
    return [*evaluation.get_scores(is_good=True), *evaluation.get_scores(is_good=False), evaluation.threshold or 0]
