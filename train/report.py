"""The training report: one HTML page with embedded charts and images."""

from dataclasses import dataclass
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.manifold import TSNE
from sklearn.metrics import confusion_matrix

from ..edge.core.schemas.training import TrainingMetricsPayload
from ..edge.core.types import Image
from ..edge.utils.report import create_chart, escape_mathtext, render_report
from .checkpoint import TrainingProgress
from .config import TrainingConfig
from .data.dataset import ImageSet
from .distances import DISTANCES
from .evaluation import Evaluation

MAX_SHOWN_PAIRS = 8
MAX_SHOWN_CLUSTERS = 12
MAX_SHOWN_CLUSTER_MEMBERS = 12
MAX_LABELED_CLASSES = 20
"""Charts with more classes omit the class names."""


@dataclass(frozen=True)
class ImageStrip:
    """Several images concatenated horizontally into one BGR image."""

    image: Image
    caption: str


def render_training_report(
    config: TrainingConfig, progress: TrainingProgress, evaluation: Evaluation, metrics: TrainingMetricsPayload
) -> str:
    pairs, distances = evaluation.test_pairs, evaluation.test_distances
    return render_report(
        Path(__file__).with_suffix(".html"),
        title=f"Training report: {config.name}",
        config=config,
        progress=progress,
        metrics=metrics,
        training_charts=_plot_training_history(progress),
        pair_charts=_plot_verification_charts(evaluation),
        class_charts=[_plot_confusion_matrix(evaluation), _plot_tsne(evaluation, config)],
        hardest_positives=_create_pair_strips(
            pairs.dataset, pairs.positive_pairs, distances.positive, np.argsort(-distances.positive)
        ),
        hardest_negatives=_create_pair_strips(
            pairs.dataset, pairs.negative_pairs, distances.negative, np.argsort(distances.negative)
        ),
        clusters=_create_cluster_strips(evaluation),
    )


def _plot_training_history(progress: TrainingProgress) -> list[Figure]:
    history, figures = progress.history, []
    series_by_title = {
        "Loss": {"training": [epoch.loss for epoch in history]},
        "Margin": {"margin": [epoch.margin for epoch in history]},
        "Same and different distances (validation mean)": {
            "same": [epoch.mean_positive_distance for epoch in history],
            "different": [epoch.mean_negative_distance for epoch in history],
        },
        "Equal error rate (%)": {"validation": [100 * epoch.equal_error_rate for epoch in history]},
    }
    for title, series in series_by_title.items():
        figure, axes = create_chart(title, "epoch")
        for label, values in series.items():
            axes.plot(range(1, len(history) + 1), values, marker=".", label=label)
        axes.axvline(progress.best_epoch_index + 1, color="gray", linestyle=":", label="best epoch")
        axes.set_ylim(0, 1.1 * max(map(max, series.values())) or 1)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.legend()
        figures.append(figure)
    return figures


def _plot_verification_charts(evaluation: Evaluation) -> list[Figure]:
    distances, threshold = evaluation.test_distances, evaluation.validation_distances.best_threshold
    thresholds = np.linspace(0, max(distances.positive.max(), distances.negative.max()), 120)
    rates, curve = distances.compute_rates(thresholds), distances.roc_curve
    operating_point = distances.compute_rates(threshold)

    histogram, histogram_axes = create_chart("Distances of the test pairs", "distance", "density")
    for label, values in (("same", distances.positive), ("different", distances.negative)):
        histogram_axes.hist(values, list(thresholds[::2]), density=True, alpha=0.6, label=label)
    sweep, sweep_axes = create_chart("Threshold sweep", "threshold", "%")
    for label in ("accuracy", "precision", "recall", "f1"):
        sweep_axes.plot(thresholds, 100 * getattr(rates, label), label=label)
    for axes in (histogram_axes, sweep_axes):
        axes.axvline(threshold, color="gray", linestyle=":", label="validation threshold")

    roc, roc_axes = create_chart("ROC", "false accepts (%)", "true accepts (%)")
    det, det_axes = create_chart("False accepts against false rejects", "false accepts (%)", "false rejects (%)")
    for axes, rate_name in ((roc_axes, "recall"), (det_axes, "false_reject_rate")):
        axes.plot(100 * curve.false_accept_rate, 100 * getattr(curve, rate_name))
        x, y = operating_point.false_accept_rate, getattr(operating_point, rate_name)
        axes.plot(100 * x, 100 * y, "o", label="validation threshold")
    max_rate = max(
        0.02, 3 * distances.equal_error_rate, operating_point.false_accept_rate, operating_point.false_reject_rate
    )
    axis_limit = min(100, 120 * max_rate)
    det_axes.plot([0, 100], [0, 100], color="gray", linestyle=":", label="equal errors")
    det_axes.set(xlim=(0, axis_limit), ylim=(0, axis_limit))
    for axes in (histogram_axes, sweep_axes, roc_axes, det_axes):
        axes.legend()
    return [histogram, sweep, roc, det]


def _plot_confusion_matrix(evaluation: Evaluation) -> Figure:
    predicted_labels = evaluation.neighbor_labels[:, 0]
    labels = np.union1d(evaluation.test_labels, predicted_labels)
    counts = confusion_matrix(evaluation.test_labels, predicted_labels, labels=labels)
    figure, axes = create_chart("Confusion matrix", "class of the nearest neighbor", "true class")
    axes.imshow(counts, cmap="Blues", aspect="auto")
    if len(labels) <= MAX_LABELED_CLASSES:
        names = [escape_mathtext(evaluation.test_pairs.dataset.classes[label]) for label in labels]
        axes.set_xticks(range(len(names)), names, rotation=45, ha="right")
        axes.set_yticks(range(len(names)), names)
        for row, column in np.argwhere(counts):
            color = "white" if counts[row, column] > counts.max() / 2 else "black"
            axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=color, fontsize=8)
    return figure


def _plot_tsne(evaluation: Evaluation, config: TrainingConfig) -> Figure:
    subset, metric = evaluation.clustered_subset, DISTANCES[config.distance].metric
    perplexity = min(30, (len(subset.labels) - 1) / 3)
    points = TSNE(perplexity=perplexity, metric=metric, init="random", random_state=0).fit_transform(subset.embeddings)
    figure, axes = create_chart("t-SNE of the test embeddings")
    labels = np.unique(subset.labels)
    colormap = matplotlib.colormaps["tab10" if len(labels) <= 10 else "tab20"]
    handles = [
        axes.scatter(*points[subset.labels == label].T, s=10, color=colormap(index % colormap.N))
        for index, label in enumerate(labels)
    ]
    axes.set(xticks=[], yticks=[])
    if len(labels) <= MAX_LABELED_CLASSES:
        names = [escape_mathtext(evaluation.test_pairs.dataset.classes[label]) for label in labels]
        figure.legend(handles, names, loc="outside right center", fontsize=8, frameon=False)
    return figure


def _create_pair_strips(
    dataset: ImageSet, pairs: np.ndarray, distances: np.ndarray, order: np.ndarray
) -> list[ImageStrip]:
    """Return the first pairs in `order`, skipping any that would show an image twice."""
    strips, shown_indices = [], set()
    for index in order:
        if shown_indices.isdisjoint(pairs[index]):
            shown_indices.update(pairs[index])
            pair = dataset[pairs[index]]
            names = " and ".join(pair.classes[label] for label in pair.labels)
            strips.append(_create_strip(pair, f"{names}: {distances[index]:.3g}"))
        if len(strips) == MAX_SHOWN_PAIRS:
            break
    return strips


def _create_cluster_strips(evaluation: Evaluation) -> list[ImageStrip]:
    """Return the largest clusters. Within each, the members outside the majority class come first."""
    strips, subset = [], evaluation.test_pairs.dataset[evaluation.clustered_subset.indices]
    for cluster_id in np.argsort(-np.bincount(evaluation.cluster_ids), kind="stable")[:MAX_SHOWN_CLUSTERS]:
        members = subset[evaluation.cluster_ids == cluster_id]
        majority_label = np.bincount(members.labels).argmax()
        is_majority = members.labels == majority_label
        caption = f"{len(members)} images, {is_majority.sum()} of class {members.classes[majority_label]}"
        shown_members = members[np.argsort(is_majority, kind="stable")[:MAX_SHOWN_CLUSTER_MEMBERS]]
        strips.append(_create_strip(shown_members, caption))
    return strips


def _create_strip(dataset: ImageSet, caption: str) -> ImageStrip:
    gap_px = max(1, dataset.images.shape[2] // 30)
    padded = np.pad(dataset.images[..., ::-1], ((0, 0), (0, 0), (0, gap_px), (0, 0)), constant_values=255)
    return ImageStrip(np.hstack(list(padded)), caption)
