"""The training loop that fine-tunes the pretrained patch encoder on a station's tiles."""

import math
from collections.abc import Sequence
from functools import partial

import keras
import numpy as np
import tensorflow as tf
from tqdm import tqdm

from ..data.batches import stream_batches
from ..distances import Tensor
from ..models.backbone import BACKBONE_LAYER, build_pretrained_encoder
from ..models.encoder import KerasEncoder
from ..models.networks import freeze_layers
from ..trainer import DistributedTrainStep, Embedder, TrainingDivergedError, create_distribution_strategy
from .crops import CropBatch, CropSampler
from .dataset import TrainingTile
from .losses import MemoryBankTensors, compute_patch_loss

DEFAULT_STEP_COUNT = 150
LEARNING_RATE = 3e-4
MARGIN = 0.4
MEMORY_BANK_REFIT_STEPS = 50
MEMORY_BANK_CROP_COUNT = 128
LAST_FROZEN_LAYER = "block2b_add"


def fine_tune_encoder(tiles_by_recipe: Sequence[Sequence[TrainingTile]], step_count: int) -> KerasEncoder:
    """Train one encoder for all recipes. Each batch comes from one recipe, chosen at random."""
    keras.utils.set_random_seed(0)
    rng, strategy = np.random.default_rng(0), create_distribution_strategy()
    with strategy.scope():
        model = build_pretrained_encoder().model
    backbone = model.get_layer(BACKBONE_LAYER)
    freeze_layers(backbone, backbone.get_layer(LAST_FROZEN_LAYER).output)

    def compute_loss(batch: tuple[CropBatch, MemoryBankTensors], margin: Tensor) -> Tensor:
        crops, bank = batch
        return compute_patch_loss(model(tf.cast(crops.images, tf.float32)), crops, bank, margin)

    embedder = Embedder(model)
    train_step = DistributedTrainStep(model, compute_loss, LEARNING_RATE, step_count, strategy)
    samplers = [CropSampler(tiles) for tiles in tiles_by_recipe if tiles]
    with tqdm(total=step_count, leave=False, disable=None) as progress_bar:
        for first_step in range(0, step_count, MEMORY_BANK_REFIT_STEPS):
            bank_crops = [sampler.sample_memory_bank_crops(MEMORY_BANK_CROP_COUNT, rng) for sampler in samplers]
            banks = [MemoryBankTensors.fit(embedder(crops.images), crops, rng) for crops in bank_crops]
            batch_count = min(MEMORY_BANK_REFIT_STEPS, step_count - first_step) * strategy.num_replicas_in_sync
            batches = stream_batches(partial(_sample_batch, samplers, banks), batch_count, rng)
            for loss in train_step.run_steps(batches, MARGIN):
                if not math.isfinite(loss):
                    raise TrainingDivergedError(
                        f"The fine-tuning loss became {loss}, so nothing changed. Try --steps below {step_count}."
                    )
                progress_bar.update()
    return KerasEncoder(model, "fine-tuned")


def _sample_batch(
    samplers: Sequence[CropSampler], banks: Sequence[MemoryBankTensors], rng: np.random.Generator
) -> tuple[CropBatch, MemoryBankTensors]:
    recipe_index = int(rng.integers(len(samplers)))
    return samplers[recipe_index].sample_batch(rng), banks[recipe_index]
