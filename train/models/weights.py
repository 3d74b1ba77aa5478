"""The sources of the pretrained weights. This module imports no TensorFlow, so a missing source fails quickly."""

import os
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import hf_hub_download

from ...edge.core.errors import UserError
from ...edge.model.bundle import TRANSFORMER_DIRECTORY_NAME

FILE_NAMES = ("config.json", "model.safetensors")
WEIGHTS_VARIABLE = "SIAMESE_EDGE_WEIGHTS"


@dataclass(frozen=True)
class PretrainedWeights:
    model_id: str
    revision: str
    """A commit hash, so that a later change to the hub repository cannot change an encoder."""
    subdirectory: str = ""
    """Where a weights directory holds this model's files."""

    def find_directory(self, weights_directory: Path | None = None) -> Path:
        """Return a directory with `FILE_NAMES`, or raise UserError.

        The source is `weights_directory`, else $SIAMESE_EDGE_WEIGHTS, else the model hub, whose cache works offline.
        """
        if not (source := weights_directory or os.environ.get(WEIGHTS_VARIABLE)):
            with self.translate_errors("the model hub"):
                paths = [hf_hub_download(self.model_id, name, revision=self.revision) for name in FILE_NAMES]
            return Path(paths[0]).parent
        directory = Path(source, self.subdirectory).resolve()
        with self.translate_errors(directory):
            for name in FILE_NAMES:
                (directory / name).stat()
        return directory

    @contextmanager
    def translate_errors(self, source: Path | str) -> Generator[None]:
        """Raise UserError for any exception: the hub client, the file system and the loader each have their own."""
        try:
            yield
        except Exception as error:
            cause = str(error).partition("\n")[0]
            location = f" in the subdirectory {self.subdirectory}" if self.subdirectory else ""
            raise UserError(
                f"Cannot load the weights of {self.model_id} from {source} ({cause}). Connect to the network, or set "
                f"{WEIGHTS_VARIABLE} to a directory with its {' and '.join(FILE_NAMES)}{location}."
            ) from error


# EfficientNet-Lite has no Swish or squeeze-and-excitation layers, so it quantizes well.
BACKBONE_WEIGHTS = PretrainedWeights("timm/efficientnet_lite0.ra_in1k", "29046ba6cc39eacfd5c7e6ffc1ae6188cfaa7609")
TRANSFORMER_WEIGHTS = PretrainedWeights(
    "facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056", TRANSFORMER_DIRECTORY_NAME
)
