import json
import re
import signal
import subprocess

import cv2
import pytest

from siamese_edge.cli.main import main
from siamese_edge.deploy.demo.parts import FAULTS, make_part
from siamese_edge.edge.model.bundle import Bundle
from tests.conftest import COMMAND_PATH

SHORT_RUN_OPTIONS = ["--set", "epochs=2", "--set", "steps=3"]
RATE_KEYS = ["10", "7.5", "5", "1", "0.1"]


def assert_exact_output_keys(run_directory, is_pretrained):
    file_names = "checkpoint.npz config.yaml encoder.json encoder.keras metrics.json report.html samples"
    assert " ".join(sorted(path.name for path in run_directory.iterdir())) == file_names
    assert list(json.loads((run_directory / "encoder.json").read_text())) == ["name", "metric"]
    metrics = json.loads((run_directory / "metrics.json").read_text())
    assert " ".join(metrics) == (
        "version top1 knn pair_accuracy precision recall f1 threshold eer auroc false_rejects_at true_accepts_at "
        f"at_validation_thresholds clustering {'untrained_top1 ' * is_pretrained}"
        "epochs best_epoch stopped devices split"
    )
    assert list(metrics["false_rejects_at"]) == list(metrics["true_accepts_at"]) == RATE_KEYS
    assert {key: list(rates) for key, rates in metrics["at_validation_thresholds"].items()} == {
        key: ["false_accepts", "false_rejects"] for key in RATE_KEYS
    }
    assert list(metrics["clustering"]) == ["clusters", "purity", "nmi", "ari"]
    assert {name: list(subset) for name, subset in metrics["split"].items()} == {
        name: ["images", "classes"] for name in ("train", "validation", "test")
    }


@pytest.fixture(scope="module")
def class_directory(tmp_path_factory):
    """Six classes of five images. Each class is a crop around one generated fault, at five offsets."""
    directory = tmp_path_factory.mktemp("classes")
    for index, name in enumerate(["<b>a", "b $x$", "c", "d", "e", "f"]):
        part = make_part(index, FAULTS[index % len(FAULTS)])
        (directory / name).mkdir()
        for shift in range(5):
            center = part.box.x + part.box.w / 2 + shift / 2, part.box.y + part.box.h / 2
            cv2.imwrite(str(directory / name / f"{shift}.png"), cv2.getRectSubPix(part.image, (96, 96), center))
    return directory


@pytest.mark.parametrize(
    ("preset", "metric"), [("digits", "euclidean"), ("chopra", "l1"), ("facenet", "euclidean"), ("defects", "cosine")]
)
def test_preset_trains_exports_and_classifies_faults_in_int8(command, cli, class_directory, tmp_path, preset, metric):
    run_directory, bundle_directory, station = tmp_path / "run", tmp_path / "bundle", tmp_path / "station"
    distance = ["--set", "distance=cosine"] if metric == "cosine" else []
    command(
        "train", "--preset", preset, "--data", class_directory, "--out", run_directory, *SHORT_RUN_OPTIONS, *distance
    )
    assert_exact_output_keys(run_directory, is_pretrained=preset in ("facenet", "defects"))
    metrics = json.loads((run_directory / "metrics.json").read_text())
    assert metrics["top1"] > 80 and metrics["pair_accuracy"] >= 50 > metrics["eer"]
    page = (run_directory / "report.html").read_text()
    assert page.count('src="data:image/png') == 10 and page.count('src="data:image/jpeg') >= 3
    assert not re.search(r'(src|href)="(?!data:)|<b>', page)

    command("export", run_directory, "--out", bundle_directory)
    if preset == "digits":
        command("calibrate", bundle_directory, "--images", class_directory)
    assert Bundle.open(bundle_directory).manifest.metric == metric
    cli("init", station, "--encoder", bundle_directory, "--backend", "cpu-int8")
    for name in "cde":
        cli(
            "register",
            "--station",
            station,
            "--fault",
            name,
            class_directory / name / "0.png",
            class_directory / name / "4.png",
        )
    lines = cli("inspect", "--station", station, "--json", *(class_directory / name / "2.png" for name in "cde")).stdout
    results = [json.loads(line) for line in lines.splitlines()]
    assert [(result["verdict"], result["backend"], result["matches"][0]["fault"]) for result in results] == [
        ("nok", "cpu-int8", name) for name in "cde"
    ]


def test_killed_run_resumes(capsys, class_directory, tmp_path):
    arguments = [
        "train",
        "--preset=chopra",
        "--data",
        class_directory,
        "--out",
        tmp_path,
        "--set=steps=10",
        "--set=epochs=5",
    ]
    with subprocess.Popen([COMMAND_PATH, *arguments], stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("epoch 2/"))
        process.send_signal(signal.SIGKILL)
    assert main(list(map(str, arguments))) == 0
    log = capsys.readouterr().err
    assert "Resuming after epoch" in log and "epoch 1/" not in log
    assert json.loads((tmp_path / "metrics.json").read_text())["epochs"] == 5


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("train --preset digits", "Give --data and --out"),
        ("train --preset digits --data nowhere --out run", "nowhere does not exist"),
        ("train --preset digits --data . --out run --set loss=hinge", "loss"),
        ("train --preset digits --data . --out run --steps 5", "--set steps=50"),
        ("train --preset digits --data . --out run --force", "apply to a station"),
        ("train --data . --out run", "Add --preset"),
        ("train --station . --steps 0", "1 or more"),
        ("train --station .", "not a station"),
        ("export . --out bundle", "holds no trained encoder"),
        ("calibrate .", "not an encoder bundle"),
        ("calibrate --images .", "either --station or a bundle"),
    ],
)
def test_invalid_command_fails_with_one_line(command_line, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(command_line.split()) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
