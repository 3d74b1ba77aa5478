"""The training loop. All branches of the Siamese network share one model, so a batch takes one forward pass."""

import logging
import math
from collections.abc import Callable, Iterator
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from tqdm import tqdm

from ..edge.core.errors import UserError
from .checkpoint import EpochMetrics, TrainingProgress, load_checkpoint, save_checkpoint
from .config import TrainingConfig
from .data.batches import BatchSampler, stream_batches
from .data.dataset import EmbeddedSubset, Split
from .distances import DISTANCES, Tensor
from .losses import LOSSES
from .margins import compute_margin
from .metrics import EvaluationPairs
from .miners import MINERS, Batch

logger = logging.getLogger(__name__)

MIN_RELATIVE_SPREAD = 1e-3
"""Embeddings count as collapsed if their deviation from their mean is at most this fraction of their norm."""
MAX_EMBEDDING_VALUE = 1e15
"""Sums of squares of larger values can overflow float32."""


class TrainingDivergedError(UserError):
    """The loss or the embeddings are not finite, or the embeddings have collapsed."""


def create_distribution_strategy() -> tf.distribute.Strategy:
    """Return a strategy over all visible GPUs, or the default strategy. Build the model within its scope."""
    has_multiple_gpus = len(tf.config.list_logical_devices("GPU")) > 1
    return tf.distribute.MirroredStrategy() if has_multiple_gpus else tf.distribute.get_strategy()


class Embedder:
    """Runs a model in inference mode on (n, height, width, 3) uint8 images, in batches of about 1 MB."""

    def __init__(self, model: keras.Model) -> None:
        signature = [tf.TensorSpec(model.input_shape, tf.uint8)]
        self._embed_batch = tf.function(lambda images: model(tf.cast(images, tf.float32)), input_signature=signature)

    def __call__(self, images: np.ndarray) -> np.ndarray:
        batch_size = max(1, 2**20 // images[0].size)
        starts = range(0, len(images), batch_size)
        return np.concatenate([self._embed_batch(images[start : start + batch_size]) for start in starts])


class DistributedTrainStep:
    """Adam with cosine decay. Each replica receives its own batch, and the replicas' gradients are averaged."""

    def __init__(
        self,
        model: keras.Model,
        compute_loss: Callable[[Tensor, Tensor], Tensor],
        learning_rate: float,
        step_count: int,
        strategy: tf.distribute.Strategy,
    ) -> None:
        """`compute_loss` takes a batch and the margin. The learning rate reaches 0 after `step_count` steps."""
        self.strategy, weights = strategy, model.trainable_variables
        with strategy.scope():
            self.optimizer = keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(learning_rate, step_count))  # pyright: ignore
            self.optimizer.build(weights)

        def run_replica_step(batch: Tensor, margin: Tensor) -> Tensor:
            with tf.GradientTape() as tape:
                loss = compute_loss(batch, margin) / strategy.num_replicas_in_sync
            self.optimizer.apply(tape.gradient(loss, weights), weights)
            return loss

        self._run_step = tf.function(lambda *args: strategy.reduce("SUM", strategy.run(run_replica_step, args), None))

    def run_steps(self, batches: tf.data.Dataset, margin: float) -> Iterator[float]:
        """Train on `batches`, one per replica and step, and yield each step's loss."""
        for batch in self.strategy.distribute_datasets_from_function(lambda _: batches):
            yield float(self._run_step(batch, tf.constant(margin, tf.float32)))


def create_loss_function(model: keras.Model, config: TrainingConfig) -> Callable[[Batch, Tensor], Tensor]:
    """Compose the configured distance, miner and loss into a function of a batch and the margin."""

    def compute_loss(batch: Batch, margin: Tensor) -> Tensor:
        embeddings = model(tf.cast(batch.images, tf.float32), training=True)
        distances = DISTANCES[config.distance].compute_matrix(embeddings)
        positive_pairs, negative_pairs = MINERS[config.miner](distances, batch, margin)
        return LOSSES[config.loss](
            tf.gather_nd(distances, positive_pairs), tf.gather_nd(distances, negative_pairs), margin
        )

    return compute_loss


class Trainer:
    def __init__(
        self, model: keras.Model, config: TrainingConfig, split: Split, strategy: tf.distribute.Strategy
    ) -> None:
        self.model, self.config, self.distance = model, config, DISTANCES[config.distance]
        self.embedder = Embedder(model)
        self.sampler = BatchSampler(split.train, config.stream, config.augment, self.distance.metric)
        self.validation_pairs = EvaluationPairs.sample(split.validation, split.train)
        self.train_step = DistributedTrainStep(
            model, create_loss_function(model, config), config.learning_rate, config.epochs * config.steps, strategy
        )

    def fit(self, checkpoint_path: Path, run_id: str) -> TrainingProgress:
        """Train, or resume from `checkpoint_path`. The model ends with the weights of its best validation epoch."""
        config, variables = self.config, [*self.model.variables, *self.train_step.optimizer.variables]
        progress = load_checkpoint(checkpoint_path, run_id, variables)
        if progress.history:
            logger.info("Resuming after epoch %d.", len(progress.history))
        while len(progress.history) < config.epochs and not progress.stop_reason:
            try:
                metrics = self._run_epoch(len(progress.history))
            except TrainingDivergedError as error:
                if not progress.history:
                    raise
                progress = progress.mark_stopped(str(error), has_diverged=True)
            else:
                logger.info("epoch %d/%d  %s", len(progress.history) + 1, config.epochs, metrics)
                progress = progress.add_epoch(metrics, self.model.get_weights())
                if progress.best_epoch_index + config.patience < len(progress.history) < config.epochs:
                    progress = progress.mark_stopped(
                        f"Stopped early: validation has not improved for {config.patience} epochs."
                    )
            save_checkpoint(checkpoint_path, run_id, variables, progress)
        if progress.stop_reason:
            logger.warning("%s Keeping epoch %d.", progress.stop_reason, progress.best_epoch_index + 1)
        self.model.set_weights(progress.best_weights)
        return progress

    def _run_epoch(self, epoch_index: int) -> EpochMetrics:
        config, losses = self.config, []
        rng = np.random.default_rng([config.seed, epoch_index])  # per epoch, so a resumed run samples the same batches

        def embed_subset() -> EmbeddedSubset:
            indices = self.sampler.sample_subset(rng)
            subset = self.sampler.dataset[indices]
            return EmbeddedSubset(self._embed_images(subset.images, epoch_index), subset.labels, indices)

        margin = compute_margin(epoch_index, config.epochs, config.margin, self.distance, embed_subset)
        with tqdm(total=config.steps, desc=f"epoch {epoch_index + 1}", leave=False, disable=None) as progress_bar:
            while remaining_steps := config.steps - len(losses):
                step_count = min(remaining_steps, config.stream.mine_every or remaining_steps)
                batch_count = step_count * self.train_step.strategy.num_replicas_in_sync
                batches = stream_batches(self.sampler.create_batch_function(embed_subset), batch_count, rng)
                for loss in self.train_step.run_steps(batches, margin):
                    if not math.isfinite(loss):
                        raise TrainingDivergedError(
                            f"The loss became NaN or infinite in epoch {epoch_index + 1}. "
                            f"Lower learning_rate ({config.learning_rate:g})."
                        )
                    losses.append(loss)
                    progress_bar.update()
        embeddings = self._embed_images(self.validation_pairs.dataset.images, epoch_index)
        distances = self.validation_pairs.compute_distances(embeddings, self.distance)
        return EpochMetrics(
            loss=float(np.mean(losses)),
            margin=margin,
            mean_positive_distance=float(distances.positive.mean()),
            mean_negative_distance=float(distances.negative.mean()),
            equal_error_rate=distances.equal_error_rate,
        )

    def _embed_images(self, images: np.ndarray, epoch_index: int) -> np.ndarray:
        """Return (n, channels) embeddings, or raise `TrainingDivergedError` if they overflow or have collapsed."""
        embeddings = self.embedder(images)
        remedy = f"Lower learning_rate ({self.config.learning_rate:g})"
        if not (np.abs(embeddings) < MAX_EMBEDDING_VALUE).all():
            raise TrainingDivergedError(f"The embeddings became NaN or infinite in epoch {epoch_index + 1}. {remedy}.")
        if np.linalg.norm(embeddings - embeddings.mean(axis=0)) <= MIN_RELATIVE_SPREAD * np.linalg.norm(embeddings):
            raise TrainingDivergedError(
                f"The embeddings collapsed to one point in epoch {epoch_index + 1}. {remedy}, or set miner=semi-hard."
            )
        return embeddings
