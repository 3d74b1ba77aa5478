"""Fine-tunes a station's encoder: split the exemplars, train, export, calibrate, and promote if it is better."""

import logging
import math
import tempfile
from pathlib import Path

from ..calibration.quantize import calibrate_bundle
from ..edge.backends import select_default_backend
from ..edge.model.bundle import TRANSFORMER_DIRECTORY_NAME, Bundle
from ..edge.station.station import Station
from ..train.finetune.dataset import FineTuneDataset
from .extras import require_tensorflow
from .promotion import CALIBRATION_TILE_COUNT, PromotionResult, list_taught_recipes, promote_encoder

logger = logging.getLogger(__name__)


def fine_tune_station(
    station: Station, step_count: int | None = None, output_directory: Path | None = None, *, force: bool = False
) -> PromotionResult:
    """Fine-tune the pretrained encoder on all recipes, and pass the result and `force` to `promote_encoder`.

    `output_directory` receives a copy of the new bundle, whether or not it is promoted.
    """
    require_tensorflow("Fine-tuning", "fine-tune a copy of the station on a workstation and import it with --encoder")
    if station.settings.backend.startswith("tensorrt") and select_default_backend().startswith("cpu"):
        logger.info("This machine has no TensorRT, so the encoders are compared on the CPU.")
        station = Station(station.directory, station.settings.model_copy(update={"backend": "cpu-int8"}))
    if output_directory:
        output_directory.mkdir(parents=True, exist_ok=True)
    previous_training_ids = set(station.bundle.manifest.trained_on)
    datasets = [
        FineTuneDataset.from_inspector(station.create_inspector(recipe), station.read_exemplar, previous_training_ids)
        for recipe in list_taught_recipes(station)
    ]
    if not any(dataset.can_be_evaluated for dataset in datasets):
        return PromotionResult(
            False,
            "a new one could not be evaluated. That needs 4 good parts and 2 of one fault, or 2 each of two faults",
        )
    training_ids = sorted({exemplar_id for dataset in datasets for exemplar_id in dataset.training_ids})
    held_out_count = sum(len(dataset.held_out_exemplars) for dataset in datasets)
    logger.info("1/3: training on %d exemplars, with %d held out", len(training_ids), held_out_count)

    from ..train.finetune.trainer import DEFAULT_STEP_COUNT, fine_tune_encoder
    from .export import export_encoder

    encoder = fine_tune_encoder([dataset.tiles for dataset in datasets], step_count or DEFAULT_STEP_COUNT)
    with tempfile.TemporaryDirectory() as temporary_directory:
        logger.info("2/3: exporting and calibrating")
        bundle_directory = Path(temporary_directory)
        manifest = export_encoder(encoder, bundle_directory).manifest
        bundle = Bundle.write(bundle_directory, manifest.model_copy(update={"trained_on": tuple(training_ids)}), {})
        bgr_tiles = [tile.image[..., ::-1] for dataset in datasets for tile in dataset.tiles]
        calibration_tiles = bgr_tiles[:: math.ceil(len(bgr_tiles) / CALIBRATION_TILE_COUNT)]
        bundle = calibrate_bundle(bundle, bundle_directory, calibration_tiles)
        if transformer := station.bundle.transformer:  # it is not fine-tuned
            transformer.copy_to(bundle_directory / TRANSFORMER_DIRECTORY_NAME)
        if output_directory:
            bundle.copy_to(output_directory)
        logger.info("3/3: building galleries and comparing")
        return promote_encoder(station, bundle, force=force)
