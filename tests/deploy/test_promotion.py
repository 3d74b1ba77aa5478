"""Promotion between encoders that each see only one color channel, and so miss a fault in another channel."""

from dataclasses import replace

import numpy as np
import onnx
import pytest

from siamese_edge.cli.main import main
from siamese_edge.deploy.promotion import collect_calibration_tiles, promote_encoder
from siamese_edge.deploy.stations import init_station
from siamese_edge.deploy.transformer import add_transformer
from siamese_edge.edge.core.recipe import Exemplar
from siamese_edge.edge.core.types import Box, Size
from siamese_edge.edge.model.bundle import Bundle
from siamese_edge.edge.station.draft import Draft
from siamese_edge.edge.station.encoders import roll_back_encoder
from siamese_edge.edge.station.labeled_image import LabeledImage
from siamese_edge.edge.storage import recipes
from siamese_edge.edge.storage.image_store import compute_image_id
from siamese_edge.train.finetune.dataset import FineTuneDataset
from tests.support.tiny import add_tiny_transformer, create_tiny_bundle, make_small_part

BGR_CHANNELS = {"blue": 0, "red": 2}
FAULT_BOX = Box(70, 20, 16, 16)


def create_single_channel_bundle(directory, color, trained_on=()):
    bundle = create_tiny_bundle(directory)
    model = onnx.load_from_string(bundle.read_model("fp32"))
    weights = onnx.numpy_helper.to_array(model.graph.initializer[0])
    channel_mask = np.arange(3)[::-1, None, None] == BGR_CHANNELS[color]  # the encoder's input is RGB
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(weights * channel_mask, "weights"))
    manifest = bundle.manifest.model_copy(update={"name": color, "trained_on": tuple(trained_on)})
    return Bundle.write(directory, manifest, {"fp32": model.SerializeToString()})


def make_fault(seed, color):
    image, (x, y, width, height) = make_small_part(seed), FAULT_BOX
    image[y : y + height, x : x + width, BGR_CHANNELS[color]] = np.random.default_rng(seed).choice([60, 200], (16, 16))
    return image


def create_station(directory, images):
    bundle = create_single_channel_bundle(directory / "encoder", "red")
    station = init_station(directory / "station", bundle.directory, backend="cpu-fp32", profile="fast")
    draft = Draft(station, "test")
    draft.add_images(images)
    # With a region, the part is not located and its pixels are not scored, so only the encoder detects faults.
    draft.update_settings(regions=[Box(0, 0, 120, 90)])
    draft.commit()
    return station


def add_check_part(station, image):
    """Store a faulty check part without validating it, which an older station may have done."""
    recipe = station.load_recipe()
    check_part = Exemplar(station.images.store_image(image), "fault", Size.of(image))
    with station.write_transaction() as connection:
        recipes.add_image_names(connection, {check_part.id: "check.png"})
        recipes.save_revision(connection, replace(recipe, revision=recipe.revision + 1, check_parts=(check_part,)))


@pytest.fixture
def station(tmp_path):
    """A station whose encoder sees only red, so it misses all six blue faults that it was taught."""
    good_images = [LabeledImage(make_small_part(seed), "good") for seed in range(12)]
    fault_images = [LabeledImage(make_fault(seed, "blue"), "blue", FAULT_BOX) for seed in range(20, 26)]
    return create_station(tmp_path, good_images + fault_images)


def test_better_encoder_is_promoted(station, tmp_path):
    candidate = create_single_channel_bundle(tmp_path / "candidate", "blue")
    assert promote_encoder(station, candidate).is_promoted
    assert station.bundle.id == candidate.id


def test_promoted_encoder_inherits_the_transformer(station, tmp_path):
    transformer_id = add_tiny_transformer(station.bundle).transformer.id
    candidate = create_single_channel_bundle(tmp_path / "candidate", "blue")
    assert promote_encoder(station, candidate).is_promoted
    assert station.bundle.transformer.id == transformer_id
    assert candidate.transformer is None


def test_station_gets_the_transformer_of_a_bundle_that_is_not_promoted(station, tmp_path):
    candidate = add_tiny_transformer(station.bundle.copy_to(tmp_path / "candidate"))
    assert not promote_encoder(station, candidate).is_promoted
    assert station.bundle.transformer.read_model("fp32") == candidate.transformer.read_model("fp32")
    assert "added the transformer" in station.list_audit_entries()[0].detail


def test_added_transformer_survives_a_rollback_and_is_not_added_twice(station, tmp_path):
    promote_encoder(station, create_single_channel_bundle(tmp_path / "candidate", "blue"))
    transformer = add_tiny_transformer(create_tiny_bundle(tmp_path / "source")).transformer
    assert add_transformer(station, transformer)
    assert not add_transformer(station, transformer)
    assert roll_back_encoder(station, "test", force=True).transformer.id == transformer.id


def test_encoder_that_passes_a_fault_exemplar_needs_force(station, tmp_path, capsys):
    image, draft = make_fault(30, "red"), Draft(station, "test")
    draft.add_images([LabeledImage(image, "red", FAULT_BOX, name="red.png")])
    draft.commit(force=True)
    assert station.create_inspector().inspect(image).verdict == "nok"
    # The gate ignores the exemplars that an encoder was trained on, so it does not notice this one.
    candidate = create_single_channel_bundle(tmp_path / "candidate", "blue", [compute_image_id(image)])
    arguments = ["train", "--station", str(station.directory), "--encoder", str(candidate.directory)]
    assert main(arguments) == 1
    error_line = capsys.readouterr().err.splitlines()[-1]
    assert "red.png" in error_line and "--force" in error_line
    assert station.bundle.manifest.name == "red"
    assert main([*arguments, "--force"]) == 0
    assert station.bundle.id == candidate.id


@pytest.mark.parametrize(
    ("image", "verdict"),
    [(make_fault(30, "red"), "ok"), (make_fault(30, "blue")[:80], "error")],
    ids=["passed", "wrong size"],
)
def test_faulty_check_part_that_is_not_nok_prevents_promotion_even_with_force(station, tmp_path, image, verdict):
    add_check_part(station, image)
    result = promote_encoder(station, create_single_channel_bundle(tmp_path / "candidate", "blue"), force=True)
    assert not result.is_promoted
    assert f"`{verdict}` instead of `nok` for the faulty check part check.png" in result.reason
    assert station.bundle.manifest.name == "red"


def test_fine_tune_and_calibration_use_the_tiles_of_inspection_for_12_bit_exemplars(tmp_path):
    images = [make_small_part(seed).astype(np.uint16) << 4 for seed in range(6)]
    images.append(make_fault(20, "red").astype(np.uint16) << 1)  # dark enough to pass for an image of fewer bits
    station = create_station(tmp_path, map(LabeledImage, images, ["good"] * 6 + ["dark"]))
    inspector = station.create_inspector()
    expected = [inspector.gallery.preprocessor.extract_tiles(image)[0][0].image for image in images]
    assert expected[-1].mean() < expected[0].mean() / 2
    expected_pixels = {tile.tobytes() for tile in expected}
    assert {tile.tobytes() for tile in collect_calibration_tiles(station)} == expected_pixels
    training_tiles = FineTuneDataset.from_inspector(inspector, station.read_exemplar, ()).tiles
    assert {tile.label for tile in training_tiles} == {"good", "dark"}
    assert {tile.image[..., ::-1].tobytes() for tile in training_tiles} <= expected_pixels
