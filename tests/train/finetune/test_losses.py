import numpy as np
import pytest
import tensorflow as tf

from siamese_edge.train.finetune.losses import (
    TOP_K,
    MemoryBankTensors,
    compute_classification_loss,
    compute_detection_loss,
    compute_nearest_distances,
)


def test_nearest_distance_ignores_rows_of_own_group():
    bank = MemoryBankTensors(None, None, tf.constant([[0.0], [3.0], [10.0]]), tf.constant([1, 2, 2]))
    distances = compute_nearest_distances(tf.constant([[[1.0], [9.0]]] * 2), tf.constant([1, 2]), bank)
    np.testing.assert_allclose(distances, [[2, 1], [1, 9]], atol=1e-4)


def test_detection_loss_compares_top_k_means_of_good_and_defective_crops():
    anomaly_maps = np.zeros((4, 2 * TOP_K), np.float32)
    anomaly_maps[0] = [0.5] * TOP_K + [0.1] * TOP_K  # good
    anomaly_maps[1, :2] = [0.7, 0.5]  # a fault of two patches
    anomaly_maps[2] = 2.0  # a synthetic defect; the last crop has an empty mask and is ignored
    loss = compute_detection_loss(tf.constant(anomaly_maps), tf.constant([0, 1, -1, -1]), 0.4)
    assert float(loss) == pytest.approx((max(0.5 - 0.6 + 0.4, 0) + max(0.5 - 2 + 0.4, 0)) / 2)


def test_classification_loss_uses_only_anomalous_patches_of_real_faults():
    x_axis, y_axis, normal_patch = [1.0, 0.0], [0.0, 1.0], [5.0, 5.0]
    queries = tf.constant([[fault_patch, normal_patch] for fault_patch in (x_axis, x_axis, y_axis, y_axis)])
    loss = compute_classification_loss(queries, tf.constant([[1.0, 0.0]] * 4), tf.constant([1, 1, 2, -1]), 2.0)
    assert float(loss) == pytest.approx(0 - 2**0.5 + 2, abs=1e-3)
