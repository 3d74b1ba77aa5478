import os
import subprocess
import sys

import numpy as np
import onnx
from onnx.numpy_helper import to_array

ENCODE_SCRIPT = """
import sys
from pathlib import Path
import numpy as np
from siamese_edge.deploy.demo.parts import make_part
from siamese_edge.edge.backends import open_backend
from siamese_edge.edge.core.types import Size
from siamese_edge.edge.model.bundle import Bundle, EncoderKind

bundle_directory, output_directory = map(Path, sys.argv[1:])
backend = open_backend("cpu-int8", Bundle.open(bundle_directory), output_directory)
tiles = np.ascontiguousarray(make_part(0, "scratch").image[None, :352])
encoder = backend.load_encoder(EncoderKind.PRIMARY, Size.of(tiles[0]))
np.save(output_directory / "patches", np.asarray(encoder.encode(tiles))[0])
"""


def list_dequantize_inputs(bundle, variant):
    """Return each DequantizeLinear node's constant inputs: values (None for an activation), scale and zero point."""
    graph = onnx.load_from_string(bundle.read_model(variant)).graph
    constants = {tensor.name: to_array(tensor) for tensor in graph.initializer}
    return [[constants.get(name) for name in node.input] for node in graph.node if node.op_type == "DequantizeLinear"]


def test_cpu_weights_fit_in_seven_bits(bundle):
    weights = [
        values for values, *_ in list_dequantize_inputs(bundle, "int8-cpu") if values is not None and values.ndim == 4
    ]
    assert len(weights) > 20
    assert max(np.abs(values.astype(int)).max() for values in weights) <= 64


def test_tensorrt_model_is_signed_and_symmetric_without_zero_scales(bundle):
    node_inputs = list_dequantize_inputs(bundle, "int8-tensorrt")
    assert len(node_inputs) > 40
    assert all(
        zero_point.dtype == np.int8 and not zero_point.any() and scale.all() for _, scale, zero_point in node_inputs
    )


def test_int8_gives_the_same_embeddings_without_vnni(bundle, tmp_path):
    def encode_in_subprocess(name, **environment):
        (tmp_path / name).mkdir()
        command = [sys.executable, "-c", ENCODE_SCRIPT, bundle.directory, tmp_path / name]
        subprocess.run(command, env={**os.environ, **environment}, check=True)
        return np.load(tmp_path / name / "patches.npy")

    native, avx2 = encode_in_subprocess("native"), encode_in_subprocess("avx2", ONEDNN_MAX_CPU_ISA="AVX2")
    assert np.linalg.norm(avx2 - native) < 0.1 * np.linalg.norm(native)
