"""The transformer patch encoder: DINOv2-small, truncated, with one embedding per 14 × 14 pixels."""

from pathlib import Path
from typing import Any

import keras
import keras_hub
import tensorflow as tf

from ...edge.model.bundle import TRANSFORMER_STRIDE
from ..distances import Tensor
from .backbone import IMAGENET_MEAN, IMAGENET_STD
from .encoder import KerasEncoder
from .weights import TRANSFORMER_WEIGHTS

FEATURE_BLOCKS = (3, 5, 7)
"""The zero-based blocks whose outputs are averaged. After a change, increment `PRETRAINED_TRANSFORMER_VERSION`."""


class TransformerFeatures(keras.layers.Layer):
    """Runs the weights of a `DINOV2Backbone` on images of any size whose sides are multiples of 14.

    The backbone's own forward pass needs a fixed square size, and uses Einsum and Erfc, which convert poorly to ONNX.
    """

    def __init__(self, backbone: Any) -> None:
        super().__init__(name="transformer")
        self.backbone = backbone

    def call(self, inputs: Tensor) -> Tensor:
        """Map (batch, height, width, 3) float RGB in 0..255 to (batch, rows, columns, channels) unit vectors."""
        pixels = (inputs - IMAGENET_MEAN.astype("float32")) * (1 / IMAGENET_STD).astype("float32")
        patches: Tensor = self.backbone.embeddings.patch_embeddings.projection(pixels)
        shape: Tensor = tf.shape(patches)
        tokens, features = self._embed_patches(patches, shape), []
        for index, block in enumerate(self.backbone.encoder.layers):
            tokens = _apply_block(block, tokens, shape[0])
            if index in FEATURE_BLOCKS:
                features.append(tf.math.l2_normalize(_apply_layer_norm(self.backbone.layernorm, tokens), axis=-1))
        embeddings = tf.math.l2_normalize(sum(features[1:], features[0]), axis=-1)
        channel_count = self.backbone.hidden_dim
        patch_embeddings = tf.reshape(embeddings, (shape[0], -1, channel_count))[:, 1:]
        return tf.reshape(patch_embeddings, (-1, shape[1], shape[2], channel_count))

    def compute_output_shape(self, input_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:  # pyright: ignore
        grid = (side and side // TRANSFORMER_STRIDE for side in input_shape[1:3])
        return input_shape[0], *grid, self.backbone.hidden_dim

    def _embed_patches(self, patches: Tensor, shape: Tensor) -> Tensor:
        """Return (batch * (1 + rows * columns), channels): each image's class token and patches, with their positions.

        Tokens have two axes because tf2onnx turns a mean over the last of three into pooling, which prevents fusion.
        """
        embeddings, channel_count = self.backbone.embeddings, self.backbone.hidden_dim
        positions = embeddings.position_embeddings.value
        grid_side = embeddings.position_embedding_shape[0] // TRANSFORMER_STRIDE
        position_grid = tf.reshape(positions[:, 1:], (1, grid_side, grid_side, channel_count))
        patches += tf.image.resize(position_grid, shape[1:3], "bicubic")
        class_tokens = tf.tile(embeddings.cls_token.value + positions[:, :1], (shape[0], 1, 1))
        tokens = tf.concat([class_tokens, tf.reshape(patches, (shape[0], -1, channel_count))], axis=1)
        return tf.reshape(tokens, (-1, channel_count))


def build_pretrained_transformer(weights_directory: Path | None = None) -> KerasEncoder:
    """Build the encoder. See `PretrainedWeights.find_directory` for `weights_directory`."""
    image = keras.Input((None, None, 3), name="image")
    features = TransformerFeatures(load_transformer_backbone(weights_directory))
    return KerasEncoder(keras.Model(image, features(image)), name="dinov2-small")


def load_transformer_backbone(weights_directory: Path | None = None) -> keras.Model:
    """Load DINOv2 up to the last of `FEATURE_BLOCKS`. The model itself takes normalized 224 × 224 images."""
    directory = TRANSFORMER_WEIGHTS.find_directory(weights_directory)
    with TRANSFORMER_WEIGHTS.translate_errors(directory):
        return keras_hub.models.Backbone.from_preset(  # pyright: ignore
            str(directory), num_layers=max(FEATURE_BLOCKS) + 1, image_shape=(224, 224, 3), apply_layernorm=True
        )


def _apply_block(block: Any, tokens: Tensor, batch_size: Tensor) -> Tensor:
    attended = _apply_attention(block.attention.attention, _apply_layer_norm(block.norm1, tokens), batch_size)
    tokens += attended * block.layer_scale1.lambda1.value
    hidden = _apply_dense(block.mlp.fc1, _apply_layer_norm(block.norm2, tokens))
    hidden = hidden * (tf.math.erf(hidden * 0.5**0.5) + 1) * 0.5  # exact GELU
    return tokens + _apply_dense(block.mlp.fc2, hidden) * block.layer_scale2.lambda1.value


def _apply_attention(attention: Any, tokens: Tensor, batch_size: Tensor) -> Tensor:
    head_size = attention.key_dim
    queries, keys, values = (
        tf.reshape(_apply_dense(dense, tokens), (batch_size, -1, attention.num_heads, head_size))
        for dense in (attention.query_dense, attention.key_dense, attention.value_dense)
    )
    logits = tf.transpose(queries * head_size**-0.5, (0, 2, 1, 3)) @ tf.transpose(keys, (0, 2, 3, 1))
    heads = tf.transpose(tf.nn.softmax(logits) @ tf.transpose(values, (0, 2, 1, 3)), (0, 2, 1, 3))
    return _apply_dense(attention.output_dense, tf.reshape(heads, (-1, tokens.shape[-1])))


def _apply_dense(dense: Any, inputs: Tensor) -> Tensor:
    """Apply the weights of a Dense or EinsumDense layer as one matrix product over the last axis."""
    return inputs @ tf.reshape(dense.kernel.value, (inputs.shape[-1], -1)) + tf.reshape(dense.bias.value, (-1,))


def _apply_layer_norm(norm: Any, inputs: Tensor) -> Tensor:
    """Apply a LayerNormalization layer's weights, with the sequence of operations that ONNX tools fuse."""
    centered = inputs - tf.reduce_mean(inputs, axis=-1, keepdims=True)
    variance = tf.reduce_mean(centered**2, axis=-1, keepdims=True)
    return centered / tf.sqrt(variance + norm.epsilon) * norm.gamma.value + norm.beta.value
