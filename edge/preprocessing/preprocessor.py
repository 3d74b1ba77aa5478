"""The path from a frame to encoder tiles, shared by teaching, inspection, fine-tuning and calibration.

The stages are bit depth conversion, alignment, removal of ignored regions, tiling and brightness normalization. All
guards and references are fitted to `Recipe.baseline_exemplars`, so teaching a fault cannot weaken them.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeVar

import numpy as np

from ..core.errors import UserError
from ..core.reason_codes import ReasonCode
from ..core.recipe import Exemplar, Recipe
from ..core.types import Box, Image, Size
from ..utils.intensity import IntensityMapping, IntensityRange, measure_range
from ..utils.parallel import map_in_order
from .alignment import Aligner
from .bit_depth import ExemplarRange, fit_intensity_mapping, validate_signal_level
from .brightness import BrightnessNormalizer, compute_intensity_quantiles
from .geometry import Affine, compute_resize_transform
from .image_quality import ImageQuality, convert_to_gray
from .masking import Mask, rasterize_boxes
from .pose import PoseEstimator
from .tiler import Tile, Tiler

ValueT = TypeVar("ValueT")
ExemplarReader = Callable[[Exemplar], Image]

POSE_SAMPLE_COUNT = 20
"""How many good exemplars, besides the reference, determine the window, the pose range and the brightness."""


class StepCache(Protocol):
    def get_or_compute(self, value_type: type[ValueT], key_parts: Any, compute: Callable[[], ValueT], /) -> ValueT:
        """Return the value stored for `key_parts`, or compute and store it."""
        ...


@dataclass(frozen=True)
class Preprocessor:
    tiler: Tiler
    regions: tuple[Box, ...] = ()
    ignored_boxes: tuple[Box, ...] = ()
    intensity_mapping: IntensityMapping = field(default_factory=IntensityMapping)
    aligner: Aligner = field(default_factory=Aligner)
    brightness_normalizer: BrightnessNormalizer | None = None

    @classmethod
    def from_recipe(
        cls, recipe: Recipe, read: ExemplarReader, input_size: Size | None, cache: StepCache | None = None
    ) -> "Preprocessor":
        """Fit all stages to a recipe that has exemplars. `input_size` is the encoder's fixed input size, if any."""
        settings, reference = recipe.settings, recipe.reference
        preprocessor = cls(_create_tiler(recipe, input_size), settings.regions, settings.ignore)
        preprocessor = replace(preprocessor, intensity_mapping=preprocessor._fit_mapping(recipe, read, cache))
        if reference is None:
            return preprocessor
        others = [exemplar for exemplar in recipe.baseline_exemplars if exemplar != reference]
        samples = others[:: max(1, len(others) // POSE_SAMPLE_COUNT)][:POSE_SAMPLE_COUNT]

        def fit_to_samples(crops_to_part: bool) -> Preprocessor:
            aligned = preprocessor._fit_alignment(settings.locate, [reference, *samples], read, crops_to_part)
            if locator := aligned.aligner.part_locator:
                aligned = replace(aligned, tiler=_create_tiler(recipe, input_size, locator.window))
            if input_size:  # whole-image encoders are trained without brightness normalization
                return aligned
            quantiles = map_in_order(
                lambda exemplar: compute_intensity_quantiles(aligned.extract_tiles(read(exemplar))[0]),
                [reference, *samples],
            )
            return replace(aligned, brightness_normalizer=BrightnessNormalizer.from_quantiles(list(quantiles)))

        def load_or_fit(crops_to_part: bool) -> Preprocessor:
            key_parts = preprocessor, settings.locate, settings.smallest_defect_px, input_size, reference, samples
            return _get_or_compute(
                cache, Preprocessor, (key_parts, crops_to_part), lambda: fit_to_samples(crops_to_part)
            )

        fitted = load_or_fit(crops_to_part=input_size is None and settings.mirror != "yes")
        # A fault outside the window shows that the supposed background belongs to the part.
        if fitted.aligner.part_locator and not fitted._covers_fault_boxes(recipe.exemplars, read, cache):
            return load_or_fit(crops_to_part=False)
        return fitted

    def extract_tiles(self, image: Image) -> tuple[list[Tile], UserError | None]:
        """Return the uint8 tiles of a uint8 or uint16 image, and the alignment error, if any.

        This accepts any image, as teaching must. After an alignment error the tiles are unaligned.
        """
        converted = self.intensity_mapping.convert(image)
        # A window may clip the parts of the frame outside the regions, which alignment needs.
        is_windowed = self.intensity_mapping.is_windowed and self._has_boxes
        pose, alignment_error = self.aligner.align(image if is_windowed else converted, self.regions)
        tiles = self.tiler.extract_tiles(converted, pose, self._compute_ignore_mask(pose, Size.of(image)))
        if self.brightness_normalizer:
            tiles = self.brightness_normalizer.normalize_tiles(tiles)
        return tiles, alignment_error

    def extract_validated_tiles(self, image: Image, limits: ImageQuality, expect_part: bool = True) -> list[Tile]:
        """Return a frame's tiles, or raise UserError if its size, bit depth, quality or alignment is unacceptable.

        Without `expect_part`, a frame that shows no part is acceptable.
        """
        size, mapping = Size.of(image), self.intensity_mapping
        if self.tiler.has_fixed_size and size != self.tiler.frame_size:
            raise UserError(
                f"The image is {size}, but the exemplars are {self.tiler.frame_size}. "
                "Set the camera to that size, or teach good images of this size.",
                ReasonCode.IMAGE_SIZE_MISMATCH,
            )
        if mapping.is_windowed and image.dtype == np.uint8:
            raise UserError(
                f"The image has 8 bits, but the recipe inspects the 16-bit values {mapping.black_level} to "
                f"{mapping.white_level}. Use the pixel format of the good exemplars.",
                ReasonCode.IMAGE_BIT_DEPTH_MISMATCH,
            )
        tiles, alignment_error = self.extract_tiles(image)
        quality = self.measure_quality(image, tiles)
        if expect_part and (image.dtype == np.uint16 or mapping != IntensityMapping()):
            validate_signal_level(quality, limits)
        quality.validate(limits, expect_part)
        if alignment_error and expect_part:
            raise alignment_error
        return tiles

    def measure_quality(self, image: Image, tiles: Sequence[Tile]) -> ImageQuality:
        """Return the quality of a uint8 or uint16 frame, from its `tiles`."""
        quality = ImageQuality.from_tiles(tiles)
        if self.aligner.part_locator is None:
            return quality
        # The tiles show little of the belt, whose level the limit for a dark frame must admit.
        step = max(1, min(image.shape[:2]) // 32)
        samples = convert_to_gray(self.intensity_mapping.convert(np.ascontiguousarray(image[::step, ::step])))
        return replace(quality, background=min(quality.background, float(np.median(samples))))

    def validate_range(self, image: Image) -> None:
        """Raise UserError if the 8-bit conversion clips inspected pixels, which may have hidden a fault.

        Call this before accepting a part. A part that is rejected despite the clipping keeps its verdict.
        """
        mapping = self.intensity_mapping
        if image.dtype == np.uint8 or not mapping.is_clipped(IntensityRange(int(image.min()), int(image.max()))):
            return
        if mapping.is_clipped(value_range := self._measure_inspected_range(image)):
            raise UserError(
                f"The image has values from {value_range.low} to {value_range.high}, but the recipe inspects "
                f"{mapping.black_level} to {mapping.white_level}. Check the bit depth, or teach it if it is good.",
                ReasonCode.IMAGE_BIT_DEPTH_MISMATCH,
            )

    @property
    def _has_boxes(self) -> bool:
        return bool(self.regions or self.ignored_boxes)

    def _fit_mapping(self, recipe: Recipe, read: ExemplarReader, cache: StepCache | None) -> IntensityMapping:
        # Ranges are measured in the inspected area, which moves with the part if the recipe locates it.
        reference = recipe.reference if self._has_boxes and recipe.settings.locate else None
        area_key = (self.tiler.frame_size, self.regions, self.ignored_boxes, reference) if self._has_boxes else None

        @functools.cache
        def create_aligned_preprocessor() -> Preprocessor:
            return self._fit_alignment(True, [reference], read) if reference else self

        def measure_exemplar(exemplar: Exemplar) -> ExemplarRange:
            image = read(exemplar)
            if image.dtype == np.uint8:
                return ExemplarRange(exemplar.id, is_8_bit=True)
            low, high = create_aligned_preprocessor()._measure_inspected_range(image)
            return ExemplarRange(exemplar.id, is_8_bit=False, low=low, high=high)

        def get_range(exemplar: Exemplar) -> ExemplarRange:
            return _get_or_compute(cache, ExemplarRange, (exemplar.id, area_key), lambda: measure_exemplar(exemplar))

        return fit_intensity_mapping(list(map_in_order(get_range, recipe.baseline_exemplars)))

    def _fit_alignment(
        self, locate: bool, exemplars: Sequence[Exemplar], read: ExemplarReader, crops_to_part: bool = False
    ) -> "Preprocessor":
        """Return a copy with an aligner that is fitted to good `exemplars`, of which the first is the reference."""

        def read_converted(exemplar: Exemplar) -> Image:
            return self.intensity_mapping.convert(read(exemplar))

        if self.tiler.has_fixed_size and not self._has_boxes:
            aligner = Aligner.fit(exemplars, read_converted, has_free_pose=locate, crops_to_part=crops_to_part)
            return replace(self, aligner=aligner)
        if not locate:
            return self
        # With boxes, the intensity mapping is fitted after the alignment.
        image = read(exemplars[0]) if self._has_boxes else read_converted(exemplars[0])
        return replace(
            self, aligner=Aligner(PoseEstimator.from_reference(image, self.tiler.frame_size, self.ignored_boxes))
        )

    def _covers_fault_boxes(self, exemplars: Sequence[Exemplar], read: ExemplarReader, cache: StepCache | None) -> bool:
        """Return whether every exemplar's box overlaps a tile."""

        def is_covered(exemplar: Exemplar) -> bool:
            tiles, _ = self.extract_tiles(read(exemplar))
            return any(exemplar.box and tile.compute_patch_mask(exemplar.box, Size(1, 1)).any() for tile in tiles)

        boxed_faults = [exemplar for exemplar in exemplars if exemplar.box and not exemplar.is_good]
        return all(
            map_in_order(lambda one: _get_or_compute(cache, bool, (self, one), lambda: is_covered(one)), boxed_faults)
        )

    def _compute_ignore_mask(self, pose: Affine | None, size: Size) -> Mask | None:
        if not self.ignored_boxes:
            return None
        if self.aligner.pose_estimator and pose is not None:
            return self.aligner.pose_estimator.compute_ignore_mask(pose, size)
        return rasterize_boxes(self.ignored_boxes, compute_resize_transform(self.tiler.frame_size, size), size)

    def _measure_inspected_range(self, image: Image) -> IntensityRange:
        """Return the intensity range inside the regions and outside the ignored boxes."""
        if not self._has_boxes:
            return measure_range(image)
        size, (pose, _) = Size.of(image), self.aligner.align(image, self.regions)
        to_frame = compute_resize_transform(self.tiler.frame_size, size) if pose is None else pose
        mask = rasterize_boxes(self.regions or [self.tiler.window], to_frame, size)
        if (ignore_mask := self._compute_ignore_mask(pose, size)) is not None:
            mask &= ~ignore_mask
        return measure_range(image, mask)


def _get_or_compute(
    cache: StepCache | None, value_type: type[ValueT], key_parts: Any, compute: Callable[[], ValueT]
) -> ValueT:
    return cache.get_or_compute(value_type, key_parts, compute) if cache else compute()


def _create_tiler(recipe: Recipe, input_size: Size | None, window: Box | None = None) -> Tiler:
    settings, reference = recipe.settings, recipe.reference
    sizes = [exemplar.size for exemplar in recipe.baseline_exemplars]
    if len(set(sizes)) > 1 and not settings.locate:
        # There is neither a size check nor alignment, and the tiles should suit faulty parts too.
        sizes = [exemplar.size for exemplar in recipe.exemplars]
    reference_size = reference.size if reference and (settings.regions or settings.ignore) else None
    return Tiler.from_sizes(sizes, settings, input_size, reference_size, window)
