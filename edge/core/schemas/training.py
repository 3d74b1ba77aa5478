"""The keys of a training run's metrics.json and encoder.json. All rates are in percent."""

from typing import Literal, TypedDict


class ErrorRatesPayload(TypedDict):
    false_accepts: float
    false_rejects: float


class ClusteringPayload(TypedDict):
    clusters: int
    purity: float
    nmi: float
    ari: float


class SubsetPayload(TypedDict):
    images: int
    classes: list[str]


class EvaluationPayload(TypedDict):
    """The metrics on the test set. The three mappings are keyed by the false accept rate, such as "7.5"."""

    top1: float
    knn: float
    pair_accuracy: float
    precision: float
    recall: float
    f1: float
    threshold: float
    eer: float
    auroc: float
    false_rejects_at: dict[str, float]
    true_accepts_at: dict[str, float]
    at_validation_thresholds: dict[str, ErrorRatesPayload]
    clustering: ClusteringPayload


class BaselinePayload(TypedDict, total=False):
    untrained_top1: float
    """Present only for a pretrained network."""


class TrainingMetricsPayload(EvaluationPayload, BaselinePayload):
    """metrics.json"""

    version: Literal[1]
    epochs: int
    best_epoch: int
    """Counted from 1."""
    stopped: str | None
    """The reason if the run ended before its last epoch."""
    devices: int
    split: dict[str, SubsetPayload]
    """Keyed by "train", "validation" and "test"."""


class EncoderMetadataPayload(TypedDict):
    """encoder.json"""

    name: str
    metric: Literal["euclidean", "cosine", "l1"]
