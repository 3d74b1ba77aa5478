"""Self-contained HTML reports, with charts and images embedded as data URIs."""

import base64
import io
from pathlib import Path

import cv2
import jinja2
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..core.types import Image
from .intensity import convert_for_display


def create_chart(title: str, x_label: str = "", y_label: str = "") -> tuple[Figure, Axes]:
    """Create an empty chart in the size of the report's grid cells."""
    figure = Figure(figsize=(5.2, 3.8), layout="constrained")
    axes = figure.add_subplot(title=title, xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def escape_mathtext(text: str) -> str:
    """Escape dollar signs, which Matplotlib would otherwise parse as a formula."""
    return text.replace("$", r"\$")


def encode_figure_uri(figure: Figure) -> str:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=130)
    return _encode_data_uri("image/png", png.getvalue())


def encode_image_uri(image: Image) -> str:
    return _encode_data_uri("image/jpeg", cv2.imencode(".jpg", convert_for_display(image))[1].tobytes())


def render_report(template: Path, **values: object) -> str:
    """Render a Jinja template that extends "page.html". All `values` are HTML-escaped."""
    loader = jinja2.FileSystemLoader([template.parent, Path(__file__).parent])
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters.update(figure_uri=encode_figure_uri, image_uri=encode_image_uri)
    return environment.get_template(template.name).render(values)


def _encode_data_uri(media_type: str, data: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"
