"""The storage format of the `embedding` and `heat` columns of `result_images`."""

import io

import numpy as np

from ...core.types import Float32Array

MAX_ANOMALY_VALUE = 60_000
"""Within the range of float16."""


def pack_embedding(embedding: Float32Array | None) -> bytes | None:
    """Encode a (dimensions,) vector as raw float16, so that a search can concatenate thousands without parsing."""
    return None if embedding is None else embedding.astype(np.float16).tobytes()


def unpack_embedding(data: bytes | None) -> Float32Array | None:
    return None if data is None else np.frombuffer(data, np.float16).astype(np.float32)


def pack_anomaly_map(anomaly_map: Float32Array | None) -> bytes | None:
    """Encode a (rows, columns) map as a float16 .npy file."""
    if anomaly_map is None:
        return None
    file = io.BytesIO()
    np.save(file, np.clip(anomaly_map, -MAX_ANOMALY_VALUE, MAX_ANOMALY_VALUE).astype(np.float16))
    return file.getvalue()


def unpack_anomaly_map(data: bytes | None) -> Float32Array | None:
    return None if data is None else np.load(io.BytesIO(data)).astype(np.float32)
