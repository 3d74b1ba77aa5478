"""init, register and inspect, with the stock encoder where the verdict matters."""

import json
import os
import socket

import cv2
import numpy as np
import PIL.Image
import pytest

from siamese_edge.cli.main import main
from siamese_edge.deploy.demo.parts import make_part
from siamese_edge.edge.station.gallery_warnings import list_gallery_warnings
from siamese_edge.edge.station.station import Station
from tests.support.tiny import create_tiny_station, make_small_part


def write_image(path, image):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix.lower(), image)[1].tobytes())
    return path


def add_noise(image):
    return np.clip(image + np.random.default_rng(0).normal(0, 2, image.shape), 0, 255).astype(np.uint8)


@pytest.fixture
def inspect(cli):
    def run_inspect(station, *files):
        return [json.loads(line) for line in cli("inspect", "--station", station, "--json", *files).stdout.splitlines()]

    return run_inspect


def test_image_has_same_score_in_every_lossless_format(taught_station, inspect, tmp_path):
    gray = cv2.cvtColor(make_part(900, "scratch").image, cv2.COLOR_BGR2GRAY)
    files = [write_image(tmp_path / name, gray) for name in ("a.png", "pièce ré usinée.BMP", "a.tif", "a.pgm")]
    files += [
        write_image(tmp_path / "three.png", cv2.cvtColor(gray, cv2.COLOR_GRAY2BGR)),
        write_image(tmp_path / "alpha.png", cv2.cvtColor(gray, cv2.COLOR_GRAY2BGRA)),
        tmp_path / "turned.webp",
    ]
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    PIL.Image.fromarray(np.rot90(gray)).save(files[-1], lossless=True, exif=exif)
    *lossless, jpeg = inspect(taught_station, *files, write_image(tmp_path / "a.JPG", gray))
    assert {(result["verdict"], result["score"]) for result in lossless} == {("nok", lossless[0]["score"])}
    assert jpeg["verdict"] == "nok"


def test_inspect_keeps_order_and_returns_error_for_unusable_files(taught_station, inspect, tmp_path):
    part = make_part(901).image
    whole = write_image(tmp_path / "good.jpg", part)
    (tmp_path / "cut.jpg").write_bytes(whole.read_bytes()[:-300])
    (tmp_path / "empty.png").touch()
    write_image(tmp_path / "blank.png", np.full_like(part, 128))
    write_image(tmp_path / "small.png", part[::2, ::2])
    names = ["cut.jpg", "empty.png", "./missing.png", "blank.png", "small.png", "good.jpg"]
    *unusable, good = results = inspect(taught_station, *(f"{tmp_path}/{name}" for name in names))
    assert [result["source"] for result in results] == [f"{tmp_path}/{name}" for name in names]
    assert all(result["verdict"] == "error" and result["score"] is None and result["reason"] for result in unusable)
    assert (good["verdict"], good["fault"], good["recipe"]) == ("ok", None, "default")
    assert "int8" in good["backend"] and good["matches"] and good["latency_ms"] > 0


def test_relabeling_needs_force_and_changes_verdict_of_similar_image(taught_station, cli, inspect, tmp_path):
    part = make_part(902, "stain")
    file, copy = (
        write_image(tmp_path / "part.png", part.image),
        write_image(tmp_path / "copy.png", add_noise(part.image)),
    )
    cli("register", "--station", taught_station, "--fault", "=Öl/油+#1", "--box", ",".join(map(str, part.box)), file)
    assert [(r["verdict"], r["fault"]) for r in inspect(taught_station, copy)] == [("nok", "=Öl/油+#1")]
    refusal = cli("register", "--station", taught_station, "--good", file, check=False)
    assert refusal.returncode == 1 and f"as good: {file} (=Öl/油+#1" in refusal.stderr
    output = cli("register", "--station", taught_station, "--good", "--force", file).stdout
    assert "relabelled 1 from =Öl/油+#1 to good" in output
    assert inspect(taught_station, copy)[0]["verdict"] == "ok"


def test_verdict_is_error_without_exemplars_and_nok_without_good_exemplars(tmp_path, command):
    station = create_tiny_station(tmp_path, good_count=0).directory
    part = write_image(tmp_path / "part.png", make_small_part(0, "paint"))
    assert command("inspect", "--station", station, part).startswith("error")
    assert "No good part is taught" in command("register", "--station", station, "--fault", "paint", part)
    assert command("inspect", "--station", station, part).split()[::2][:2] == ["nok", "paint"]


def test_show_relabel_remove_and_rename_by_id_or_file(tiny_station, tmp_path, command):
    register = ("register", "--station", tiny_station.directory)
    first, second = (write_image(tmp_path / "new" / f"{seed}.png", make_small_part(seed, "paint")) for seed in (10, 11))
    (tmp_path / "new" / "Thumbs.db").touch()

    def list_faults():
        rows = map(json.loads, command(*register, "--show", "--json").splitlines())
        return [row for row in rows if row["label"] != "good"]

    assert "Dry run" in command(*register, "--dry-run", "--fault", "paint", tmp_path / "new")
    assert list_faults() == []
    command(*register, "--fault", "paint", *sorted((tmp_path / "new").iterdir()))
    command(*register, "--relabel", "smear", "--box", "70,20,24,24", list_faults()[0]["id"][:6])
    command(*register, "--remove", second)
    command(*register, "--rename", "SMEAR", "drip")
    assert [(row["label"], row["box"], row["source"]) for row in list_faults()] == [
        ("drip", [70, 20, 24, 24], str(first))
    ]


def test_show_json_has_exact_keys(tiny_station, command):
    row = json.loads(command("register", "--station", tiny_station.directory, "--show", "--json").splitlines()[0])
    image_id = tiny_station.load_recipe().exemplars[0].id
    assert row == {"id": image_id, "label": "good", "size": [120, 90], "box": None, "group": None} | {
        "role": "exemplar",
        "source": "good-0",
    }


def test_accented_text_survives_ascii_locale(tiny_station, cli, tmp_path):
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    paths = [write_image(tmp_path / f"pièce-{seed}.png", make_small_part(seed, "paint")) for seed in (10, 11)]
    (tmp_path / "list.csv").write_text("path,label\npièce-10.png,fêlure\n", encoding="utf-8")
    for arguments in (["--list", tmp_path / "list.csv"], ["--fault", "fêlure", "--group", "né", paths[1]]):
        cli("register", "--station", tiny_station.directory, *arguments, env=environment)
    faults, image_names = tiny_station.load_recipe().exemplars[6:], tiny_station.get_image_names()
    assert [(fault.label, fault.group) for fault in faults] == [("fêlure", None), ("fêlure", "né")]
    assert [image_names[fault.id] for fault in faults] == list(map(str, paths))


def test_register_warns_about_many_images_of_one_part(tmp_path, command):
    station = create_tiny_station(tmp_path, good_count=0)
    paths = [write_image(tmp_path / f"{seed}.png", make_small_part(seed)) for seed in range(10)]
    output = command("register", "--station", station.directory, "--good", "--group", "part 1", *paths)
    warnings = list_gallery_warnings(station.create_inspector().gallery, station.get_image_names())
    assert warnings and set(warnings) <= set(output.splitlines())


def test_register_names_misclassified_exemplars(tiny_station, tmp_path, command):
    near_duplicate = write_image(
        tmp_path / "duplicate.png", make_small_part(0) ^ (np.indices((90, 120, 3))[0] == 0).astype(np.uint8)
    )
    output = command("register", "--station", tiny_station.directory, "--fault", "ghost", near_duplicate)
    assert f"Cannot separate {near_duplicate}" in output or "Cannot separate good-0" in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--good"], "No images"),
        (["--good", "--box", "1,1,5,5", "part.png"], "--box says where a fault is"),
        (["--fault", "Good", "part.png"], "cannot name a fault"),
        (["--fault", "dent", "--box", "1,1,5", "part.png"], "not X,Y,W,H"),
        (["--fault", "dent", "--box", "100,1,50,5", "part.png"], "reaches outside part.png"),
        (["--good", "part.png", "missing.png"], "Cannot read missing.png"),
        (["--list", "part.png"], "CSV UTF-8"),
        (["--remove", "part.png"], "not in the recipe"),
        (["--remove", "beef"], "no image 'beef'"),
        (["--good", "--recipe", "cap", "part.png"], "no recipe 'cap'"),
    ],
)
def test_invalid_input_gives_one_line_and_no_revision(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    station = create_tiny_station(tmp_path, good_count=0)
    write_image(tmp_path / "part.png", make_small_part(10))
    assert main(["register", "--station", str(station.directory), *arguments]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert station.load_recipe().revision == 0


def test_default_station_is_created_on_first_use(bundle, tmp_path, monkeypatch, command):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    assert "no exemplars" in command("register", "--show")
    station = Station.open(tmp_path / "siamese-edge" / "station")
    assert (station.settings.name, station.bundle.id) == (socket.gethostname(), bundle.id)


def test_mistyped_station_or_encoder_creates_no_directory(tmp_path, capsys):
    assert main(["inspect", "--station", str(tmp_path / "typo"), "part.png"]) == 1
    assert main(["init", str(tmp_path / "press"), "--encoder", str(tmp_path / "typo")]) == 1
    first, second = capsys.readouterr().err.splitlines()
    assert "siamese-edge init" in first and "not an encoder bundle" in second
    assert list(tmp_path.iterdir()) == []
