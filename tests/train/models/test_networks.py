import numpy as np
from keras import layers

from siamese_edge.train.config import PRESETS_DIRECTORY, load_config
from siamese_edge.train.models.networks import build_network


def build_preset_network(preset):
    return build_network(load_config(PRESETS_DIRECTORY / f"{preset}.yaml").network)


def get_output_shapes(model, *layer_types):
    return [layer.output.shape[1:] for layer in model.layers if isinstance(layer, layer_types)]


def test_digits_network_matches_the_tutorial():
    model = build_preset_network("digits")
    expected = [(28, 28, 32), (14, 14, 64), (7, 7, 128), (128,), (64,)]
    assert get_output_shapes(model, layers.Conv2D, layers.Dense) == expected
    assert [layer.rate for layer in model.layers if isinstance(layer, layers.Dropout)] == [0.25, 0.25, 0.5]


def test_dropout_mask_is_shared_within_a_batch_and_differs_between_batches():
    model, equal_images = build_preset_network("digits"), np.full((2, 28, 28, 3), 200, np.float32)
    first, second = (np.asarray(model(equal_images, training=True)) for _ in range(2))
    np.testing.assert_allclose(first[0], first[1], atol=1e-6)
    assert not np.allclose(first, second)


def test_chopra_network_matches_the_paper():
    model = build_preset_network("chopra")
    expected = [(50, 40, 15), (25, 20, 15), (20, 15, 45), (5, 5, 45), (1, 1, 250), (50,)]
    assert get_output_shapes(model, layers.Conv2D, layers.DepthwiseConv2D, layers.Dense) == expected
    assert [layer.count_params() for layer in model.layers if isinstance(layer, layers.DepthwiseConv2D)] == [30, 90]
    is_connected = model.get_layer("partly_connected").kernel.numpy().any(axis=(0, 1))
    assert is_connected.sum() == 198
    assert len({inputs.tobytes() for inputs in is_connected.T}) == 45
