"""A tiny encoder with generated weights and small generated parts, for tests of the station rather than the method."""

import cv2
import numpy as np
from onnx import TensorProto, helper, numpy_helper

from siamese_edge.deploy.demo.parts import make_part
from siamese_edge.deploy.stations import init_station
from siamese_edge.edge.model.bundle import TRANSFORMER_DIRECTORY_NAME, TRANSFORMER_STRIDE, Bundle, Manifest
from siamese_edge.edge.station.draft import Draft
from siamese_edge.edge.station.labeled_image import LabeledImage


def create_tiny_bundle(directory, seed=0, blind=False, stride=8, channel_count=16):
    """Write a bundle of one random convolution. With `blind`, its weights are zero and its output is constant."""
    shape = channel_count, 3, stride, stride
    weights = np.random.default_rng(seed).normal(0, 1e-3, shape).astype(np.float32) * (not blind)
    bias = np.linspace(1 if blind else -1, 1, channel_count, dtype=np.float32)
    nodes = [
        helper.make_node("Cast", ["image"], ["float"], to=TensorProto.FLOAT),
        helper.make_node("Transpose", ["float"], ["planes"], perm=[0, 3, 1, 2]),
        helper.make_node("Conv", ["planes", "weights", "bias"], ["maps"], strides=[stride, stride]),
        helper.make_node("Transpose", ["maps"], ["patches"], perm=[0, 2, 3, 1]),
    ]
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info("image", TensorProto.UINT8, [1, "height", "width", 3])],
        [helper.make_tensor_value_info("patches", TensorProto.FLOAT, [1, "rows", "columns", channel_count])],
        [numpy_helper.from_array(weights, "weights"), numpy_helper.from_array(bias, "bias")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    manifest = Manifest(name=f"tiny-{seed}", metric="euclidean", channels=channel_count, sha256={})
    return Bundle.write(directory, manifest, {"fp32": model.SerializeToString()})


def add_tiny_transformer(bundle, seed=1):
    """Add a substitute for the transformer to `bundle`: one convolution with its stride, and 24 channels."""
    directory = bundle.directory / TRANSFORMER_DIRECTORY_NAME
    create_tiny_bundle(directory, seed, stride=TRANSFORMER_STRIDE, channel_count=24)
    return bundle


def make_small_part(seed, label="good"):
    """Return a 120 x 90 BGR image. Every fault label gives the same red square, which any encoder detects."""
    image = cv2.resize(make_part(seed).image, (120, 90), interpolation=cv2.INTER_AREA)
    if label != "good":
        image[20:44, 70:94] = (0, 0, 255)
    return image


def make_labeled_image(seed, label="good", **fields):
    return LabeledImage(make_small_part(seed, label), label, name=f"{label}-{seed}", **fields)


def create_tiny_station(parent_directory, good_count=6):
    """Create the station `parent_directory/press`, with `good_count` good exemplars in revision 1."""
    station = init_station(
        parent_directory / "press",
        create_tiny_bundle(parent_directory / "encoder").directory,
        backend="cpu-fp32",
        profile="fast",
    )
    if good_count:
        draft = Draft(station, "setter")
        draft.add_images(map(make_labeled_image, range(good_count)))
        draft.commit()
    return station
