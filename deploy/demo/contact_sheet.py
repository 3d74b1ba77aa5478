"""A contact sheet of inspected parts: the frames in the upper row, and their heat maps in the lower row."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from ...edge.core.record import Inspection
from ...edge.inspection.overlay import draw_overlay

BACKGROUND_COLOR, TEXT_COLOR = "#0e1319", "#edf2f8"
VERDICT_COLORS = {"ok": "#4cd686", "nok": "#ff7b80", "error": "#f5b528"}


def save_contact_sheet(path: Path, parts: Sequence[tuple[str, Inspection]]) -> None:
    """Write one column for each (title, inspection) in `parts`."""
    figure = Figure((3 * len(parts), 5.4), facecolor=BACKGROUND_COLOR, layout="constrained")
    for (title, inspection), (frame_axes, overlay_axes) in zip(parts, figure.subplots(2, len(parts), squeeze=False).T):
        image, result = inspection.image, inspection.record.result
        frame_axes.set_title(title, color=TEXT_COLOR)
        verdict = " ".join(filter(None, (result.verdict.upper(), result.fault)))
        score = "" if result.score is None else f"\nscore {result.score:.1f}, threshold {result.threshold:.1f}"
        overlay_axes.set_title(verdict + score, color=VERDICT_COLORS[result.verdict], fontsize=11)
        frame_axes.set_axis_off()
        overlay_axes.set_axis_off()
        if image is not None:
            frame_axes.imshow(image[..., ::-1])
            overlay_axes.imshow(draw_overlay(image, result)[..., ::-1])
    figure.savefig(path, dpi=110)
