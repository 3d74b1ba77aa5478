import csv
import json

from siamese_edge.edge.station.station import Station
from tests.support.daemon import write_part_images
from tests.support.records import make_record, store_records


def test_history_filters_finds_similar_images_and_resets_the_counters(cli, taught_station, tmp_path):
    def run_history(*arguments):
        lines = cli("history", "--station", taught_station, "--json", *arguments).stdout.splitlines()
        return [json.loads(line) for line in lines]

    parts = write_part_images(tmp_path / "parts", taught_station, ["nok", "ok", "nok", "nok"])
    cli("run", "--station", taught_station, "--camera", parts)
    rejects = run_history("--verdict", "nok", "--recipe", "1", "--since", "2020-01-01")
    assert [result["seq"] for result in rejects] == [4, 3, 1]
    assert run_history("--until", "2020-01-01T00:00Z") == []
    most_similar = run_history("--like", parts / "0002.png")[0]
    assert most_similar["seq"] == 3
    assert most_similar.keys() == {"likeness", *rejects[0]}
    assert run_history("--like", rejects[0]["id"], "--limit", 1)[0]["image"] == rejects[0]["image"]
    cli("history", "--station", taught_station, "--reset-counters", "lot 4711")
    assert [(lot["lot"], lot["nok"]) for lot in run_history("--counters")] == [("lot 4711", 0), ("", 3)]
    failed = cli("history", "--station", taught_station, "--like", "12", check=False)
    assert failed.returncode == 1
    assert "no result 12" in failed.stderr


def test_csv_export_has_every_result_and_escapes_formulas(cli, taught_station, tmp_path):
    names = ["=1+1", '傷, "deep"', "@a/#"]
    records = [make_record(index, "nok", fault=names[index % 3], score=-1.5) for index in range(30)]
    store_records(Station.open(taught_station).database, records)
    cli("history", "--station", taught_station, "--csv", tmp_path / "all.csv")
    with (tmp_path / "all.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["fault"] for row in rows] == ["'@a/#", '傷, "deep"', "'=1+1"] * 10
    assert rows[0]["score"] == "-1.5"
