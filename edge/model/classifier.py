"""Open-set nearest-neighbor classification of a fault."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.result import Match
from ..core.types import UNKNOWN, Float32Array


def fuse_fault_distances(distances_by_scorer: Sequence[Float32Array]) -> Float32Array:
    """Return the mean of the scorers' distances to the fault exemplars. Each array has shape (n, fault exemplars)."""
    return np.mean(distances_by_scorer, axis=0)


@dataclass(frozen=True)
class FaultClassifier:
    labels: tuple[str, ...] = ()
    """One for each fault exemplar, in the order of the rows of `MatcherSpec.fault_descriptors`."""
    exemplar_ids: tuple[str, ...] = ()
    open_set_threshold: float | None = None
    """A fault farther than this from every fault exemplar is `unknown`. None: there is no limit."""

    def classify(self, distances_by_scorer: Sequence[Float32Array]) -> tuple[tuple[Match, ...], str]:
        """Return the nearest exemplar of each fault, by increasing distance, and the predicted label.

        `distances_by_scorer` holds each scorer's `TileOutput.fault_distances`, of shape (1, fault exemplars).
        """
        distances = fuse_fault_distances(distances_by_scorer)[0, : len(self.labels)]
        match_by_label: dict[str, Match] = {}
        for index in distances.argsort(kind="stable").tolist():
            if (label := self.labels[index]) not in match_by_label:
                match_by_label[label] = Match(label, round(float(distances[index]), 4), self.exemplar_ids[index])
        matches = tuple(match_by_label.values())
        is_known = matches and (self.open_set_threshold is None or matches[0].distance <= self.open_set_threshold)
        return matches, matches[0].fault if is_known else UNKNOWN
