import shutil

import numpy as np
import pytest

from siamese_edge.calibration.quantize import calibrate_bundle
from siamese_edge.cli.main import main
from siamese_edge.deploy import promotion
from siamese_edge.deploy.demo.parts import SIZE, make_part, write_parts
from siamese_edge.deploy.finetune import fine_tune_station
from siamese_edge.deploy.promotion import recalibrate_encoder
from siamese_edge.deploy.stations import init_station
from siamese_edge.edge.config.loader import SETTINGS_FILE_NAME
from siamese_edge.edge.core.errors import UserError
from siamese_edge.edge.core.types import Box
from siamese_edge.edge.model.bundle import Bundle
from siamese_edge.edge.station.draft import Draft
from siamese_edge.edge.station.labeled_image import LabeledImage
from siamese_edge.edge.station.station import Station
from siamese_edge.edge.storage.settings_file import write_settings

UNIFORM_IMAGE = np.full((64, 64), 114, np.uint8)
"""INT8 ranges that are calibrated on this image clip nearly every activation."""


def run_main(*arguments):
    assert main(list(map(str, arguments))) == 0


@pytest.fixture(scope="module")
def miscalibrated_bundle(bundle, tmp_path_factory):
    return calibrate_bundle(bundle, tmp_path_factory.mktemp("miscalibrated"), [UNIFORM_IMAGE])


@pytest.fixture(scope="module")
def _station_template(miscalibrated_bundle, tmp_path_factory):
    directory = tmp_path_factory.mktemp("miscalibrated-station")
    draft = Draft(init_station(directory, miscalibrated_bundle.directory, backend="cpu-int8", profile="fast"), "test")
    parts = map(make_part, range(18), ["good"] * 10 + ["scratch"] * 4 + ["dent"] * 4)
    draft.add_images([LabeledImage(part.image, part.label, part.box) for part in parts])
    # With a region, the part is not located and its pixels are not scored, so only the encoder detects faults.
    draft.update_settings(regions=[Box(0, 0, *SIZE)])
    draft.commit()
    return directory


@pytest.fixture
def miscalibrated_station(_station_template, tmp_path):
    return Station.open(shutil.copytree(_station_template, tmp_path / "station"))


def test_bundle_fine_tuned_on_a_copy_is_promoted_and_rolled_back(
    miscalibrated_station, miscalibrated_bundle, tmp_path, capsys
):
    station, bundle_directory = miscalibrated_station, tmp_path / "bundle"
    copy_directory = shutil.copytree(station.directory, tmp_path / "copy")
    write_settings(
        copy_directory / SETTINGS_FILE_NAME, station.settings.model_copy(update={"backend": "tensorrt-int8"})
    )
    old_inspector = station.create_inspector()
    run_main("train", "--station", copy_directory, "--steps", 3, "--out", bundle_directory)
    assert "The new encoder is live" in capsys.readouterr().out
    training_ids = set(Bundle.open(bundle_directory).manifest.trained_on)
    assert len(training_ids) == 10 and training_ids < {exemplar.id for exemplar in station.load_recipe().exemplars}

    run_main("train", "--station", station.directory, "--encoder", bundle_directory)
    assert station.bundle.id == Bundle.open(bundle_directory).id
    new_inspector = station.create_inspector()
    assert new_inspector.gallery.fingerprint == station.backend.fingerprint != old_inspector.gallery.fingerprint
    assert new_inspector.inspect(make_part(900, "dent").image).verdict == "nok"
    assert "overlap" in station.list_audit_entries()[0].detail

    run_main("recipe", "rollback-encoder", "--station", station.directory, "--force")
    assert station.bundle.id == miscalibrated_bundle.id
    assert station.create_inspector().gallery.exemplar_scores == old_inspector.gallery.exemplar_scores


def test_worse_encoder_changes_nothing_and_exits_with_0(taught_station, miscalibrated_bundle, capsys):
    station = Station.open(taught_station)
    change_counter = station.get_change_counter()
    run_main("train", "--station", taught_station, "--encoder", miscalibrated_bundle.directory)
    assert "keeps its encoder: the new one is not significantly better" in capsys.readouterr().out
    assert station.get_change_counter() == change_counter


def test_station_without_good_exemplars_is_evaluated_on_fault_names(bundle, tmp_path, capsys):
    station = init_station(tmp_path / "station", bundle.directory, backend="cpu-int8", profile="fast")
    list_path = write_parts(tmp_path / "parts", {"stain": 3, "chip": 3})
    run_main("register", "--station", station.directory, "--list", list_path)
    run_main("train", "--station", station.directory, "--steps", 2)
    log = capsys.readouterr().err
    assert log.count("of 2 faults misnamed") == 2 and "false rejects" not in log


def test_station_without_held_out_faults_is_not_trained(bundle, tmp_path):
    station = init_station(tmp_path / "station", bundle.directory, backend="cpu-int8", profile="fast")
    with pytest.raises(UserError, match="no exemplars"):
        fine_tune_station(station)
    run_main("register", "--station", station.directory, "--list", write_parts(tmp_path / "parts", {"good": 5}))
    result = fine_tune_station(station)
    assert not result.is_promoted and "could not be evaluated" in result.reason


def test_recalibration_replaces_bad_ranges_and_rejects_ranges_worse_than_fp32(
    miscalibrated_station, miscalibrated_bundle, monkeypatch
):
    station = miscalibrated_station
    with monkeypatch.context() as patch, pytest.raises(UserError, match="worse than FP32"):
        patch.setattr(promotion, "collect_calibration_tiles", lambda _: [UNIFORM_IMAGE])
        recalibrate_encoder(station)
    assert station.bundle.id == miscalibrated_bundle.id
    run_main("calibrate", "--station", station.directory)
    assert station.bundle.get_sha256("fp32") == miscalibrated_bundle.get_sha256("fp32")
    assert station.bundle.get_sha256("int8-cpu") != miscalibrated_bundle.get_sha256("int8-cpu")
