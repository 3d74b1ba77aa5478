"""The pretrained backbone, and the patch encoder on it, which outputs one embedding per 8 × 8 pixels."""

from pathlib import Path
from typing import cast

import keras
import keras_hub
import numpy as np
import tensorflow as tf
from keras import layers

from ..distances import Tensor
from .encoder import KerasEncoder
from .weights import BACKBONE_WEIGHTS

IMAGENET_MEAN = np.array([123.675, 116.28, 103.53])
IMAGENET_STD = np.array([58.395, 57.12, 57.375])
PIXEL_OFFSET = 114
"""The gray level that `center_pixels` subtracts from every channel."""
BACKBONE_LAYER = "trunk"


@keras.saving.register_keras_serializable("siamese_edge")
class Upsample2x(layers.Layer):
    """Bilinear upsampling. Keras's `UpSampling2D` cannot be traced with a dynamic image size."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return tf.image.resize(inputs, tf.shape(inputs)[1:3] * 2)  # pyright: ignore


@keras.saving.register_keras_serializable("siamese_edge")
class SqrtNormScaling(layers.Layer):
    """Scales each embedding to the square root of its L2 norm, which indicates faults but also varies with lighting."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        squared_norms = tf.reduce_sum(inputs * inputs, axis=-1, keepdims=True)  # pyright: ignore
        # `maximum` instead of adding an epsilon: the quantizer would convert an Add node to 8 bits.
        return inputs * tf.math.rsqrt(tf.sqrt(tf.maximum(squared_norms, 1e-6)))


def build_pretrained_encoder(weights_directory: Path | None = None) -> KerasEncoder:
    """Build the patch encoder from backbone levels P3 and P4. See `load_backbone` for `weights_directory`.

    It maps (batch, height, width, 3) to (batch, height / 8, width / 8, channels). Both sides must be multiples of 16.
    """
    backbone = load_backbone(weights_directory)
    levels = [backbone.pyramid_outputs[level] for level in ("P3", "P4")]
    truncated = keras.Model(backbone.input, levels, name=BACKBONE_LAYER)
    image = keras.Input((None, None, 3), name="image")
    fine, coarse = truncated(center_pixels(image))
    # Layer names become ONNX node names, so a change to one changes the hash that identifies the encoder.
    fine = SqrtNormScaling(name="half_normalise")(_smooth_features(fine, center_weight=2, typical_norm=29))
    coarse = SqrtNormScaling(name="half_normalise_1")(_smooth_features(coarse, center_weight=6, typical_norm=40))
    patches = layers.Concatenate()([fine, Upsample2x(name="double")(coarse)])
    return KerasEncoder(keras.Model(image, patches), name="stock")


def center_pixels(image: Tensor) -> Tensor:
    """Convert float RGB in 0..255 to the input of the model that `load_backbone` returns."""
    return layers.Rescaling(1, -PIXEL_OFFSET)(image)


def load_backbone(weights_directory: Path | None = None) -> keras.Model:
    """Load the pretrained backbone. See `PretrainedWeights.find_directory` for `weights_directory`."""
    directory = BACKBONE_WEIGHTS.find_directory(weights_directory)
    with BACKBONE_WEIGHTS.translate_errors(directory):
        backbone = cast(keras.Model, keras_hub.models.Backbone.from_preset(str(directory)))
    _fold_normalization(backbone)
    return backbone


def _smooth_features(feature_map: Tensor, center_weight: int, typical_norm: float) -> Tensor:
    """Convolve with the normalized separable kernel (1, `center_weight`, 1), and divide by `typical_norm`."""
    convolution = layers.DepthwiseConv2D(3, padding="same", use_bias=False, trainable=False)
    smoothed = convolution(feature_map)
    taps = np.array([1, center_weight, 1]) / (center_weight + 2)
    kernel = np.outer(taps, taps)[:, :, None, None] / typical_norm
    convolution.set_weights([np.tile(kernel, (1, 1, feature_map.shape[-1], 1))])
    return smoothed


def _fold_normalization(backbone: keras.Model) -> None:
    """Fold ImageNet's per-channel normalization into the stem, which then takes pixels minus `PIXEL_OFFSET`.

    As a separate operation, per-channel scaling costs more than several convolutions.
    """
    kernel, mean = backbone.get_layer("stem_conv").kernel, backbone.get_layer("stem_bn").moving_mean
    kernel.assign(kernel.numpy() / IMAGENET_STD[:, None])
    mean.assign(mean.numpy() + (kernel.numpy() * (IMAGENET_MEAN - PIXEL_OFFSET)[:, None]).sum(axis=(0, 1, 2)))
