"""The schema of a training configuration file. Any network, distance, loss, miner and margin can be combined.

The field names are the YAML keys.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import Field, ValidationError
from yaml.constructor import SafeConstructor

from ..edge.config.yaml_reader import compose_yaml
from ..edge.core.errors import UserError
from ..edge.core.strict_model import StrictModel

PRESETS_DIRECTORY = Path(__file__).parent / "presets"
DistanceName = Literal["euclidean", "squared-euclidean", "cosine", "l1"]
LossName = Literal["contrastive", "energy", "triplet"]
MinerName = Literal["none", "all", "semi-hard", "hardest"]


class NetworkConfig(StrictModel):
    kind: Literal["digits", "chopra", "trunk"]
    outputs: int = Field(ge=2, le=4096)
    normalise: bool = Field(default=False, description="L2-normalize each embedding.")
    width: int = Field(default=192, ge=32, le=1024, description="trunk: the input width in pixels.")
    height: int = Field(default=192, ge=32, le=1024, description="trunk: the input height in pixels.")
    depth: Literal[4, 5] = Field(default=4, description="trunk: the last pyramid level, with stride 2 ** depth.")
    frozen: Literal[1, 2, 3, 4, 5] = Field(default=2, description="trunk: the last frozen pyramid level.")


class MarginConfig(StrictModel):
    schedule: Literal["fixed", "linear", "clusters"] = "fixed"
    start: float = Field(default=1.0, gt=0, description="m of the contrastive loss, α of the triplet, Q of the energy.")
    hold_epochs: int = Field(default=10, ge=0, description="linear, clusters: the number of epochs that use `start`.")
    end: float = Field(default=1.2, gt=0, description="linear: the last epoch's margin.")


class StreamConfig(StrictModel):
    kind: Literal["pairs", "classes", "offline"] = "pairs"
    size: int = Field(default=32, ge=2, le=128, description="pairs, offline: pairs or triplets per batch.")
    hard_positives: float = Field(default=0, ge=0, le=1, description="pairs: the fraction of sharp-blurred pairs.")
    hard_negatives: float = Field(default=0, ge=0, le=1, description="pairs: the fraction from the confusion matrix.")
    classes: int = Field(default=8, ge=2, le=32, description="classes: P, the classes per batch.")
    images: int = Field(default=4, ge=2, le=16, description="classes: K, the images per class.")
    subset: int = Field(default=1000, ge=4, le=10_000, description="The number of images mined for hard examples.")
    mine_every: int | None = Field(default=None, ge=1, description="The mining interval in steps. Default: one epoch.")


class AugmentConfig(StrictModel):
    rotate: float = Field(default=0, ge=0, le=180, description="The maximum rotation in degrees, in either direction.")
    shift: float = Field(default=0, ge=0, le=0.5, description="The maximum translation, as a fraction of the side.")
    zoom: float = Field(default=0, ge=0, le=0.5, description="The maximum relative change of scale.")
    light: float = Field(default=0, ge=0, le=0.9, description="The maximum relative change of brightness and contrast.")
    mirror: bool = Field(default=False, description="Flip horizontally at random.")
    flip: bool = Field(default=False, description="Flip vertically at random.")


class SplitConfig(StrictModel):
    by: Literal["part", "class"] = Field(default="part", description="The unit that never occurs in two subsets.")
    test: float = Field(default=0.2, gt=0, lt=1)
    validation: float = Field(default=0.2, gt=0, lt=1)
    shots: int | None = Field(default=None, ge=2, description="part: images per class for training and validation.")


class TrainingConfig(StrictModel):
    version: Literal[1] = 1
    name: str
    network: NetworkConfig
    distance: DistanceName
    loss: LossName
    miner: MinerName = "none"
    margin: MarginConfig = MarginConfig()
    stream: StreamConfig = StreamConfig()
    augment: AugmentConfig = AugmentConfig()
    split: SplitConfig = SplitConfig()
    epochs: int = Field(default=20, ge=1)
    steps: int = Field(default=100, ge=1, description="Batches per epoch and GPU.")
    learning_rate: float = Field(default=1e-3, gt=0, description="Adam's initial rate, with cosine decay to 0.")
    patience: int = Field(default=5, ge=1, description="Stop early after this many epochs without improvement.")
    seed: int = Field(default=0, ge=0, lt=2**31)

    def to_yaml(self) -> str:
        return yaml.safe_dump(self.model_dump(), sort_keys=False)


def load_config(path: Path, overrides: Sequence[str] = ()) -> TrainingConfig:
    """Read a YAML file and apply `overrides` such as "margin.schedule=linear"."""
    root_node = compose_yaml(path)
    values = root_node and _construct_yaml(lambda: SafeConstructor().construct_document(root_node), str(path))
    if not isinstance(values, dict):
        raise UserError(f"{path} holds no settings. Start from the config.yaml of an earlier run.")
    for override in overrides:
        _apply_override(override, values)
    try:
        return TrainingConfig.model_validate(values)
    except ValidationError as error:
        first_error = error.errors()[0]
        key = ".".join(map(str, first_error["loc"]))
        raise UserError(f"Training setting {key}: {first_error['msg']}. docs/training.md lists the settings.") from None


def _apply_override(override: str, values: dict[str, Any]) -> None:
    key, separator, text = override.partition("=")
    *sections, name = key.split(".")
    for section in sections:
        values = values.setdefault(section, {})
        if not isinstance(values, dict):
            raise UserError(f"Training setting {section} has no subkeys. docs/training.md lists the settings.")
    if not separator:
        raise UserError(f"--set {override} gives no value. Write it like --set margin.schedule=linear.")
    values[name] = _construct_yaml(lambda: yaml.safe_load(text), f"--set {override}")


def _construct_yaml(construct: Callable[[], Any], source: str) -> Any:
    try:
        return construct()
    except (yaml.YAMLError, ValueError, RecursionError) as error:  # ValueError: an invalid date or tagged number
        raise UserError(f"{source} is not valid YAML ({' '.join(str(error).split())}). Correct it.") from None
