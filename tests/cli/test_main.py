import json
import os
import subprocess

import cv2
import pytest

from siamese_edge.cli.main import main
from siamese_edge.cli.parser import COMMANDS
from tests.support.daemon import EXECUTABLE_PATH
from tests.support.tiny import create_tiny_station, make_small_part

ASCII_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


def run_executable(environment, *arguments):
    """Return the bytes of stdout. The command must succeed."""
    process = subprocess.run([EXECUTABLE_PATH, *arguments], env={**os.environ, **environment}, capture_output=True)
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.fixture
def fault_path(tmp_path):
    path = tmp_path / "pièce-傷.png"
    path.write_bytes(cv2.imencode(".png", make_small_part(50, "fault"))[1].tobytes())
    return path


def test_ascii_locale_keeps_non_ascii_arguments_file_names_and_output(tmp_path, fault_path):
    station = create_tiny_station(tmp_path)
    list_path = tmp_path / "list.csv"
    list_path.write_text(f"path,label\n{fault_path},fêlure\n", encoding="utf-8")
    assert (
        "fêlure"
        in run_executable(ASCII_LOCALE, "register", "--station", station.directory, "--list", list_path).decode()
    )
    run_executable(ASCII_LOCALE, "recipe", "--station", station.directory, "new", "modèle")
    assert [recipe.name for recipe in station.list_recipes()] == ["default", "modèle"]
    arguments = "inspect", "--station", station.directory, "--recipe", "default", "--json", fault_path
    result = json.loads(run_executable(ASCII_LOCALE, *arguments))
    assert (result["source"], result["fault"]) == (str(fault_path), "fêlure")


def test_output_escapes_characters_that_its_encoding_lacks(tmp_path, fault_path):
    station = create_tiny_station(tmp_path)
    output = run_executable({"PYTHONIOENCODING": "latin-1"}, "inspect", "--station", station.directory, fault_path)
    assert r"pièce-\u50b7.png" in output.decode("latin-1")


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help_with_examples(name, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([name, "--help"])
    assert f"siamese-edge {name}" in capsys.readouterr().out.partition("examples:")[2]


def test_completion_script_lists_commands_and_their_options(capsys):
    assert main(["completion", "bash"]) == 0
    script = capsys.readouterr().out
    assert all(word in script for word in (*COMMANDS, "--preset", "--station"))
