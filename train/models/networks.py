"""Whole-image networks. Each maps (batch, height, width, 3) float RGB in 0..255 to (batch, outputs) embeddings.

They use only built-in Keras layers, so a saved model loads without this package.
"""

import keras
import numpy as np
from keras import layers, ops

from ..config import NetworkConfig
from ..distances import Tensor

POOLED_FEATURES_LAYER = "features"
"""The layer with the backbone's pooled feature maps. Its output before training is the baseline `untrained_top1`."""


def build_network(config: NetworkConfig) -> keras.Model:
    builders = {"digits": _build_digits_network, "chopra": _build_chopra_network, "trunk": _build_backbone_network}
    image, embedding = builders[config.kind](config)
    return keras.Model(image, layers.UnitNormalization()(embedding) if config.normalise else embedding)


def freeze_layers(model: keras.Model, last_frozen_output: Tensor) -> None:
    """Freeze the layers that compute `last_frozen_output`, and every batch normalization layer.

    A small dataset would corrupt the pretrained batch statistics.
    """
    keras.Model(model.input, last_frozen_output).trainable = False
    for layer in model.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.trainable = False


def _build_digits_network(config: NetworkConfig) -> tuple[Tensor, Tensor]:
    """Return the input and the output of the Keras Siamese tutorial's network."""
    image = keras.Input((28, 28, 3))
    x = _convert_to_gray(image, min_value=-0.4, max_value=2.8)  # standardizes MNIST to mean 0 and variance 1
    for filter_count in (32, 64):
        x = layers.Conv2D(filter_count, 3, padding="same", activation="relu", kernel_initializer="he_normal")(x)
        x = _apply_shared_dropout(layers.MaxPooling2D()(x), 0.25)
    x = layers.Conv2D(128, 3, padding="same", activation="relu", kernel_initializer="he_normal")(x)
    x = layers.Dense(128, activation="relu", kernel_initializer="he_normal")(layers.GlobalAveragePooling2D()(x))
    initializer = keras.initializers.VarianceScaling(0.02)  # keeps the initial distances below the margin
    return image, layers.Dense(config.outputs, kernel_initializer=initializer)(_apply_shared_dropout(x, 0.5))  # pyright: ignore


def _build_chopra_network(config: NetworkConfig) -> tuple[Tensor, Tensor]:
    """Return the input and the output. Outputs lie in -1..1, so the L1 energy is at most 2 * `config.outputs`."""
    image = keras.Input((56, 46, 3))
    x = _subsample_maps(layers.Conv2D(15, 7)(_convert_to_gray(image, min_value=-1, max_value=1)), (2, 2))
    partly_connected = layers.Conv2D(45, 6, name="partly_connected")
    x = _subsample_maps(partly_connected(x), (4, 3))
    x = layers.Flatten()(layers.Conv2D(250, 5, activation="tanh")(x))
    # A constraint on the variable, unlike one on the layer, is not serialized with the model.
    kernel: Tensor = partly_connected.kernel
    kernel.constraint = _PartialConnectivity()
    kernel.assign(kernel.constraint(kernel))
    return image, layers.Dense(config.outputs, activation="tanh")(x)


def _build_backbone_network(config: NetworkConfig) -> tuple[Tensor, Tensor]:
    """Return the input and the output of the pretrained backbone, with levels P3 to `config.depth` average-pooled."""
    from .backbone import BACKBONE_LAYER, center_pixels, load_backbone  # keras_hub takes seconds to import

    backbone = load_backbone()
    levels = backbone.pyramid_outputs
    outputs = [levels[f"P{level}"] for level in range(3, config.depth + 1)]
    truncated = keras.Model(backbone.input, outputs, name=BACKBONE_LAYER)
    freeze_layers(truncated, levels[f"P{config.frozen}"])
    image = keras.Input((config.height, config.width, 3))
    pooled = [layers.GlobalAveragePooling2D()(feature_map) for feature_map in truncated(center_pixels(image))]
    x = layers.Concatenate(name=POOLED_FEATURES_LAYER)([layers.UnitNormalization()(features) for features in pooled])
    x = layers.BatchNormalization(momentum=0.8, epsilon=1e-4)(x)
    return image, layers.Dense(config.outputs, kernel_initializer="orthogonal")(x)


def _convert_to_gray(image: Tensor, min_value: float, max_value: float) -> Tensor:
    """Average the channels and map 0..255 to `min_value`..`max_value`."""
    return layers.Rescaling((max_value - min_value) / 255, min_value)(ops.mean(image, axis=-1, keepdims=True))


def _apply_shared_dropout(x: Tensor, rate: float) -> Tensor:
    """Apply one dropout mask to the whole batch, so that all branches compute the same function.

    With one mask per image, the masks' noise dominates the distance of a positive pair.
    """
    return layers.Dropout(rate, noise_shape=(1, *x.shape[1:]))(x)


def _subsample_maps(x: Tensor, pool_size: tuple[int, int]) -> Tensor:
    """Apply average pooling, then a trainable scale and bias per feature map, then tanh."""
    return layers.DepthwiseConv2D(1, depthwise_initializer="ones", activation="tanh")(
        layers.AveragePooling2D(pool_size)(x)
    )


class _PartialConnectivity(keras.constraints.Constraint):
    """Keeps 198 of the 15 × 45 kernels: 27 output maps have 4 inputs and 18 have 5, each a distinct set."""

    def __init__(self) -> None:
        self.mask = np.zeros((15, 45), np.float32)
        for output_index in range(45):
            input_indices = output_index + 2 ** (output_index // 15) * np.arange(4 if output_index < 27 else 5)
            self.mask[input_indices % 15, output_index] = 1

    def __call__(self, w: Tensor) -> Tensor:
        return w * self.mask
