"""Tiles, augments and encodes the exemplars for one encoder."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache as memoize

import cv2
import numpy as np
from numpy.typing import NDArray

from ...core.errors import UserError
from ...core.reason_codes import ReasonCode
from ...core.recipe import Exemplar, Recipe
from ...core.types import Float32Array, Image, Size
from ...preprocessing.image_quality import ImageQuality, convert_to_gray
from ...preprocessing.preprocessor import Preprocessor
from ...preprocessing.tiler import Tile, Tiler, convert_to_encoder_input
from ...utils.parallel import map_in_order
from ..bundle import TRANSFORMER_STRIDE, EncoderKind
from ..interface import Backend, Encoder
from ..memory_bank import IndexArray
from ..pixel_scorer import PixelFeatures
from ..serialization import compute_digest
from .augmentation import FLIPS, Augmentation, augment_tile, flip_array
from .build_cache import NULL_CACHE, BuildCache

MAX_AUGMENTED_TILES = 48  # each is encoded three or four more times
MAX_CACHED_TILES = 800  # for each encoder; about the capacity of the build cache
MAX_EXEMPLAR_TILES = 8000
AUGMENTED_GOOD_PER_FAULT = 4  # good exemplars that are augmented for each one of every fault
THUMBNAIL_SIZE = Size(32, 32)


@dataclass(frozen=True)
class Sample:
    """The patch embeddings of one tile of an exemplar, under one augmentation."""

    exemplar_index: int
    exemplar: Exemplar
    tile_index: int
    augmentation: Augmentation
    has_nominal_pose: bool
    """Whether parts have this orientation on the line. Only such samples define what a good part is."""
    quantized_embeddings: NDArray[np.int8]
    """Shape (rows, columns, channels)."""
    quantization_scale: float
    patch_mask: NDArray[np.bool_]
    """Shape (patches,): the patches that are inspected and, for a fault exemplar with a box, that touch the box."""
    digest: str
    """Truncated SHA-256 of `quantized_embeddings`, `quantization_scale` and `patch_mask`. Used as a cache key."""

    @property
    def patches(self) -> Float32Array:
        """The dequantized embeddings, of shape (rows, columns, channels)."""
        return self.quantized_embeddings * np.float32(self.quantization_scale)

    def get_embeddings(self, patch_indices: IndexArray) -> Float32Array:
        """Return the dequantized embeddings of these row-major patches, of shape (len(patch_indices), channels)."""
        quantized = self.quantized_embeddings.reshape(len(self.patch_mask), -1)[patch_indices]
        return quantized * np.float32(self.quantization_scale)


@dataclass(frozen=True)
class EncodedExemplar:
    samples: list[Sample]
    quality: ImageQuality
    thumbnail: Image
    mean_embedding: Float32Array
    pixel_features: PixelFeatures | None


@dataclass(frozen=True)
class EncodedExemplars:
    """All exemplars of a recipe, encoded by one encoder."""

    encoder_kind: EncoderKind
    tiler: Tiler
    grid: Size
    inspection_masks: Float32Array
    """Shape (tiles, patches): 1 where a patch is inspected, otherwise 0."""
    samples: list[Sample]
    qualities: Sequence[ImageQuality]
    thumbnails: Sequence[Image]
    mean_embeddings: Sequence[Float32Array]
    """Each of shape (channels,). Like `qualities` and `thumbnails`, one for each exemplar."""
    pixel_features: Sequence[PixelFeatures]
    """One for each exemplar if this is the primary encoder and the part is located, otherwise empty."""


def encode_exemplars(
    recipe: Recipe,
    preprocessor: Preprocessor,
    backend: Backend,
    kind: EncoderKind,
    read_image: Callable[[Exemplar], Image],
    cache: BuildCache,
) -> EncodedExemplars:
    """Encode every tile of every exemplar with the encoder `kind`. `cache` must be keyed by that encoder."""
    exemplars, settings, tiler = recipe.exemplars, recipe.settings, preprocessor.tiler
    tile_count = tiler.column_count * tiler.row_count
    if len(exemplars) * tile_count > MAX_EXEMPLAR_TILES:
        raise UserError(
            f"{len(exemplars)} exemplars of {tile_count} tiles each exceed the limit of {MAX_EXEMPLAR_TILES} tiles. "
            "Remove exemplars, draw regions, or lower the resolution.",
            reason_code=ReasonCode.TOO_MANY_TILES,
        )

    @memoize
    def get_encoder() -> Encoder:  # not loaded if all exemplars are cached
        return backend.load_encoder(kind, tiler.tile_size)

    def measure_grid() -> Size:
        width, height = tiler.tile_size
        if kind == EncoderKind.TRANSFORMER:
            return Size(width // TRANSFORMER_STRIDE, height // TRANSFORMER_STRIDE)
        black_tile = np.zeros((1, height, width, 3), np.uint8)
        _, row_count, column_count, _ = np.asarray(get_encoder().encode(black_tile)).shape
        return Size(column_count, row_count)

    grid = cache.get_or_compute(Size, tiler.tile_size, measure_grid)
    is_patch_encoder = grid.height > 1
    inspection_masks = tiler.compute_inspection_masks(settings, grid)
    # A flip may change the class for a whole-image encoder, and the transformer is too slow for optional augmentations.
    has_optional_augmentations = is_patch_encoder and kind == EncoderKind.PRIMARY
    flips = FLIPS if settings.mirror == "yes" or (settings.mirror == "auto" and has_optional_augmentations) else ()
    augmented_indices = _select_exemplars_to_augment(exemplars, MAX_AUGMENTED_TILES // tile_count)

    def encode_tile(index: int, tile: Tile) -> list[Sample]:
        exemplar, tile_mask = exemplars[index], inspection_masks[tile.tile_index] > 0
        if exemplar.box and not exemplar.is_good:
            tile_mask &= tile.compute_patch_mask(exemplar.box, grid)
        augmentations = [Augmentation.NONE]
        if index in augmented_indices and tile_mask.any():
            augmentations += [*flips, Augmentation.JITTER] if exemplar.is_good and has_optional_augmentations else flips
        images = [augment_tile(tile, augmentation, preprocessor, exemplar) for augmentation in augmentations]
        batch = np.concatenate([convert_to_encoder_input(image) for image in images], dtype=np.uint8)
        embeddings = np.asarray(get_encoder().encode(batch))
        samples = []
        for augmentation, patches in zip(augmentations, embeddings):
            quantized, scale = _quantize_embeddings(patches)
            mask = flip_array(tile_mask.reshape(grid.height, grid.width), augmentation).ravel()
            is_nominal = augmentation not in FLIPS or settings.mirror == "yes"
            digest = compute_digest([quantized, scale, mask])
            samples.append(
                Sample(index, exemplar, tile.tile_index, augmentation, is_nominal, quantized, scale, mask, digest)
            )
        return samples

    def encode_exemplar(index: int) -> EncodedExemplar:
        exemplar = exemplars[index]
        tiles, alignment_error = preprocessor.extract_tiles(image := read_image(exemplar))
        if (quality := preprocessor.measure_quality(image, tiles)).is_blank:
            raise UserError(
                f"The {exemplar.label} exemplar {exemplar.id} is blank. Teach an image that shows the part.",
                reason_code=ReasonCode.EXEMPLAR_UNUSABLE,
            )
        if alignment_error and exemplar.is_good and settings.locate:
            raise UserError(
                f"The good exemplar {exemplar.id} cannot be used. {alignment_error}",
                reason_code=ReasonCode.EXEMPLAR_UNUSABLE,
            )
        samples = [sample for tile in tiles for sample in encode_tile(index, tile)]
        originals = [sample.patches for sample in samples if sample.augmentation == Augmentation.NONE]
        mean_embedding = np.mean([patches.mean(axis=(0, 1)) for patches in originals], axis=0)
        pixel_features = PixelFeatures.from_frame(preprocessor, image, tiles) if kind == EncoderKind.PRIMARY else None
        return EncodedExemplar(samples, quality, create_thumbnail(tiles), mean_embedding, pixel_features)

    def load_or_encode_exemplar(index: int) -> EncodedExemplar:
        exemplar_cache = cache if is_patch_encoder and index * tile_count < MAX_CACHED_TILES else NULL_CACHE
        key_parts = preprocessor, settings.locate, settings.mirror, exemplars[index], index in augmented_indices
        return exemplar_cache.get_or_compute(EncodedExemplar, key_parts, lambda: encode_exemplar(index))

    results = list(map_in_order(load_or_encode_exemplar, range(len(exemplars))))
    # The index in a cached sample is outdated if an earlier exemplar has been removed since.
    samples = [
        replace(sample, exemplar_index=index) for index, result in enumerate(results) for sample in result.samples
    ]
    qualities, thumbnails = [result.quality for result in results], [result.thumbnail for result in results]
    return EncodedExemplars(
        kind,
        tiler,
        grid,
        inspection_masks,
        samples,
        qualities,
        thumbnails,
        [result.mean_embedding for result in results],
        [result.pixel_features for result in results if result.pixel_features],
    )


def create_thumbnail(tiles: Sequence[Tile]) -> Image:
    """Return the tiles of one image, stacked and reduced to a gray image of `THUMBNAIL_SIZE`."""
    stacked = np.vstack([convert_to_gray(tile.image) for tile in tiles])
    return cv2.resize(stacked, THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA)  # pyright: ignore[reportReturnType]


def _quantize_embeddings(patches: Float32Array) -> tuple[NDArray[np.int8], float]:
    """Return `patches` in int8, which takes a quarter of the memory, and the scale that restores them."""
    scale = max(float(patches.max()), -float(patches.min()), 1e-12) / 127
    if not np.isfinite(scale):
        raise UserError(
            "The encoder returned values that are not finite. Run `siamese-edge doctor`.",
            reason_code=ReasonCode.SCORE_NOT_FINITE,
        )
    return np.rint(patches / scale).astype(np.int8), scale


def _select_exemplars_to_augment(exemplars: Sequence[Exemplar], count: int) -> set[int]:
    """Return the indices of at most `count` exemplars, taking the newest of each label in turn.

    Good exemplars and every fault are represented, so that a flip does not correlate with the label.
    """
    count_by_label: Counter[str] = Counter()
    priority_by_index = {}
    for index, exemplar in reversed(list(enumerate(exemplars))):
        rank = count_by_label[exemplar.label] / (AUGMENTED_GOOD_PER_FAULT if exemplar.is_good else 1)
        priority_by_index[index] = rank, not exemplar.is_good
        count_by_label[exemplar.label] += 1
    return set(sorted(priority_by_index, key=priority_by_index.__getitem__)[:count])
