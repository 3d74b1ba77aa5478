"""Measures the page's response times over a long history, through HTTP and while the daemon runs.

The history consists of copies of three real results with tiny images, written by the daemon's recorder.
"""

import argparse
import http.client
import statistics
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from siamese_edge.deploy.demo.environment import start_environment
from siamese_edge.deploy.demo.parts import make_part
from siamese_edge.deploy.demo.scenario import teach_initial_parts
from siamese_edge.deploy.stations import init_station
from siamese_edge.edge.core.record import Inspection, Record
from siamese_edge.edge.station.station import Station
from siamese_edge.edge.storage.history.recorder import Recorder
from siamese_edge.edge.web.server import serve_page

FLUSH_INTERVAL_RESULTS = 1000
REPETITION_COUNT = 5


def populate_history(station: Station, result_count: int) -> None:
    """Store one result per second up to now, with ids from 1. Two percent are rejects."""
    inspector, encoder_id = station.create_inspector(), station.get_state().encoder
    good, scratch, stain = (inspector.inspect(make_part(1000, label).image) for label in ("good", "scratch", "stain"))
    image, start_time = make_part(0).image[::30, ::30].copy(), time.time() - result_count
    with closing(Recorder(station.database, station.settings.history)) as recorder:
        for result_id in range(1, result_count + 1):
            result = replace({0: scratch, 50: stain}.get(result_id % 100, good), trigger=result_id)
            record = Record(result, result_id, 1, result_id, "live", True, start_time + result_id, 1, 0.6)
            recorder.add(Inspection(record, image), encoder_id)
            if result_id % FLUSH_INTERVAL_RESULTS == 0:
                recorder.flush()
    with station.write_transaction() as connection:  # leaves no backlog to forward during the measurement
        connection.execute("INSERT OR REPLACE INTO forwarded VALUES (1, ?)", (result_count,))


def time_request(connection: http.client.HTTPConnection, path: str) -> float:
    """Return the response time in milliseconds."""
    start_time = time.perf_counter()
    connection.request("GET", f"/api/{path}")
    response = connection.getresponse()
    body = response.read()
    assert response.status == 200, body
    return 1000 * (time.perf_counter() - start_time)


def run_benchmark(station_directory: Path, result_count: int) -> None:
    station = init_station(station_directory, profile="fast")
    teach_initial_parts(station)
    populate_history(station, result_count)
    first_hour_end = time.time() - result_count + 3600
    requests = {
        "newest page": "results",
        "a page in the middle": f"results?before={result_count // 2}",
        "rejects with an image": "results?verdict=nok&pictured=true",
        "the first hour": f"results?until={first_hour_end}",
        "one trigger id": "results?trigger=7",
        "a fault that never occurred": "results?fault=crack&recipe=default",
        "the same, with an image": "results?fault=crack&recipe=default&pictured=true",
        "similar images": f"results/{result_count // 100 * 100}/similar",
        "the review queue": "review",
    }
    print(f"| request, over {result_count:,} results | median of {REPETITION_COUNT} |\n|---|---|")
    with (
        start_environment(station) as environment,
        serve_page(environment.daemon, "0") as url,
        closing(http.client.HTTPConnection(urlsplit(url).netloc)) as connection,
    ):
        for name, path in requests.items():
            median_ms = statistics.median(time_request(connection, path) for _ in range(REPETITION_COUNT))
            print(f"| {name} | {median_ms:.0f} ms |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=int, default=1_000_000)
    with tempfile.TemporaryDirectory() as temporary_directory:
        run_benchmark(Path(temporary_directory), parser.parse_args().results)
