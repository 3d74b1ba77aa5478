"""Renders a turned steel flange on a conveyor belt, good or with one fault. The output is deterministic per seed."""

import csv
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator, default_rng

from ...edge.core.types import GOOD, Box, Float32Array, Image, Size

SIZE = Size(480, 360)
_CANVAS_SIDE = 320  # the flange is rendered on its own square canvas, then composited onto the belt
_RIM, _HUB, _BORE, _BOLT_CIRCLE, _BOLT_HOLE = 148, 62, 34, 108, 13  # radii in pixels
_Y, _X = np.mgrid[:_CANVAS_SIDE, :_CANVAS_SIDE].astype(np.float32) - _CANVAS_SIDE / 2
_RADIUS, _ANGLE = np.hypot(_X, _Y), np.arctan2(_Y, _X)
_LIGHT_ANGLE = -2.2  # the direction of the light source, in radians


@dataclass(frozen=True)
class RenderedPart:
    image: Image
    label: str
    box: Box | None


def make_part(seed: int, label: str = GOOD, offset: float = 0.0) -> RenderedPart:
    """Render one part as a uint8 BGR image of `SIZE`. Parts with the same `seed` differ only in their fault.

    `offset` is the belt's position in image widths. At -1 and 1 the part is out of view.
    """
    rng = default_rng([seed, 0])
    color, alpha = _render_flange(rng)
    center = np.array(SIZE) / 2 + rng.uniform(-5, 5, 2) + (offset * SIZE.width, 0)
    pose = cv2.getRotationMatrix2D((_CANVAS_SIDE / 2, _CANVAS_SIDE / 2), rng.uniform(-4, 4), 1)
    pose[:, 2] += center - _CANVAS_SIDE / 2
    box = None
    if label != GOOD:
        fault_mask = _FAULT_RENDERERS[label](default_rng([seed, 1]), color, alpha)
        x, y, w, h = cv2.boundingRect((cv2.warpAffine(fault_mask, pose, SIZE) > 0.1).astype(np.uint8))
        box = Box(x, y, w, h) if w else None
    coverage = cv2.warpAffine(alpha, pose, SIZE)
    shadow = cv2.blur(coverage, (15, 15), anchor=(13, 14))
    belt = _render_belt(seed, offset) * (1 - 0.6 * shadow[..., None])
    scene = cv2.blendLinear(cv2.warpAffine(color, pose, SIZE), belt, coverage, 1 - coverage)
    return RenderedPart(_simulate_sensor(scene, rng), label, box)


def render_empty_belt(seed: int, offset: float = 0.0) -> Image:
    return _simulate_sensor(_render_belt(seed, offset), default_rng([seed, 0]))


def write_parts(output_directory: Path, counts: Mapping[str, int], seed: int = 0) -> Path:
    """Write `counts[label]` parts as LABEL-NNN.png, and return the path of a list for `register --list`."""
    output_directory.mkdir(parents=True, exist_ok=True)
    labels = [label for label, count in counts.items() for _ in range(count)]
    list_path = output_directory / "list.csv"
    with list_path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["path", "label", "box"])
        for index, label in enumerate(labels):
            part = make_part(seed * 100_000 + index, label)
            path = output_directory.resolve() / f"{label}-{index:03}.png"
            path.write_bytes(cv2.imencode(".png", part.image)[1].tobytes())
            writer.writerow([path, label, ",".join(map(str, part.box or ()))])
    return list_path


def _compute_ramp(distance: Float32Array, width: float = 1.2) -> Float32Array:
    """Return 0 where `distance` is negative and 1 where it is positive, with a linear ramp of `width` pixels."""
    return np.clip(distance / width + 0.5, 0, 1)


@cache
def _render_geometry() -> tuple[Float32Array, Float32Array]:
    """Return the shading of the chamfers and the alpha mask, which all flanges share."""
    bolts = [(_BOLT_CIRCLE * np.cos(angle), _BOLT_CIRCLE * np.sin(angle)) for angle in np.pi / 4 * np.arange(1, 8, 2)]
    inside = np.minimum.reduce(
        [_RIM - _RADIUS, _RADIUS - _BORE, *(np.hypot(_X - x, _Y - y) - _BOLT_HOLE for x, y in bolts)]
    ).astype(np.float32)
    height = np.minimum(inside, 5) + np.clip(_HUB - _RADIUS, 0, 4)
    return _compute_shading(height) * 62 - 22 * np.exp(-(((_RADIUS - _HUB - 1) / 2) ** 2)), _compute_ramp(inside)


def _compute_shading(height: Float32Array) -> Float32Array:
    """Return the slope of a height map towards the light source."""
    down, right = np.gradient(height)
    return -(right * np.cos(_LIGHT_ANGLE) + down * np.sin(_LIGHT_ANGLE)).astype(np.float32)


def _render_flange(rng: Generator) -> tuple[Float32Array, Float32Array]:
    """Return the BGR color and the alpha mask. Concentric turning marks cause two opposite specular lobes."""
    chamfers, alpha = _render_geometry()
    rings = rng.normal(0, 4.5, 2 * _CANVAS_SIDE).astype(np.float32)[(_RADIUS * 1.3).astype(np.intp)]
    specular = np.cos(_ANGLE - _LIGHT_ANGLE - rng.uniform(-0.1, 0.1)) ** 2
    gray = 128 + 62 * specular * specular + rings * (0.6 + specular) + chamfers + 12 * (_RADIUS < _HUB)
    gray = cv2.GaussianBlur(gray.astype(np.float32), (3, 3), 0.6)
    return cv2.merge([gray * 1.04, gray, gray * 0.97]).astype(np.float32), alpha.copy()


@cache
def _render_belt_texture() -> Float32Array:
    rows, columns = np.mgrid[: SIZE.height, : SIZE.width]
    weave = np.sin(columns * np.pi / 4) * np.sin(rows * np.pi / 4)
    gray = 1 + 0.07 * weave + cv2.GaussianBlur(default_rng(0).normal(0, 0.12, weave.shape), (0, 0), 1.2)
    return (gray[..., None] * (62, 70, 40)).astype(np.float32)


def _render_belt(seed: int, offset: float) -> Float32Array:
    return np.roll(_render_belt_texture(), (seed * 37 + round(offset * SIZE.width)) % SIZE.width, axis=1)


def _simulate_sensor(scene: np.ndarray, rng: Generator) -> Image:
    noise = 1.5 * rng.standard_normal((*scene.shape[:2], 1), np.float32)
    return np.clip(scene * rng.uniform(0.96, 1.04) + noise, 0, 255).astype(np.uint8)


def _sample_position(rng: Generator, radius: float) -> tuple[float, float]:
    """Return a point at `radius` pixels from the center, between two bolt holes."""
    angle = rng.integers(4) * np.pi / 2 + rng.uniform(-0.35, 0.35)
    return float(radius * np.cos(angle)), float(radius * np.sin(angle))


def _sample_blob(rng: Generator, x: float, y: float, radius: float) -> Float32Array:
    """Return the signed distance to an irregular outline around (x, y), positive inside."""
    angle = np.arctan2(_Y - y, _X - x)
    irregularity = sum(0.3 / lobes * np.cos(lobes * angle + rng.uniform(0, 7)) for lobes in (2, 3, 5))
    return (radius * (1 + irregularity) - np.hypot(_X - x, _Y - y)).astype(np.float32)


# Each function below draws one fault by modifying `color` and `alpha`, and returns the fault's mask.


def _draw_scratch(rng: Generator, color: Float32Array, alpha: Float32Array) -> Float32Array:
    x, y = _sample_position(rng, rng.uniform(98, 112))
    angle = np.arctan2(y, x) + rng.choice([-1, 1]) * rng.uniform(0.3, 0.9)  # across the turning marks
    along = (_X - x) * np.cos(angle) + (_Y - y) * np.sin(angle)
    across = (_Y - y) * np.cos(angle) - (_X - x) * np.sin(angle) + rng.uniform(-0.006, 0.006) * along**2
    length = _compute_ramp(rng.uniform(28, 38) - np.abs(along), 10)
    groove, burr = (length * np.exp(-(((across - shift) / 1.4) ** 2)) for shift in (0, 2.4))
    color += (80 * burr - 115 * groove)[..., None]
    return (groove + burr).astype(np.float32) * alpha


def _draw_dent(rng: Generator, color: Float32Array, alpha: Float32Array) -> Float32Array:
    x, y = _sample_position(rng, rng.uniform(88, 122))
    radius = rng.uniform(11, 15)
    depth = np.clip(1 - ((_X - x) ** 2 + ((_Y - y) * rng.uniform(0.8, 1.25)) ** 2) / radius**2, 0, None)
    color += (_compute_shading(-depth * radius) * 55 - 50 * np.sqrt(depth))[..., None]
    return depth * alpha


def _draw_stain(rng: Generator, color: Float32Array, alpha: Float32Array) -> Float32Array:
    x, y = _sample_position(rng, rng.uniform(92, 118))
    grain = cv2.GaussianBlur(rng.uniform(0.3, 1.4, alpha.shape).astype(np.float32), (0, 0), 1)
    rust = _compute_ramp(_sample_blob(rng, x, y, rng.uniform(15, 21)), 9) * grain
    color += rust[..., None] * (np.array((35, 72, 135), np.float32) - color)
    return rust * alpha


def _draw_chip(rng: Generator, color: Float32Array, alpha: Float32Array) -> Float32Array:
    chip_distance = _sample_blob(rng, *_sample_position(rng, _RIM), rng.uniform(16, 21))
    fracture = _compute_ramp(chip_distance + 5) * alpha
    color += (fracture * rng.normal(-35, 22, alpha.shape))[..., None]
    alpha *= 1 - _compute_ramp(chip_distance)
    return fracture


_FAULT_RENDERERS: dict[str, Callable[[Generator, Float32Array, Float32Array], Float32Array]] = {
    "scratch": _draw_scratch,
    "dent": _draw_dent,
    "stain": _draw_stain,
    "chip": _draw_chip,
}
FAULTS = tuple(_FAULT_RENDERERS)
