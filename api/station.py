"""The public Python interface to a station. It shares its directory, revisions and verdicts with the commands."""

import os
import threading
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from ..deploy.stations import init_station, open_station
from ..deploy.transformer import add_transformer
from ..edge.core.confirmation import ConfirmationRequiredError
from ..edge.core.errors import UserError
from ..edge.core.recipe import Exemplar, ProfileSetting, Recipe
from ..edge.core.result import Result
from ..edge.inspection.batch import inspect_file
from ..edge.inspection.inspector import Inspector
from ..edge.station.draft import Draft
from ..edge.station.labeled_image import LabeledImage
from ..edge.storage.audit import get_local_user
from ..edge.utils.images import expand_directories, validate_image
from ..edge.utils.parallel import map_in_order

PathInput = str | os.PathLike[str]
Picture = NDArray[np.uint8] | NDArray[np.uint16] | PathInput
"""An image file, or a frame of shape (height, width), (height, width, 3) in BGR or (height, width, 4) in BGRA."""


@dataclass
class _Transaction:
    draft: Draft
    force: bool


class Station:
    """Thread-safe. Each inspection uses the latest revision, whichever process committed it.

    A change that would pass a fault exemplar, or relabel a fault as good, raises ConfirmationRequiredError unless
    `force` is set.
    """

    def __init__(self, folder: PathInput | None = None, recipe: str | int | None = None) -> None:
        """Open the station in `folder`, or the default station. Without `recipe`, follow the active recipe."""
        self._station = open_station(None if folder is None else Path(folder))
        self._recipe_number = None if recipe is None else self._station.load_recipe(recipe).number
        self._cached_inspector: tuple[int, Inspector] | None = None
        """The station's change counter, and the inspector that was loaded at that value."""
        self._inspector_lock = threading.Lock()
        self._thread_state = threading.local()

    @classmethod
    def create(
        cls, folder: PathInput, encoder: PathInput | None = None, *, profile: ProfileSetting = "auto"
    ) -> "Station":
        """Create a station with the stock encoder, or with the bundle in the directory `encoder`.

        `profile` is that of its first recipe.
        """
        return cls(init_station(Path(folder), None if encoder is None else Path(encoder), profile=profile).directory)

    @property
    def recipe(self) -> Recipe:
        """The latest revision."""
        return self._station.load_recipe(self._recipe_number)

    def teach(
        self,
        pictures: Picture | Iterable[Picture],
        label: str,
        box: tuple[int, int, int, int] | None = None,
        *,
        group: str | None = None,
        check: bool = False,
        force: bool = False,
    ) -> list[Exemplar]:
        """Teach images as "good" or as a fault, all or none. With `check` they become check parts instead.

        `box` is the fault's (x, y, width, height) in pixels. Images with the same `group` show one physical part.
        """
        images = (LabeledImage(image, label, box, group) for image in _iterate_images(pictures))
        with self._edit_recipe(force) as draft:
            exemplars = draft.add_images(images, as_check_parts=check)
            if not exemplars:
                raise UserError("No images are given. Pass a frame, a path, or a list of them.")
        return exemplars

    def remove(self, *ids: str, force: bool = False) -> None:
        """Remove exemplars or check parts, by id or id prefix."""
        with self._edit_recipe(force) as draft:
            draft.remove_images(ids)

    def configure(self, *, force: bool = False, **settings: Any) -> None:
        """Change the recipe's settings, such as `regions=[(0, 0, 200, 100)]` or `escape_cost=2`.

        `profile="accurate"` first adds the pretrained transformer to a station that has none.
        """
        if settings.get("profile") == "accurate":
            add_transformer(self._station)
        with self._edit_recipe(force) as draft:
            draft.update_settings(**settings)

    @contextmanager
    def one_revision(self, *, force: bool = False) -> Generator[None]:
        """Commit this thread's changes in the block as one revision. `force` here or on any call confirms them all."""
        with self._edit_recipe(force):
            yield

    def inspect(self, picture: Picture) -> Result:
        """Inspect one image. An image that cannot be read or inspected gets the verdict "error", with a reason."""
        return _inspect_image(self._get_inspector(), picture)

    def inspect_all(self, pictures: Picture | Iterable[Picture]) -> Iterator[Result]:
        """Inspect images in parallel with the current revision, and yield the results in order."""
        inspector = self._get_inspector()
        return map_in_order(lambda image: _inspect_image(inspector, image), _iterate_images(pictures))

    def _get_inspector(self) -> Inspector:
        with self._inspector_lock:
            change_counter = self._station.get_change_counter()
            if self._cached_inspector is None or self._cached_inspector[0] != change_counter:
                self._cached_inspector = change_counter, self._station.create_inspector(self._recipe_number)
            return self._cached_inspector[1]

    @contextmanager
    def _edit_recipe(self, force: bool) -> Generator[Draft]:
        """Yield this thread's draft. The outermost block commits it."""
        if transaction := getattr(self._thread_state, "transaction", None):
            yield transaction.draft
            transaction.force |= force
            return
        transaction = _Transaction(Draft(self._station, get_local_user(), self._recipe_number), force)
        self._thread_state.transaction = transaction
        try:
            yield transaction.draft
        finally:
            self._thread_state.transaction = None
        try:
            transaction.draft.commit(force=transaction.force)
        except ConfirmationRequiredError as error:
            raise ConfirmationRequiredError(f"{error} To confirm, pass force=True.", error.affected_images) from None


def _iterate_images(images: Picture | Iterable[Picture]) -> Iterator[Any]:
    """Yield each file path or frame. Frames are copied, because a camera library may reuse its buffer."""
    is_frame = isinstance(images, np.ndarray) and (images.ndim < 3 or (images.ndim == 3 and images.shape[2] <= 4))
    is_collection = isinstance(images, Iterable) and not isinstance(images, str) and not is_frame
    for image in cast(Iterable[Picture], images) if is_collection else [images]:
        if isinstance(image, str | os.PathLike):
            yield from map(Path, expand_directories([os.fspath(image)]))
        else:
            yield image.copy() if isinstance(image, np.ndarray) else image


def _inspect_image(inspector: Inspector, image: Picture) -> Result:
    if isinstance(image, str | os.PathLike):
        return inspect_file(inspector, os.fspath(image))
    try:
        return inspector.inspect(validate_image(image, "The frame"), "frame")
    except UserError as error:
        return inspector.create_error_result("frame", str(error), error.reason_code)
