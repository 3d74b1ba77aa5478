import itertools
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

from siamese_edge.edge.core.errors import UserError
from siamese_edge.train import trainer as trainer_module
from siamese_edge.train.checkpoint import save_checkpoint
from siamese_edge.train.config import PRESETS_DIRECTORY, load_config
from siamese_edge.train.data.dataset import ImageSet, split_by_part
from siamese_edge.train.distances import DISTANCES
from siamese_edge.train.losses import LOSSES
from siamese_edge.train.miners import MINERS
from siamese_edge.train.models.networks import build_network
from siamese_edge.train.trainer import Trainer, create_distribution_strategy, create_loss_function


def create_trainer(*overrides, model=None):
    """Return a trainer on three classes of noisy patterns. The default model has one dense layer."""
    defaults = ["epochs=3", "steps=6", "augment={}", "split={}", "margin={}", "learning_rate=0.003"]
    config = load_config(PRESETS_DIRECTORY / "digits.yaml", [*defaults, *overrides])
    keras.utils.set_random_seed(config.seed)
    model = model or keras.Sequential(
        [
            keras.Input((4, 4, 3)),
            keras.layers.Rescaling(1 / 255),
            keras.layers.Flatten(),
            keras.layers.Dropout(0.05),
            keras.layers.Dense(4),
        ]
    )
    rng, labels, shape = np.random.default_rng(0), np.arange(90) % 3, model.input_shape[1:]
    images = rng.integers(0, 128, (3, *shape), np.uint8)[labels] + rng.integers(0, 128, (90, *shape), np.uint8)
    split = split_by_part(ImageSet(images, labels, np.arange(90), ("a", "b", "c")), config.split, config.seed)
    return Trainer(model, config, split, create_distribution_strategy())


def test_every_combination_of_distance_loss_and_miner_has_a_gradient():
    trainer = create_trainer("stream.kind=classes")
    batch = trainer.sampler.create_batch_function(None)(np.random.default_rng(0))
    for distance, loss, miner in itertools.product(DISTANCES, LOSSES, MINERS):
        config = trainer.config.model_copy(update={"distance": distance, "loss": loss, "miner": miner})
        with tf.GradientTape() as tape:
            value = create_loss_function(trainer.model, config)(batch, 2.0)
        gradient = tape.gradient(value, trainer.model.trainable_variables[0])
        assert 0 < np.abs(gradient).sum() < np.inf, (distance, loss, miner)


@pytest.mark.parametrize(
    "overrides",
    [
        ["miner=none", "margin={schedule: clusters, hold_epochs: 1}"],
        ["loss=triplet", "miner=none", "stream={kind: offline, subset: 30, mine_every: 4}"],
        ["loss=energy", "distance=l1", "miner=hardest", "stream.kind=classes", "margin.start=8"],
    ],
)
def test_training_increases_ratio_of_negative_to_positive_distances(tmp_path, overrides):
    history = create_trainer("epochs=5", "learning_rate=0.02", *overrides).fit(tmp_path / "checkpoint", "run").history
    ratios = [epoch.mean_negative_distance / epoch.mean_positive_distance for epoch in history]
    assert ratios[-1] > 1.1 * ratios[0]


def test_resumed_run_equals_uninterrupted_run_and_another_seed_differs(tmp_path, monkeypatch):
    expected = create_trainer().fit(tmp_path / "uninterrupted", "run").history

    def save_and_interrupt(*args):
        save_checkpoint(*args)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(trainer_module, "save_checkpoint", save_and_interrupt)
        create_trainer().fit(tmp_path / "interrupted", "run")
    assert create_trainer().fit(tmp_path / "interrupted", "run").history == expected
    assert create_trainer("seed=1").fit(tmp_path / "other", "run").history != expected


def test_foreign_or_damaged_checkpoint_raises_user_error(tmp_path):
    trainer, checkpoint_path = create_trainer("epochs=1"), tmp_path / "checkpoint"
    trainer.fit(checkpoint_path, "run")
    with pytest.raises(UserError, match="other settings or data"):
        trainer.fit(checkpoint_path, "another run")
    checkpoint_path.write_bytes(checkpoint_path.read_bytes()[:100])
    with pytest.raises(UserError, match="damaged"):
        trainer.fit(checkpoint_path, "run")


def test_early_stopping_restores_best_epoch(tmp_path):
    trainer = create_trainer("epochs=200", "steps=2", "patience=2", "learning_rate=0.1")
    progress = trainer.fit(tmp_path / "checkpoint", "run")
    assert "Stopped early" in progress.stop_reason
    assert len(progress.history) == progress.best_epoch_index + 3
    pairs = trainer.validation_pairs
    distances = pairs.compute_distances(trainer.embedder(pairs.dataset.images), trainer.distance)
    assert distances.positive.mean() == pytest.approx(
        progress.history[progress.best_epoch_index].mean_positive_distance
    )


def test_nan_in_first_epoch_raises_user_error(tmp_path):
    with pytest.raises(UserError, match="NaN"):
        create_trainer("learning_rate=1e30").fit(tmp_path / "checkpoint", "run")


def test_collapse_in_first_epoch_raises_user_error(tmp_path):
    trainer = create_trainer("stream={}")
    trainer.model.layers[-1].kernel.assign(np.zeros((48, 4)))
    with pytest.raises(UserError, match="collapsed"):
        trainer.fit(tmp_path / "checkpoint", "run")


def test_collapse_in_later_epoch_stops_run_and_restores_best_epoch(tmp_path, monkeypatch):
    trainer = create_trainer()
    kernel = trainer.model.layers[-1].kernel

    def save_and_collapse(*args):
        save_checkpoint(*args)
        kernel.assign(np.zeros((48, 4)))

    monkeypatch.setattr(trainer_module, "save_checkpoint", save_and_collapse)
    progress = trainer.fit(tmp_path / "checkpoint", "run")
    assert (len(progress.history), progress.has_diverged) == (1, True)
    assert "collapsed to one point in epoch 2" in progress.stop_reason
    assert kernel.numpy().any()


def test_training_keeps_unconnected_kernels_at_zero(tmp_path):
    model = build_network(load_config(PRESETS_DIRECTORY / "chopra.yaml").network)
    create_trainer("epochs=1", "steps=2", "stream={size: 2}", model=model).fit(tmp_path / "checkpoint", "run")
    assert model.get_layer("partly_connected").kernel.numpy().any(axis=(0, 1)).sum() == 198


TWO_REPLICA_SCRIPT = """
import tensorflow as tf
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
import keras
from siamese_edge.train.trainer import DistributedTrainStep

strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
with strategy.scope():
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(2, use_bias=False, kernel_initializer="ones")])
compute_loss = lambda batch, margin: tf.reduce_sum(model(tf.ones((1, 1))) * batch)
train_step = DistributedTrainStep(model, compute_loss, 0.5, 10, strategy)
print(*train_step.run_steps(tf.data.Dataset.from_tensor_slices([[4.0, 0.0], [0.0, -2.0]]), 1.0))
print(*(round(float(weight), 2) for weight in model.get_weights()[0][0]))
"""


def test_replicas_receive_separate_batches_and_update_shared_weights():
    process = subprocess.run([sys.executable, "-c", TWO_REPLICA_SCRIPT], capture_output=True, text=True, check=False)
    assert process.stdout.splitlines() == ["1.0", "0.5 1.5"], process.stderr
