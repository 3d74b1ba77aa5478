import json
import re
import signal
import subprocess
import sys
from urllib.parse import urlsplit

from siamese_edge.cli.main import main
from siamese_edge.edge.utils.images import read_image
from tests.support.broker import is_listening, wait_until
from tests.support.daemon import EXECUTABLE_PATH
from tests.support.page import ApiClient


def test_demo_without_terminal_teaches_new_fault_and_exits(cli, bundle, tmp_path):
    process = cli("demo", "--encoder", bundle.directory, "--out", tmp_path)
    results = [json.loads(line) for line in (tmp_path / "results.jsonl").read_text().splitlines()]
    true_labels = re.findall(r"part +\d+ is (\w+)", process.stdout)
    assert [result["verdict"] for result in results] == ["ok" if label == "good" else "nok" for label in true_labels]
    stains = [result["fault"] for result, label in zip(results, true_labels) if label == "stain"]
    assert stains == ["unknown", "stain", "stain"]
    assert read_image(tmp_path / "heat-maps.png").shape[1] > 1000
    assert "Traceback" not in process.stderr


def test_demo_with_stay_serves_page_until_sigint(bundle, tmp_path):
    command = [EXECUTABLE_PATH, "demo", "--encoder", bundle.directory, "--out", tmp_path, "--stay"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        try:
            addresses = (match[0] for line in demo.stdout if (match := re.search(r"\w+://127\.0\.0\.1:\d+", line)))
            broker_url, page = next(addresses), ApiClient(next(addresses))
            initial_total = page.get("live")["counters"]["total"]
            wait_until(lambda: page.get("live")["counters"]["total"] > initial_total, "another part")
            demo.send_signal(signal.SIGINT)
            assert demo.wait(60) == 0
        finally:
            demo.kill()
    assert not is_listening(urlsplit(broker_url).port)


def test_demo_without_broker_library_names_the_extra(monkeypatch, tmp_path, capsys):
    monkeypatch.setitem(sys.modules, "iotcore", None)
    assert main(["demo", "--out", str(tmp_path / "output")]) == 1
    assert "pip install '.[demo]'" in capsys.readouterr().err
    assert not (tmp_path / "output").exists()
