import numpy as np
import pytest

from siamese_edge.edge.storage.history.result_filter import ResultFilter
from tests.support.records import get_result_ids, make_record, store_records

FRAME = np.zeros((8, 8), np.uint8)


def make_unit_vector(angle):
    return np.array([np.cos(angle), np.sin(angle)], np.float32)


def test_filters_combine_and_pages_are_contiguous(database, history):
    records = [
        make_record(
            index,
            "nok" if index % 3 == 0 else "ok",
            captured=1.8e9 + index,
            trigger=index % 5,
            recipe="ab"[index % 2],
            recipe_number=1 + index % 2,
        )
        for index in range(1, 61)
    ]
    store_records(database, records, FRAME)

    def search(result_filter, **options):
        return get_result_ids(history.list_entries(result_filter, **options))

    combined = ResultFilter(verdict="nok", fault="scratch", recipe="a", mode="live", since=1.8e9 + 12, until=1.8e9 + 54)
    assert search(combined, limit=4) == [48, 42, 36, 30]
    assert search(combined, before=30) == [24, 18, 12]
    assert search(ResultFilter(trigger=0, verdict="nok", with_image=True)) == [60, 45, 30, 15]
    assert search(ResultFilter(trigger=0, verdict="nok", recipe_number=2)) == [45, 15]
    assert search(ResultFilter(fault="' OR 1 --")) == search(ResultFilter(trigger=10**30)) == []
    assert [entry.record for entry in history.iterate_entries()] == records[::-1]


def test_result_with_infinite_threshold_is_found_by_recipe_number(database, history):
    store_records(database, [make_record(1, threshold=float("inf"), score=float("nan"), recipe_number=3)])
    assert get_result_ids(history.list_entries(ResultFilter(recipe_number=3))) == [1]


def test_find_similar_returns_nearest_first_with_anomaly_maps(database, history):
    with database.write_transaction() as connection:
        connection.execute("INSERT INTO station VALUES (1, 1, 'current', NULL, 'live')")
    anomaly_map = np.eye(3, dtype=np.float32)
    records = [make_record(index, "nok", embedding=make_unit_vector(index / 4), heat=anomaly_map) for index in range(9)]
    store_records(database, records, FRAME, encoder_id="current")
    store_records(database, [make_record(20, "nok", embedding=make_unit_vector(1.05))], FRAME, encoder_id="previous")
    matches = history.find_similar(make_unit_vector(1.05), limit=3)
    assert [entry.record.id for _, entry in matches] == [4, 5, 3]
    assert matches[0][0] == pytest.approx(np.cos(0.05), abs=1e-3)
    assert np.array_equal(matches[0][1].record.result.heat, anomaly_map)
    assert history.find_similar(np.ones(3, np.float32)) == []
    assert history.find_similar(make_unit_vector(1), ResultFilter(verdict="ok")) == []
