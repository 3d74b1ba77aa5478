import base64
import json
import re
import shutil

import cv2
import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from siamese_edge.cli.main import main
from siamese_edge.deploy.demo.parts import make_part
from siamese_edge.edge.station.draft import Draft
from siamese_edge.edge.station.labeled_image import LabeledImage
from siamese_edge.edge.station.station import Station
from tests.support.requirements import require_program
from tests.support.tiny import create_tiny_station, make_small_part

MARKUP = "<b>$x^{+#'"


def write_png(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(".png", image)[1].tobytes())


def test_mvtec_directory_gives_same_verdicts_as_inspect(taught_station, command, tmp_path):
    station, test = Station.open(taught_station), tmp_path / "set" / "test"
    for seed in range(4):
        write_png(test / "Good" / f"{seed}.png", make_part(700 + seed).image)
        write_png(test / "scratch" / f"{seed}.png", make_part(710 + seed, "scratch").image)
    write_png(test / "Good" / "stained.png", make_part(720, "stain").image)
    write_png(test / MARKUP / "flawless.png", make_part(721).image)
    verdicts = [line.split()[0] for line in command("inspect", "--station", taught_station, test).splitlines()]
    write_png(tmp_path / "set" / "ground_truth" / "scratch" / "0_mask.png", make_part(722).image)
    write_png(test / "Good" / "taught.png", station.read_exemplar(station.load_recipe().exemplars[0]))
    shutil.copy(test / "Good" / "0.png", test / "Good" / "again.png")
    (test / "scratch" / "empty.png").touch()

    payload = json.loads(command("evaluate", "--station", taught_station, tmp_path / "set", "--json"))
    false_rejects, escapes = verdicts[1:6].count("nok"), (verdicts[:1] + verdicts[6:]).count("ok")
    assert false_rejects >= 1 and escapes >= 1
    assert (payload["false_rejects"]["count"], payload["false_rejects"]["total"]) == (false_rejects, 5)
    assert (payload["escapes"]["count"], payload["escapes"]["total"]) == (escapes, 5)
    assert payload["escapes"]["low"] < escapes / 5 < payload["escapes"]["high"]
    assert [row["source"].split("/")[-1] for row in payload["left_out"]] == ["again.png", "taught.png", "empty.png"]

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=require_program("chromium")).new_page()
        page.goto((taught_station / "evaluation.html").as_uri())
        assert f"{escapes} of 5" in page.inner_text("#rates")
        assert MARKUP in page.inner_text("#confusion")
        assert page.get_by_alt_text("Its heat map").count() >= false_rejects + escapes
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")


def test_cross_validation_reports_fault_taught_as_good(taught_station, command):
    draft = Draft(Station.open(taught_station), "test")
    (mislabeled,) = draft.add_images([LabeledImage(make_part(730, "stain").image, "good", name="mislabeled.png")])
    draft.commit()
    output = command("evaluate", "--station", taught_station)
    assert f"Mislabelled? mislabeled.png ({mislabeled.id})" in output
    assert "Its heat map" in (taught_station / "evaluation.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"), [([], "no exemplars"), (["encoder"], "no labelled images"), (["x"], "read x")]
)
def test_missing_exemplars_or_images_give_one_line_error(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    assert main(["evaluate", "--station", str(create_tiny_station(tmp_path, good_count=0).directory), *arguments]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_single_exemplar_gives_no_rate(tmp_path, command):
    output = command("evaluate", "--station", create_tiny_station(tmp_path, good_count=1).directory)
    assert "false rejects  not measured" in output and "Teach 19 more good parts" in output


def test_json_has_exact_keys(tmp_path, command):
    station = create_tiny_station(tmp_path, good_count=12)
    draft = Draft(station, "test")
    draft.add_images([LabeledImage(make_small_part(20, "paint"), "good", name="mislabeled.png")])
    draft.commit()
    write_png(tmp_path / "set" / "good" / "taught.png", make_small_part(0))
    write_png(tmp_path / "set" / "good" / "black.png", make_small_part(30) * 0)

    payload = json.loads(command("evaluate", "--station", station.directory, tmp_path / "set", "--json"))
    outcome_keys = ["id", "source", "label", "verdict", "score", "fault", "reason"]
    assert list(payload) == [
        *("recipe", "revision", "cross_validated", "threshold", "false_rejects", "escapes", "misnamed", "errors"),
        *("auroc", "confusion", "mistakes", "left_out", "suspects", "next_steps", "page"),
    ]
    for key in ("false_rejects", "escapes", "misnamed"):
        assert list(payload[key]) == ["count", "total", "rate", "low", "high"]
    assert payload["confusion"] == [{"label": "good", "called": "error", "parts": 1}]
    assert list(payload["mistakes"][0]) == outcome_keys
    assert list(payload["left_out"][0]) == ["source", "reason"]
    assert list(payload["suspects"][0]) == [*outcome_keys, "why"]


def test_report_shows_12_bit_images_with_recipe_mapping(tmp_path, command):
    station = create_tiny_station(tmp_path, good_count=0)
    draft = Draft(station, "test")
    draft.add_images(LabeledImage(make_small_part(seed).astype(np.uint16) << 4, "good") for seed in range(6))
    draft.commit()
    painted, dark = make_small_part(30, "paint"), make_small_part(31)
    write_png(tmp_path / "set" / "good" / "painted.png", painted.astype(np.uint16) << 4)
    write_png(tmp_path / "set" / "good" / "dark.png", dark.astype(np.uint16))

    command("evaluate", "--station", station.directory, tmp_path / "set")
    html = (station.directory / "evaluation.html").read_text()
    jpegs = re.findall(r'base64,([^"]+)" alt="The part"', html)
    images = [cv2.imdecode(np.frombuffer(base64.b64decode(jpeg), np.uint8), cv2.IMREAD_COLOR) for jpeg in jpegs]
    assert [image.mean() for image in images] == pytest.approx([painted.mean(), dark.mean() / 16], abs=1.5)


def test_near_duplicates_count_as_one_part(tmp_path, command):
    rng, station = np.random.default_rng(0), create_tiny_station(tmp_path, good_count=0)

    def make_burst(seed):
        image = make_small_part(seed)
        return [(image + rng.normal(0, 0.5, image.shape)).round().clip(0, 255).astype(np.uint8) for _ in range(4)]

    draft = Draft(station, "test")
    draft.add_images(LabeledImage(image, "good") for seed in range(3) for image in make_burst(seed))
    draft.commit()
    for index, image in enumerate([*make_burst(10), *make_burst(11)]):
        write_png(tmp_path / "set" / "good" / f"{index}.png", image)

    payload = json.loads(command("evaluate", "--station", station.directory, "--json"))
    assert payload["false_rejects"]["total"] == 3
    assert any("12 good exemplars show only 3 distinct parts" in step for step in payload["next_steps"])
    payload = json.loads(command("evaluate", "--station", station.directory, tmp_path / "set", "--json"))
    assert payload["false_rejects"]["total"] == 2


def test_outlier_is_named_and_counts_in_no_rate(taught_station, command):
    station, noise = Station.open(taught_station), np.random.default_rng(0).integers(0, 256, (360, 480, 3), np.uint8)
    draft = Draft(station, "test")
    draft.add_images([LabeledImage(noise, "good", name="stray.png")])
    draft.commit()
    payload = json.loads(command("evaluate", "--station", station.directory, "--json"))
    assert payload["suspects"][0]["source"] == "stray.png" and "unlike all other" in payload["suspects"][0]["why"]
    assert ([image["source"] for image in payload["left_out"]], payload["false_rejects"]["total"]) == (
        ["stray.png"],
        20,
    )
