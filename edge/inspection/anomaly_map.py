"""The anomaly map of a frame, and the location of its peak."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from ..core.types import Box, Float32Array, Size
from ..model.predictor import PatchScores
from ..preprocessing.geometry import compute_bounding_box, compute_corners, compute_resize_transform

MAX_MAP_SIDE = 256


def merge_anomaly_maps(patch_scores: Sequence[PatchScores], frame_size: Size) -> Float32Array:
    """Return the maximum over all scorers and tiles as a (rows, columns) map that covers the whole frame.

    A cell is as large as the smallest patch, unless the map's longer side would exceed `MAX_MAP_SIDE`.
    """
    cell_side_px = max(min(map(_compute_patch_side, patch_scores)), max(frame_size) / MAX_MAP_SIDE)
    map_size = Size(*(max(1, round(side / cell_side_px)) for side in frame_size))
    frame_to_map = np.linalg.inv(compute_resize_transform(map_size, frame_size))
    anomaly_map = np.zeros(map_size[::-1], np.float32)
    for scorer_output in patch_scores:
        grid = scorer_output.grid
        for tile, scores in zip(scorer_output.tiles, scorer_output.scores):
            patch_to_map = frame_to_map @ tile.compute_patch_transform(grid)
            tile_map = cv2.warpAffine(scores.reshape(grid[::-1]), patch_to_map[:2], map_size)
            np.maximum(anomaly_map, tile_map, out=anomaly_map)
    return anomaly_map


def find_peak_region(anomaly_map: Float32Array, frame_size: Size) -> Box:
    """Return the box, in frame pixels, of the connected cells around the peak that are nearer to it than the median."""
    _, peak_value, _, (x, y) = cv2.minMaxLoc(anomaly_map)
    is_anomalous = anomaly_map >= (peak_value + np.median(anomaly_map)) / 2
    _, labels, component_stats, _ = cv2.connectedComponentsWithStats(is_anomalous.astype(np.uint8))
    map_box = Box(*component_stats[labels[y, x], :4].tolist())
    map_to_frame = compute_resize_transform(Size.of(anomaly_map), frame_size)
    return compute_bounding_box(map_to_frame @ compute_corners(map_box), frame_size)


def _compute_patch_side(patch_scores: PatchScores) -> float:
    """Return the side of a square with the area of one patch, in frame pixels."""
    return math.sqrt(abs(np.linalg.det(patch_scores.tiles[0].compute_patch_transform(patch_scores.grid))))
