import cv2
import numpy as np
import onnx
import pytest

from siamese_edge.deploy.demo.parts import make_part
from siamese_edge.deploy.pretrained_encoder import get_pretrained_transformer
from siamese_edge.edge.model.onnx_session import OnnxSession
from siamese_edge.train.models.backbone import IMAGENET_MEAN, IMAGENET_STD
from siamese_edge.train.models.transformer import FEATURE_BLOCKS, load_transformer_backbone


@pytest.fixture(scope="module")
def model_bytes():
    return get_pretrained_transformer().read_model("fp32")


def normalize_rows(array):
    return array / np.linalg.norm(array, axis=-1, keepdims=True)


def test_exported_model_matches_the_forward_pass_of_keras_hub(model_bytes):
    image = cv2.resize(make_part(0, "scratch").image, (224, 224))[None]
    backbone = load_transformer_backbone()
    _, block_outputs = backbone.encoder(backbone.embeddings(np.float32((image - IMAGENET_MEAN) / IMAGENET_STD)))
    features = [np.asarray(backbone.layernorm(block_outputs[f"stage{index + 1}"]))[0, 1:] for index in FEATURE_BLOCKS]
    expected = normalize_rows(normalize_rows(np.array(features)).mean(axis=0)).reshape(1, 16, 16, 384)
    np.testing.assert_allclose(OnnxSession(model_bytes).run({"image": image})["patches"], expected, atol=1e-3)


def test_exported_model_accepts_any_multiple_of_14_and_avoids_einsum(model_bytes):
    patches = OnnxSession(model_bytes).run({"image": np.zeros((1, 42, 70, 3), np.uint8)})["patches"]
    assert patches.shape == (1, 3, 5, 384)
    operators = {node.op_type for node in onnx.load_from_string(model_bytes).graph.node}
    assert "Erf" in operators and operators.isdisjoint({"Einsum", "GlobalAveragePool"})
