"""Cropping, resizing and tiling of a frame to the encoder's input size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
from numpy.typing import NDArray

from ..core.errors import UserError
from ..core.reason_codes import ReasonCode
from ..core.recipe import RecipeSettings
from ..core.types import Box, Float32Array, Image, Size
from .geometry import (
    Affine,
    compute_bounding_box,
    compute_box_transform,
    compute_corners,
    compute_resize_transform,
    get_full_frame_box,
)
from .masking import Mask, resample_with_inpainting

TILE_SIDE = 320
"""A tile has about TILE_SIDE² pixels, in the aspect ratio of the inspected window."""
ENCODER_STRIDE = 16
"""The encoder's largest stride. Tile sides are multiples of it."""
TILE_OVERLAP = 32
"""Pixels that neighboring tiles share, so that a small defect lies entirely within one of them."""
MIN_DEFECT_PX = 3.5
"""The smallest defect that the encoder resolves, in tile pixels."""
MAX_DOWNSCALE_RATIO = 2.0
"""A frame that would be downscaled this much more than a typical one gets more tiles."""
MAX_TILE_COUNT = 200


def resize_image(image: Image, size: Size) -> Image:
    """Resize by repeated halving, which avoids aliasing like area interpolation and is several times faster."""
    while True:
        current_size = Size.of(image)
        next_size = Size(*(side // 2 if side >= 2 * target else side for side, target in zip(current_size, size)))
        if next_size == current_size:
            return image if next_size == size else cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)  # pyright: ignore
        image = cv2.resize(image, next_size, interpolation=cv2.INTER_LINEAR)  # pyright: ignore


def convert_to_encoder_input(image: Image) -> Image:
    """Convert a uint8 gray or BGR image to a (1, height, width, 3) RGB batch."""
    return cv2.cvtColor(image, cv2.COLOR_GRAY2RGB if image.ndim == 2 else cv2.COLOR_BGR2RGB)[None]  # pyright: ignore


@dataclass(frozen=True)
class Tile:
    image: Image
    """uint8, gray or BGR, after brightness normalization."""
    tile_index: int
    """The row-major index in a typical frame. In a frame with more tiles, that of the nearest typical tile."""
    to_frame: Affine
    """Transforms tile pixels to frame pixels."""
    raw_image: Image
    """`image` before brightness normalization."""

    def compute_patch_transform(self, grid: Size) -> Affine:
        """Return the transform from (column, row) in the patch `grid` to frame pixels."""
        return self.to_frame @ compute_resize_transform(grid, Size.of(self.image))

    def compute_patch_mask(self, box: Box, grid: Size) -> NDArray[np.bool_]:
        """Return (patch_count,), true for the patches that overlap `box`, which is in frame pixels."""
        polygon = (np.linalg.inv(self.to_frame) @ compute_corners(box))[:2].T
        mask = np.zeros(self.image.shape[:2], np.float32)
        cv2.fillConvexPoly(mask, np.rint(polygon * 16).astype(np.int32), 1, shift=4)
        return cv2.resize(mask, grid, interpolation=cv2.INTER_AREA).ravel() > 0


@dataclass(frozen=True)
class Tiler:
    """A recipe's tile layout. `window` is resampled to a canvas, which is divided into overlapping tiles."""

    frame_size: Size
    """The size of a typical frame."""
    has_fixed_size: bool
    """Whether every frame is expected to have `frame_size`."""
    window: Box
    """The area that the tiles cover: the regions' bounding box in a typical frame, or the located part's window."""
    tile_size: Size
    column_count: int = 1
    row_count: int = 1
    adaptive_tile_count: bool = False
    """Whether a frame that exceeds `MAX_DOWNSCALE_RATIO` gets more tiles."""

    @classmethod
    def from_sizes(
        cls,
        sizes: Sequence[Size],
        settings: RecipeSettings,
        input_size: Size | None,
        reference_size: Size | None = None,
        window: Box | None = None,
    ) -> "Tiler":
        """Choose the layout for frames of the given `sizes`.

        `input_size` is the encoder's fixed input size, if it has one. `reference_size` is the size of the image to
        which the boxes in `settings` refer. It defaults to the median of `sizes`. `window` defaults to the bounding
        box of the regions, or to the whole frame.
        """
        frame_size = reference_size or Size(*(int(side) for side in np.median(np.array(sizes), axis=0)))
        has_fixed_size, window = len(set(sizes)) == 1, window or _compute_window(frame_size, settings.regions)
        if input_size:
            return cls(frame_size, has_fixed_size, window, input_size)
        scale = TILE_SIDE / math.sqrt(window.w * window.h)
        if settings.smallest_defect_px:
            scale = max(scale, min(1.0, MIN_DEFECT_PX / settings.smallest_defect_px))
        canvas_sides = [side * scale for side in (window.w, window.h)]
        fits_one_tile = canvas_sides[0] * canvas_sides[1] <= 2 * TILE_SIDE**2
        counts = [1 if fits_one_tile else math.ceil(side / (1.25 * TILE_SIDE)) for side in canvas_sides]
        sides = [(side + (count - 1) * TILE_OVERLAP) / count for side, count in zip(canvas_sides, counts)]
        tile_size = Size(*(max(2 * TILE_OVERLAP, round(side / ENCODER_STRIDE) * ENCODER_STRIDE) for side in sides))
        is_adaptive = not (has_fixed_size or settings.regions or settings.ignore)
        return cls(frame_size, has_fixed_size, window, tile_size, *counts, adaptive_tile_count=is_adaptive)

    def extract_tiles(self, image: Image, pose: Affine | None = None, ignore_mask: Mask | None = None) -> list[Tile]:
        """Return the tiles of a uint8 frame in row-major order.

        `pose` transforms reference pixels to frame pixels if the part was located. The tiles do not depend on the
        frame's pixels where `ignore_mask` is set.
        """
        size = Size.of(image)
        column_count, row_count = self._count_tiles(size)
        pitch_x, pitch_y = (side - TILE_OVERLAP for side in self.tile_size)
        canvas_size = Size(column_count * pitch_x + TILE_OVERLAP, row_count * pitch_y + TILE_OVERLAP)
        reference_to_frame = compute_resize_transform(self.frame_size, size) if pose is None else pose
        to_frame = reference_to_frame @ compute_box_transform(canvas_size, self.window)
        resample = partial(_crop_and_resize if pose is None else _warp, to_frame=to_frame, canvas_size=canvas_size)
        canvas = resample_with_inpainting(image, ignore_mask, resample)
        tiles = []
        for row, column in np.ndindex(row_count, column_count):
            box = Box(column * pitch_x, row * pitch_y, *self.tile_size)
            typical_row, typical_column = row * self.row_count // row_count, column * self.column_count // column_count
            tile_index = typical_row * self.column_count + typical_column
            pixels = canvas[box.y : box.y + box.h, box.x : box.x + box.w]
            tiles.append(Tile(pixels, tile_index, to_frame @ compute_box_transform(self.tile_size, box), pixels))
        return tiles

    def compute_inspection_masks(self, settings: RecipeSettings, grid: Size) -> Float32Array:
        """Return (tile_count, patch_count): 1 for a patch that overlaps a region and whose center is not ignored."""
        masks = []
        for tile in self.extract_tiles(np.zeros(self.frame_size[::-1], np.uint8)):
            mask = np.any([tile.compute_patch_mask(box, grid) for box in settings.regions or [self.window]], axis=0)
            row, column = np.divmod(np.arange(len(mask)), grid.width)
            x, y, _ = tile.compute_patch_transform(grid) @ np.array([column, row, np.ones(len(mask))])
            for box in settings.ignore:
                mask &= ~((box.x <= x) & (x < box.x + box.w) & (box.y <= y) & (y < box.y + box.h))
            masks.append(mask)
        if not np.any(masks):
            raise UserError("The ignored regions leave nothing to inspect. Make them smaller.")
        return np.array(masks, np.float32)

    def _count_tiles(self, size: Size) -> tuple[int, int]:
        """Return the column and row count for a frame of `size`."""
        counts = [self.column_count, self.row_count]
        if self.adaptive_tile_count:
            for axis in range(2):
                typical_side = max(self.frame_size[axis], counts[axis] * self.tile_size[axis])
                counts[axis] *= math.ceil(size[axis] / (MAX_DOWNSCALE_RATIO * typical_side))
        if (tile_count := counts[0] * counts[1]) > MAX_TILE_COUNT:
            raise UserError(
                f"A frame of {size} needs {tile_count} tiles, and the limit is {MAX_TILE_COUNT} tiles. "
                "Draw regions, or increase smallest_defect_px.",
                ReasonCode.TOO_MANY_TILES,
            )
        return counts[0], counts[1]


def _compute_window(frame_size: Size, regions: Sequence[Box]) -> Box:
    if not regions:
        return get_full_frame_box(frame_size)
    for box in regions:
        if box.x >= frame_size.width or box.y >= frame_size.height:
            raise UserError(f"The region {','.join(map(str, box))} is outside the {frame_size} image. Draw it again.")
    return compute_bounding_box(np.hstack([compute_corners(box) for box in regions]), frame_size)


def _crop_and_resize(image: Image, to_frame: Affine, canvas_size: Size) -> Image:
    box = compute_bounding_box(to_frame @ compute_corners(get_full_frame_box(canvas_size)), Size.of(image))
    return resize_image(image[box.y : box.y + box.h, box.x : box.x + box.w], canvas_size)


def _warp(image: Image, to_frame: Affine, canvas_size: Size) -> Image:
    """Downscale by a power of two first, because `warpAffine` has no anti-aliasing."""
    size = Size.of(image)
    halving_count = max(0, int(math.log2(math.sqrt(abs(np.linalg.det(to_frame[:2, :2]))))))
    reduced_size = Size(size.width >> halving_count, size.height >> halving_count)
    to_reduced = np.linalg.inv(compute_resize_transform(reduced_size, size)) @ to_frame
    reduced, flags = resize_image(image, reduced_size), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(reduced, to_reduced[:2], canvas_size, flags=flags, borderMode=cv2.BORDER_REPLICATE)  # pyright: ignore
