"""The bundles of the pretrained ("stock") encoder and the transformer, built on first use and cached per user."""

import logging
import tempfile
from collections.abc import Callable
from pathlib import Path

import platformdirs
from filelock import FileLock

from ..edge.core.errors import UserError
from ..edge.model.bundle import TRANSFORMER_DIRECTORY_NAME, Bundle
from .extras import require_tensorflow

logger = logging.getLogger(__name__)

PRETRAINED_ENCODER_VERSION = 2
"""Part of the cache path. Increment it when the backbone, the export or the calibration changes."""
PRETRAINED_TRANSFORMER_VERSION = 1
"""Part of the cache path. Increment it when the transformer or the export changes."""
ALTERNATIVE_TO_BUILDING = "pass --encoder with a bundle that `siamese-edge export` made on another machine"


def get_pretrained_bundle(include_transformer: bool = True) -> Bundle:
    """Return the cached bundle. The first call builds it, which needs TensorFlow and the pretrained weights.

    If only the transformer cannot be built, the bundle lacks it and supports only the profile `fast`.
    """
    bundle = _get_cached_bundle(f"stock-encoder-{PRETRAINED_ENCODER_VERSION}", _build_encoder_bundle)
    if not include_transformer:
        return bundle

    def combine_bundles(output_directory: Path) -> None:
        get_pretrained_transformer().copy_to(output_directory / TRANSFORMER_DIRECTORY_NAME)
        bundle.copy_to(output_directory)

    try:
        return _get_cached_bundle(f"stock-bundle-{bundle.id}-{PRETRAINED_TRANSFORMER_VERSION}", combine_bundles)
    except UserError as error:
        logger.warning("The encoder has no transformer, so it supports only the profile fast. %s", error)
        return bundle


def get_pretrained_transformer() -> Bundle:
    """Return the cached bundle of the transformer alone. The first call builds it, as in `get_pretrained_bundle`."""
    return _get_cached_bundle(f"stock-transformer-{PRETRAINED_TRANSFORMER_VERSION}", export_pretrained_transformer)


def export_pretrained_transformer(output_directory: Path, weights_directory: Path | None = None) -> Bundle:
    """Write the transformer's bundle. It has no INT8 models, because INT8 would lower its accuracy."""
    require_tensorflow("Building the transformer", "import it with `siamese-edge train --encoder BUNDLE`")
    from ..train.models.weights import TRANSFORMER_WEIGHTS

    logger.info("Building the transformer for the profile accurate. 1/2: loading the pretrained weights")
    TRANSFORMER_WEIGHTS.find_directory(weights_directory)  # fails before the slow import of TensorFlow
    from ..train.models.transformer import build_pretrained_transformer
    from .export import export_encoder

    encoder = build_pretrained_transformer(weights_directory)
    logger.info("2/2: exporting to ONNX")
    return export_encoder(encoder, output_directory)


def _get_cached_bundle(name: str, write_bundle: Callable[[Path], object]) -> Bundle:
    """Open the cache entry `name`. If it is missing, `write_bundle` creates it, once across all processes."""
    cache_directory = platformdirs.user_cache_path("siamese-edge", ensure_exists=True)
    bundle_directory = cache_directory / name
    with FileLock(bundle_directory.with_suffix(".lock")):
        if not bundle_directory.exists():
            with tempfile.TemporaryDirectory(dir=cache_directory) as work_directory:
                write_bundle(Path(work_directory, "bundle"))
                Path(work_directory, "bundle").rename(bundle_directory)
    return Bundle.open(bundle_directory)


def _build_encoder_bundle(output_directory: Path) -> Bundle:
    require_tensorflow("Building the stock encoder", ALTERNATIVE_TO_BUILDING)
    logger.info("Building the stock encoder, once for this machine. 1/3: loading the pretrained weights")
    from ..calibration.quantize import calibrate_bundle
    from ..train.models.backbone import build_pretrained_encoder
    from .export import export_encoder

    try:
        encoder = build_pretrained_encoder()
    except UserError as error:
        raise UserError(f"{error} Or {ALTERNATIVE_TO_BUILDING}.") from error
    logger.info("2/3: exporting to ONNX")
    bundle = export_encoder(encoder, output_directory)
    logger.info("3/3: calibrating INT8")
    return calibrate_bundle(bundle, output_directory)
