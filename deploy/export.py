"""Converts a Keras encoder to ONNX."""

import logging
from pathlib import Path

import numpy as np
import onnx
import tensorflow as tf
import tf2onnx

from ..edge.core.errors import UserError
from ..edge.core.types import Size
from ..edge.model.bundle import Bundle, Manifest
from ..edge.model.onnx_session import OnnxSession
from ..train.models.encoder import KerasEncoder

ONNX_OPSET = 17
MAX_RELATIVE_ERROR = 1e-3
"""The largest accepted difference between the ONNX and Keras outputs, as a fraction of the largest Keras output."""
TEST_IMAGE_SIZE = Size(224, 112)
"""For that comparison, if the encoder has no fixed input size. Both sides are multiples of 14 and of 16."""


def export_encoder(encoder: KerasEncoder, output_directory: Path) -> Bundle:
    """Write a bundle with the FP32 model, after verifying that its embeddings match those of Keras.

    The model maps `image`, (1, height, width, 3) uint8 RGB, to `patches`, (1, rows, columns, channels) float32.
    """

    @tf.function
    def encode(image: tf.Tensor) -> dict[str, tf.Tensor]:
        patches = encoder.model(tf.cast(image, tf.float32), training=False)
        return {"patches": patches if len(patches.shape) == 4 else patches[:, None, None]}

    width, height = encoder.input_size or (None, None)
    signature = [tf.TensorSpec((1, height, width, 3), tf.uint8, name="image")]
    logging.getLogger("tf2onnx").setLevel(logging.ERROR)
    model, _ = tf2onnx.convert.from_function(encode, signature, opset=ONNX_OPSET)
    onnx.checker.check_model(model)
    model_bytes = model.SerializeToString()

    width, height = encoder.input_size or TEST_IMAGE_SIZE
    test_image = np.random.default_rng(0).integers(0, 256, (1, height, width, 3), dtype=np.uint8)
    expected = np.asarray(encode(test_image)["patches"])  # pyright: ignore
    actual = OnnxSession(model_bytes).run({"image": test_image})["patches"]
    error, max_error = np.abs(actual - expected).max(), MAX_RELATIVE_ERROR * np.abs(expected).max()
    if not error <= max_error:  # also true for NaN
        raise UserError(
            f"The ONNX model of {encoder.name} differs from Keras by {error:.3g} (maximum {max_error:.3g}), "
            "so it was not written."
        )
    manifest = Manifest(
        name=encoder.name, metric=encoder.metric, channels=expected.shape[-1], input_size=encoder.input_size, sha256={}
    )
    return Bundle.write(output_directory, manifest, {"fp32": model_bytes})
