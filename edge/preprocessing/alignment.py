"""Chooses how a recipe follows its part, and finds the part's pose in each frame."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ..core.errors import UserError
from ..core.reason_codes import ReasonCode
from ..core.recipe import Exemplar
from ..core.types import Box, Image, Size
from ..utils.parallel import map_in_order
from .foreground import compute_edge_map
from .geometry import Affine, compute_corners
from .part_locator import PartLocator, PartObservation
from .pose import MIN_POSE_CORRELATION, PoseEstimate, PoseEstimator

REGION_TOLERANCE_RATIO = 0.02
"""How far an aligned region may extend beyond the frame, as a fraction of the frame's longer side."""


@dataclass(frozen=True)
class Aligner:
    """With the default values, it leaves every frame unaligned."""

    pose_estimator: PoseEstimator | None = None
    max_rotation_degrees: float = 180.0
    part_locator: PartLocator | None = None
    """Set if the recipe has no boxes, and its good exemplars show a part on a plain background."""

    @classmethod
    def fit(
        cls,
        exemplars: Sequence[Exemplar],
        read: Callable[[Exemplar], Image],
        *,
        has_free_pose: bool,
        crops_to_part: bool,
    ) -> "Aligner":
        """Fit to good `exemplars` of one size, the reference first, for a recipe without boxes.

        Any rotation is followed with `has_free_pose`, and otherwise only if the exemplars lie at varying angles.
        `read` returns uint8 images.
        """
        frame_size = exemplars[0].size
        estimator = PoseEstimator.from_reference(read(exemplars[0]), frame_size)
        upright_estimator = replace(estimator, searches_all_angles=False)

        def observe_exemplar(exemplar: Exemplar) -> list[PartObservation]:
            edge_map = compute_edge_map(image := read(exemplar))
            return [PartObservation(edge_map, each.estimate_pose(image)) for each in (estimator, upright_estimator)]

        at_any_angle, upright = zip(*map_in_order(observe_exemplar, exemplars))
        rotation_degrees = _find_max_rotation([observation.estimate for observation in at_any_angle[1:]])
        if has_free_pose or rotation_degrees:
            locator = PartLocator.fit(at_any_angle, frame_size, has_free_pose=True) if crops_to_part else None
            return cls(estimator, 180.0 if has_free_pose else 2 * rotation_degrees, locator)
        locator = PartLocator.fit(upright, frame_size, has_free_pose=False) if crops_to_part else None
        return cls(upright_estimator if locator and locator.is_rigid else None, part_locator=locator)

    def align(self, image: Image, regions: Sequence[Box]) -> tuple[Affine | None, UserError | None]:
        """Return the transform from the tiler's window to `image`, or None if it is not aligned, and any error."""
        locator, error = self.part_locator, None
        estimate = self.pose_estimator.estimate_pose(image) if self.pose_estimator else None
        # A part with a usual position is scored there if it is not found, so a badly broken one is `nok`.
        if estimate and (locator is None or locator.has_free_pose):
            error = self._find_error(estimate, Size.of(image), regions)
        if locator:
            return locator.locate(image, estimate), error
        return estimate.pose if estimate and not error else None, error

    def _find_error(self, estimate: PoseEstimate, size: Size, regions: Sequence[Box]) -> UserError | None:
        if estimate.correlation < MIN_POSE_CORRELATION:
            return UserError(
                f"The part was not found: correlation {estimate.correlation:.2f} with the reference is below the "
                f"minimum {MIN_POSE_CORRELATION}. Check that the part is in view, and that this is its recipe.",
                ReasonCode.PART_NOT_FOUND,
            )
        if abs(estimate.angle_degrees) > self.max_rotation_degrees:
            return UserError(
                f"The part is rotated by {abs(estimate.angle_degrees):.0f} degrees, and the maximum is "
                f"{self.max_rotation_degrees:.0f}. If that is acceptable, run `siamese-edge recipe set --locate yes`.",
                ReasonCode.PART_ROTATED,
            )
        tolerance_px = REGION_TOLERANCE_RATIO * max(size)
        for region in regions:
            x, y, _ = estimate.pose @ compute_corners(region)
            if max(-x.min(), -y.min(), x.max() - size.width, y.max() - size.height) > tolerance_px:
                return UserError(
                    f"The region {','.join(map(str, region))} of the located part extends outside the image. "
                    "Move the part, the camera or the region.",
                    ReasonCode.REGION_OUTSIDE_IMAGE,
                )
        return None


def _find_max_rotation(estimates: Sequence[PoseEstimate]) -> float:
    """Return the largest rotation in degrees if good parts lie at varying angles, and otherwise 0."""
    rotated_count = sum(
        abs(estimate.angle_degrees) > 15 and estimate.unaligned_correlation < estimate.correlation - 0.1
        for estimate in estimates
    )
    if rotated_count < max(2, len(estimates) / 3) or min(estimate.correlation for estimate in estimates) < 0.8:
        return 0.0
    return max(abs(estimate.angle_degrees) for estimate in estimates)
