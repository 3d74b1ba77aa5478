"""A complete training run: load the data, train, evaluate, and write the encoder, metrics.json and report.html."""

import hashlib
import json
import logging
from pathlib import Path

import cv2
import keras
import numpy as np

from ..edge.core.schemas.training import BaselinePayload, SubsetPayload, TrainingMetricsPayload
from ..edge.core.types import Size
from ..edge.utils.files import write_atomically
from .config import TrainingConfig
from .data.dataset import ImageSet, Split
from .data.loading import load_split
from .distances import DISTANCES
from .evaluation import compute_top1_percent, evaluate_encoder, find_neighbor_labels
from .models.encoder import SAMPLES_DIRECTORY_NAME, KerasEncoder
from .models.networks import POOLED_FEATURES_LAYER, build_network
from .report import render_training_report
from .trainer import Embedder, Trainer, create_distribution_strategy

logger = logging.getLogger(__name__)

CALIBRATION_SAMPLE_COUNT = 64


def run_training(config: TrainingConfig, data_path: Path, output_directory: Path) -> TrainingMetricsPayload:
    """Return the content of metrics.json. Resumes if `output_directory` holds a checkpoint of the same run."""
    output_directory.mkdir(parents=True, exist_ok=True)
    keras.utils.set_random_seed(config.seed)
    strategy, distance = create_distribution_strategy(), DISTANCES[config.distance]
    with strategy.scope():
        model = build_network(config.network)
    _, height, width, _ = model.input_shape
    split = load_split(data_path, Size(width, height), config.split, config.seed)
    subsets = {"train": split.train, "validation": split.validation, "test": split.test}
    sizes = (f"{name}: {len(subset)} images of {len(subset.class_names)} classes" for name, subset in subsets.items())
    logger.info(", ".join(sizes))

    initial_weights = model.get_weights()
    trainer = Trainer(model, config, split, strategy)
    progress = trainer.fit(output_directory / "checkpoint.npz", _compute_run_id(config, split))
    KerasEncoder(model, config.name, distance.metric).save(output_directory)
    _write_calibration_samples(split.train, output_directory / SAMPLES_DIRECTORY_NAME)
    write_atomically(output_directory / "config.yaml", config.to_yaml().encode())

    logger.info("Testing.")
    evaluation = evaluate_encoder(Embedder(model), split, distance)
    baseline = BaselinePayload()
    if config.network.kind == "trunk":  # the other networks start from random weights
        model.set_weights(initial_weights)
        embed_untrained = Embedder(keras.Model(model.input, model.get_layer(POOLED_FEATURES_LAYER).output))
        neighbor_labels = find_neighbor_labels(embed_untrained, split, distance.metric)
        baseline["untrained_top1"] = compute_top1_percent(neighbor_labels, split.test.labels)
    metrics: TrainingMetricsPayload = {
        "version": 1,
        **evaluation.to_payload(),
        **baseline,
        "epochs": len(progress.history),
        "best_epoch": progress.best_epoch_index + 1,
        "stopped": progress.stop_reason,
        "devices": strategy.num_replicas_in_sync,
        "split": {
            name: SubsetPayload(images=len(subset), classes=subset.class_names) for name, subset in subsets.items()
        },
    }
    write_atomically(output_directory / "metrics.json", json.dumps(metrics, indent=2).encode())
    report = render_training_report(config, progress, evaluation, metrics)
    write_atomically(output_directory / "report.html", report.encode())
    return metrics


def _compute_run_id(config: TrainingConfig, split: Split) -> str:
    """Hash the configuration and the data, so that a checkpoint resumes only the run that wrote it."""
    digest = hashlib.sha256(config.model_dump_json().encode())
    for subset in (split.train, split.validation):
        digest.update(subset.images.tobytes() + subset.labels.tobytes())
    return digest.hexdigest()


def _write_calibration_samples(dataset: ImageSet, directory: Path) -> None:
    """Write random training images as PNG files, on which `export` fits the INT8 ranges."""
    indices = np.random.default_rng(0).permutation(len(dataset))[:CALIBRATION_SAMPLE_COUNT]
    for index, image in enumerate(dataset.images[indices]):
        write_atomically(directory / f"{index}.png", cv2.imencode(".png", image[..., ::-1])[1].tobytes())
