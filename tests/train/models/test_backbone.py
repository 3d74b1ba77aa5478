import shutil

import numpy as np

from siamese_edge.edge.model.onnx_session import OnnxSession
from siamese_edge.train.models import weights
from siamese_edge.train.models.backbone import build_pretrained_encoder


def test_weights_directory_gives_the_embeddings_of_the_pretrained_bundle(bundle, tmp_path, monkeypatch):
    directory = shutil.copytree(weights.BACKBONE_WEIGHTS.find_directory(), tmp_path / "weights")
    monkeypatch.delattr(weights, "hf_hub_download")
    image = np.random.default_rng(0).integers(0, 256, (1, 32, 48, 3), np.uint8)
    actual = build_pretrained_encoder(directory).model(image.astype(np.float32))
    expected = OnnxSession(bundle.read_model("fp32")).run({"image": image})["patches"]
    np.testing.assert_allclose(actual, expected, atol=1e-3)
