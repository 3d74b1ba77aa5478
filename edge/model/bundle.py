"""An encoder bundle: a directory with ONNX files and a manifest.

Each ONNX file maps `image`, uint8 RGB of shape (1, height, width, 3), to `patches`, float32 of shape
(1, rows, columns, channels). A whole-image encoder has one row and one column.

A bundle may hold a second, complete bundle in its subdirectory `transformer`, for the profile `accurate`.
"""

import hashlib
import shutil
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from ..core.errors import UserError
from ..core.reason_codes import ReasonCode
from ..core.types import Size

MANIFEST_FILE_NAME = "manifest.json"
TRANSFORMER_DIRECTORY_NAME = "transformer"
TRANSFORMER_STRIDE = 14  # pixels for each patch; the sides of its input are multiples of it
Metric = Literal["euclidean", "cosine", "l1"]
Variant = Literal["fp32", "int8-cpu", "int8-tensorrt"]


class EncoderKind(IntEnum):
    PRIMARY = 0
    """The bundle's own encoder, which every profile runs."""
    TRANSFORMER = 1


class Manifest(BaseModel):
    """The schema of manifest.json. The field names are the stored keys."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    version: Literal[1] = 1
    name: str
    metric: Metric
    channels: int
    input_size: Size | None = None
    """The only input size that the encoder accepts. None: it accepts any."""
    trained_on: tuple[str, ...] = ()
    """The ids of the exemplars that the encoder was fine-tuned on. Their biased scores set no threshold."""
    sha256: dict[Variant, str]


@dataclass(frozen=True)
class Bundle:
    directory: Path
    manifest: Manifest

    @classmethod
    def open(cls, directory: Path) -> "Bundle":
        """Read the manifest in `directory`. The models are verified when they are read."""
        path = directory / MANIFEST_FILE_NAME
        try:
            return cls(directory, Manifest.model_validate_json(path.read_bytes()))
        except (FileNotFoundError, NotADirectoryError):
            raise UserError(
                f"{directory} is not an encoder bundle: it has no {path.name}. Make one with `siamese-edge export`.",
                reason_code=ReasonCode.BUNDLE_DAMAGED,
            ) from None
        except ValidationError as error:
            first_error = error.errors()[0]
            raise UserError(
                f"{path} is damaged or from a newer release ({'.'.join(map(str, first_error['loc']))}: "
                f"{first_error['msg']}). Copy the bundle again, or upgrade siamese-edge.",
                reason_code=ReasonCode.BUNDLE_DAMAGED,
            ) from None

    @classmethod
    def write(cls, directory: Path, manifest: Manifest, models: dict[Variant, bytes]) -> "Bundle":
        """Write `models` to `directory`, and `manifest` with their hashes added to those that it already lists."""
        directory.mkdir(parents=True, exist_ok=True)
        for variant, model in models.items():
            (directory / f"{variant}.onnx").write_bytes(model)
        hashes = {variant: hashlib.sha256(model).hexdigest() for variant, model in models.items()}
        manifest = manifest.model_copy(update={"sha256": {**manifest.sha256, **hashes}})
        (directory / MANIFEST_FILE_NAME).write_text(manifest.model_dump_json(indent=2), encoding="utf-8")
        return cls(directory, manifest)

    @property
    def id(self) -> str:
        """A truncated hash of the hashes of all models, except the transformer's."""
        return hashlib.sha256(repr(sorted(self.manifest.sha256.items())).encode()).hexdigest()[:16]

    @property
    def transformer(self) -> "Bundle | None":
        """The nested bundle. It is read on each access, since it can be added while a station is running."""
        directory = self.directory / TRANSFORMER_DIRECTORY_NAME
        return Bundle.open(directory) if (directory / MANIFEST_FILE_NAME).exists() else None

    def get_encoder(self, kind: EncoderKind) -> "Bundle":
        """Return the bundle of the encoder `kind`, or raise UserError if there is none."""
        if kind == EncoderKind.PRIMARY:
            return self
        if transformer := self.transformer:
            return transformer
        raise UserError(
            f"The profile accurate needs a transformer, but the encoder bundle {self.directory} has none. Run "
            "`siamese-edge recipe set --profile accurate` to add it, or choose the profile fast.",
            reason_code=ReasonCode.BUNDLE_DAMAGED,
        )

    def get_sha256(self, variant: Variant) -> str:
        if variant not in self.manifest.sha256:
            raise UserError(
                f"The encoder in {self.directory} has no {variant} model. Run `siamese-edge calibrate` on it.",
                reason_code=ReasonCode.BUNDLE_DAMAGED,
            )
        return self.manifest.sha256[variant]

    def read_model(self, variant: Variant) -> bytes:
        """Return the serialized ONNX model, verified against the manifest's hash."""
        expected_hash, path = self.get_sha256(variant), self.directory / f"{variant}.onnx"
        if path.is_file() and hashlib.sha256(model := path.read_bytes()).hexdigest() == expected_hash:
            return model
        raise UserError(
            f"{path} is missing or damaged. Copy the encoder bundle again.", reason_code=ReasonCode.BUNDLE_DAMAGED
        )

    def copy_to(self, directory: Path) -> "Bundle":
        """Verify every model, then copy all files of the bundle to `directory`."""
        for variant in self.manifest.sha256:
            self.read_model(variant)
        if transformer := self.transformer:
            transformer.read_model("fp32")
        shutil.copytree(self.directory, directory, copy_function=shutil.copyfile, dirs_exist_ok=True)
        return Bundle(directory, self.manifest)
