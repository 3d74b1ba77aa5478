"""A Keras model with the metadata that its bundle needs, and its serialization."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import keras

from ...edge.core.errors import UserError
from ...edge.core.schemas.training import EncoderMetadataPayload
from ...edge.core.types import Size
from ...edge.model.bundle import Metric

MODEL_FILE_NAME = "encoder.keras"
METADATA_FILE_NAME = "encoder.json"
SAMPLES_DIRECTORY_NAME = "samples"
"""Beside the model: training images for INT8 calibration."""


@dataclass(frozen=True)
class KerasEncoder:
    model: keras.Model
    """Maps float RGB in 0..255, (batch, height, width, 3), to (batch, rows, columns, channels) or (batch, channels)."""
    name: str
    metric: Metric = "euclidean"

    @property
    def input_size(self) -> Size | None:
        """None if the model accepts any size."""
        _, height, width, _ = self.model.input_shape
        return Size(width, height) if width else None

    def save(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.model.save(directory / MODEL_FILE_NAME)
        metadata = EncoderMetadataPayload(name=self.name, metric=self.metric)
        (directory / METADATA_FILE_NAME).write_text(json.dumps(metadata))

    @classmethod
    def load(cls, directory: Path) -> "KerasEncoder":
        if not (directory / METADATA_FILE_NAME).is_file():
            raise UserError(f"{directory} holds no trained encoder. Give the --out directory of `siamese-edge train`.")
        model = keras.saving.load_model(directory / MODEL_FILE_NAME, compile=False)
        metadata: EncoderMetadataPayload = json.loads((directory / METADATA_FILE_NAME).read_text())
        return cls(cast(keras.Model, model), name=metadata["name"], metric=metadata["metric"])
