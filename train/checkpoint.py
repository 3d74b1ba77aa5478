"""The state of a training run, saved after each epoch so that the run can resume."""

import json
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..edge.core.errors import UserError
from ..edge.utils.files import atomic_replace
from .distances import Tensor

CHECKPOINT_FORMAT_VERSION = 1


@dataclass(frozen=True)
class EpochMetrics:
    """The mean training loss and the margin of one epoch, and the validation metrics after it."""

    loss: float
    margin: float
    mean_positive_distance: float
    mean_negative_distance: float
    equal_error_rate: float
    """From 0 to 1."""

    @property
    def sort_key(self) -> tuple[float, float]:
        """Lower is better. The distance ratio breaks ties, which are common on a small validation set."""
        return self.equal_error_rate, self.mean_positive_distance / self.mean_negative_distance

    def __str__(self) -> str:
        return (
            f"loss {self.loss:.4f}  margin {self.margin:.2f}  validation: same {self.mean_positive_distance:.3f}, "
            f"different {self.mean_negative_distance:.3f}, equal error rate {self.equal_error_rate:.2%}"
        )


@dataclass(frozen=True)
class TrainingProgress:
    history: tuple[EpochMetrics, ...] = ()
    best_weights: Sequence[np.ndarray] = ()
    stop_reason: str | None = None
    """Set if the run ended before its last epoch."""
    has_diverged: bool = False

    @property
    def best_epoch_index(self) -> int:
        return min(range(len(self.history)), key=lambda index: self.history[index].sort_key)

    def add_epoch(self, metrics: EpochMetrics, weights: Sequence[np.ndarray]) -> "TrainingProgress":
        """Return a copy with one more epoch. `weights` are kept only if that epoch is the best so far."""
        progress = replace(self, history=(*self.history, metrics))
        return replace(progress, best_weights=weights) if progress.best_epoch_index == len(self.history) else progress

    def mark_stopped(self, reason: str, has_diverged: bool = False) -> "TrainingProgress":
        return replace(self, stop_reason=reason, has_diverged=has_diverged)


def save_checkpoint(path: Path, run_id: str, variables: Sequence[Tensor], progress: TrainingProgress) -> None:
    """Write an .npz file atomically: a JSON header, then `variables`, then the best epoch's weights.

    `variables` are all those of the model and the optimizer, including the dropout layers' random state.
    """
    history = [
        [epoch.loss, epoch.margin, epoch.mean_positive_distance, epoch.mean_negative_distance, epoch.equal_error_rate]
        for epoch in progress.history
    ]
    header = json.dumps([CHECKPOINT_FORMAT_VERSION, run_id, history, progress.stop_reason, not progress.has_diverged])
    with atomic_replace(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez(file, np.array(header), *(variable.numpy() for variable in variables), *progress.best_weights)


def load_checkpoint(path: Path, run_id: str, variables: Sequence[Tensor]) -> TrainingProgress:
    """Restore `variables` from `path` and return the saved progress, or an empty one if `path` does not exist."""
    if not path.exists():
        return TrainingProgress()
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            header, *arrays = (archive[name] for name in archive.files)
        version, saved_run_id, history, stop_reason, is_stable = json.loads(str(header))
    except (ValueError, zipfile.BadZipFile):
        raise UserError(f"{path} is damaged. Delete it to train from the start.") from None
    if (version, saved_run_id) != (CHECKPOINT_FORMAT_VERSION, run_id):
        raise UserError(f"{path.parent} holds a run with other settings or data. Give another --out directory.")
    for variable, value in zip(variables, arrays):
        variable.assign(value)
    epochs = tuple(EpochMetrics(*row) for row in history)
    return TrainingProgress(epochs, arrays[len(variables) :], stop_reason, has_diverged=not is_stable)
