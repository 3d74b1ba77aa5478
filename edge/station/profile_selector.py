"""Resolves the profile `auto` to `fast` or `accurate` for a new revision."""

import math
import time
from dataclasses import dataclass, replace

from ..core.errors import UserError
from ..core.reason_codes import ReasonCode
from ..core.recipe import Profile, ProfileChoice, Recipe
from ..inspection.inspector import Inspector
from ..model.interface import Backend
from ..storage.image_store import ImageStore
from .gallery_builder import GalleryBuilder
from .separation import MIN_FAULT_COUNT, describe_separation, is_separation_sufficient

MAX_DEADLINE_FRACTION = 0.5
"""The fraction of trigger.deadline_ms that an `accurate` inspection may take. The rest is for capture and load."""
MAX_TIMING_RUNS = 3


@dataclass(frozen=True)
class ProfileSelector:
    builder: GalleryBuilder
    images: ImageStore
    deadline_ms: float

    def build_inspector(self, recipe: Recipe, backend: Backend) -> Inspector:
        """Build `recipe`. Under `auto`, the inspector's recipe has the new `profile_choice`.

        To prevent flipping, `accurate` returns to `fast` at most once: when the recipe first has MIN_FAULT_COUNT
        fault exemplars.
        """
        if recipe.settings.profile != "auto" or not recipe.exemplars:
            return self._build(recipe, backend)
        if not any(exemplar.is_good for exemplar in recipe.exemplars):
            choice = ProfileChoice(profile="fast", reason="the recipe has no good exemplars", is_provisional=True)
            return self._build(_set_choice(recipe, choice), backend)
        previous = recipe.settings.profile_choice or ProfileChoice(profile="fast", reason="", is_provisional=True)
        has_few_faults = sum(not exemplar.is_good for exemplar in recipe.exemplars) < MIN_FAULT_COUNT
        if previous.profile == "accurate" and (has_few_faults or not previous.is_provisional):
            return self._build(recipe, backend)
        is_provisional = previous.is_provisional and has_few_faults
        return self._select(recipe, backend, previous.model_copy(update={"is_provisional": is_provisional}))

    def _select(self, recipe: Recipe, backend: Backend, previous: ProfileChoice) -> Inspector:
        """Select `fast` if it is sufficient, and otherwise `accurate` if that is available and meets the deadline."""
        latency_ms, max_latency_ms = previous.accurate_latency_ms, MAX_DEADLINE_FRACTION * self.deadline_ms

        def apply_choice(profile: Profile, reason: str) -> Recipe:
            changes = {"profile": profile, "reason": reason, "accurate_latency_ms": latency_ms}
            return _set_choice(recipe, previous.model_copy(update=changes))

        fast_gallery = self.builder.load_or_build(apply_choice("fast", ""), backend)
        assert fast_gallery
        reason = describe_separation(fast_gallery)
        if fast_gallery.scorers[0].grid == (1, 1):
            return Inspector(apply_choice("fast", "the encoder classifies whole images"), fast_gallery, backend)
        if is_separation_sufficient(fast_gallery):
            return Inspector(apply_choice("fast", reason), fast_gallery, backend)
        if backend.bundle.transformer is None:
            reason += ", but the station's encoder has no transformer (`recipe set --profile accurate` adds it)"
            return Inspector(apply_choice("fast", reason), fast_gallery, backend)
        if previous.profile == "accurate":
            return self._build(apply_choice("accurate", reason), backend)
        if latency_ms is None or latency_ms <= max_latency_ms:
            try:
                inspector = self._build(apply_choice("accurate", reason), backend)
            except UserError as error:
                if error.reason_code != ReasonCode.TOO_MANY_TILES:
                    raise
                reason += ", but accurate would need too many tiles"
                return Inspector(apply_choice("fast", reason), fast_gallery, backend)
            latency_ms = self._measure_latency_ms(inspector, max_latency_ms)
            if latency_ms <= max_latency_ms:
                return Inspector(apply_choice("accurate", reason), inspector.gallery, backend)
        reason += (
            f", but accurate takes {latency_ms:g} ms per frame on this device, and trigger.deadline_ms="
            f"{self.deadline_ms:g} allows {max_latency_ms:g} ms"
        )
        return Inspector(apply_choice("fast", reason), fast_gallery, backend)

    def _build(self, recipe: Recipe, backend: Backend) -> Inspector:
        return Inspector(recipe, self.builder.load_or_build(recipe, backend), backend)

    def _measure_latency_ms(self, inspector: Inspector, target_ms: float) -> float:
        """Return the shortest time to inspect the largest usable good exemplar. Stop once it is within `target_ms`.

        On the CPU, a run counts with the lower of its wall and CPU time, so that other processes do not decide.
        """
        clocks = [time.perf_counter, *([time.process_time] if inspector.backend.name.startswith("cpu") else [])]
        error_message = None
        for exemplar in sorted(inspector.recipe.baseline_exemplars, key=lambda item: -math.prod(item.size)):
            image, latency_ms = self.images.read_exemplar(exemplar), math.inf
            for _ in range(MAX_TIMING_RUNS):
                start_times = [clock() for clock in clocks]
                error_message = inspector.inspect(image).reason
                latency_ms = min(latency_ms, *(1000 * (clock() - start) for clock, start in zip(clocks, start_times)))
                if error_message or latency_ms <= target_ms:
                    break
            if not error_message:
                return round(latency_ms, 1)
        raise UserError(f"The profile accurate cannot inspect any good exemplar: {error_message}")


def _set_choice(recipe: Recipe, choice: ProfileChoice) -> Recipe:
    return replace(recipe, settings=recipe.settings.model_copy(update={"profile_choice": choice}))
