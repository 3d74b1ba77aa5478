"""Tracks requests to switch the recipe, so that no part is judged by the recipe of another product."""

import math
import threading
import time
from dataclasses import dataclass

from ..core.failure import Failure
from ..core.reason_codes import ReasonCode
from ..core.recipe import Recipe


@dataclass(frozen=True, eq=False)
class SwitchRequest:
    recipe_selector: int | str | None
    """The recipe's number or name. None for a malformed request."""

    def matches(self, recipe: Recipe) -> bool:
        return self.recipe_selector in (recipe.number, recipe.name)


class RecipeSwitchTracker:
    """Reports a failure from the request of a switch until the latest request has succeeded. Thread-safe."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe_changed_at = -math.inf
        """Monotonic time at which the active recipe last changed to another number."""
        self._recipe_number = recipe.number
        self._pending_requests: list[SwitchRequest] = []
        self._latest_request: SwitchRequest | None = None
        self._failure: Failure | None = None
        self._lock = threading.Lock()

    def begin_switch(self, recipe_selector: int | str | None) -> SwitchRequest:
        """Call it on the thread that receives the request, before that thread accepts another trigger."""
        with self._lock:
            request = self._latest_request = SwitchRequest(recipe_selector)
            self._pending_requests.append(request)
            self._failure = None
            return request

    def finish_switch(self, request: SwitchRequest, failure: Failure | None = None) -> None:
        with self._lock:
            self._pending_requests.remove(request)
            if failure and request is self._latest_request:
                message = f"The recipe switch failed, so no part is inspected until one succeeds. {failure.message}"
                self._failure = Failure(ReasonCode.RECIPE_SWITCH_FAILED, message)

    def record_activation(self, recipe: Recipe) -> None:
        """Call it before `recipe` goes live. A switch made by another process also ends a failed one."""
        with self._lock:
            if recipe.number != self._recipe_number:
                self._recipe_number, self.recipe_changed_at = recipe.number, time.monotonic()
                if not self._pending_requests:
                    self._failure = None

    def get_failure(self, active_recipe: Recipe) -> Failure | None:
        """Return why `active_recipe` must not judge a part now, or None if it may."""
        with self._lock:
            for request in reversed(self._pending_requests):
                if not request.matches(active_recipe):
                    message = f"The switch to recipe {request.recipe_selector!r} is not complete. Wait for it."
                    return self._failure or Failure(ReasonCode.RECIPE_SWITCH_PENDING, message)
            return self._failure
