import shutil
from contextlib import closing

import numpy as np
import pytest

from siamese_edge.edge.config.monitoring import HistorySettings
from siamese_edge.edge.core.errors import UserError
from siamese_edge.edge.core.reason_codes import ReasonCode
from siamese_edge.edge.core.record import Inspection
from siamese_edge.edge.storage.database import Database
from siamese_edge.edge.storage.history import image_queue
from siamese_edge.edge.storage.history import recorder as recorder_module
from siamese_edge.edge.storage.history.recorder import Recorder
from siamese_edge.edge.storage.history.result_filter import ResultFilter
from siamese_edge.edge.storage.history.search import History
from tests.support.records import VERSION_1_STATION, get_result_ids, make_record, store_records, zero_root_page

NOISE = np.random.default_rng(0).integers(0, 255, (200, 200, 3), dtype=np.uint8)
WITH_IMAGE = ResultFilter(with_image=True)


@pytest.fixture
def recorder(database):
    return Recorder(database, HistorySettings())


def add_rejects(recorder, result_ids, image=None):
    for result_id in result_ids:
        recorder.add(Inspection(make_record(result_id, "nok"), image), "")


def test_history_tables_have_exact_columns(database):
    with database.read_transaction() as connection:
        columns = {
            table: " ".join(column[1] for column in connection.execute(f"PRAGMA table_xinfo({table})"))
            for table in ("results", "result_images", "lots", "counts", "forwarded")
        }
    assert columns == {
        "results": "id captured verdict fault recipe mode trigger_id lot json recipe_number revision",
        "result_images": "id bytes encoder embedding heat",
        "lots": "id name started",
        "counts": "lot verdict fault recipe_number revision parts",
        "forwarded": "one id",
    }


def test_images_are_stored_for_rejects_review_candidates_and_samples(database, history):
    records = [make_record(result_id) for result_id in range(1, 22)]
    records += [make_record(30, "nok"), make_record(31, "error"), make_record(32, normalized_score=0.9)]
    records += [make_record(33, mode="shadow")]
    records += [make_record(result_id, "error", triggered=False) for result_id in range(40, 45)]
    store_records(database, records, NOISE, sample_every=10)
    assert len(history.list_entries()) == len(records)
    assert get_result_ids(history.list_entries(WITH_IMAGE)) == [40, 33, 32, 31, 30, 21, 11, 1]
    assert history.load_inspection(30).image.shape == NOISE.shape
    assert history.load_inspection(2).image is None


def test_free_running_errors_are_grouped_by_reason_code_not_by_text(database, history):
    codes = [ReasonCode.IMAGE_TOO_DARK] * 4 + [ReasonCode.IMAGE_BLURRED] * 2
    errors = [
        make_record(result_id, "error", triggered=False, reason=f"Measured {result_id}.", reason_code=code)
        for result_id, code in enumerate(codes, 2)
    ]
    store_records(database, [make_record(1), *errors], NOISE)
    assert get_result_ids(history.list_entries(WITH_IMAGE)) == [6, 2, 1]
    assert history.get_entry(7).record.result.reason_code is ReasonCode.IMAGE_BLURRED


def test_burst_of_20_megapixel_rejects_keeps_every_image(recorder, history):
    frame = np.zeros((3648, 5472, 3), np.uint8)
    add_rejects(recorder, range(1, 6), frame)
    recorder.flush()
    assert recorder.poll_failure() is None
    assert get_result_ids(history.list_entries(WITH_IMAGE)) == [5, 4, 3, 2, 1]
    assert history.load_inspection(5).image.shape == frame.shape


@pytest.mark.parametrize("shape", [(60, 80), (60, 80, 3)])
def test_uint16_frame_is_stored_losslessly(database, history, shape):
    frame = np.random.default_rng(0).integers(29_000, 29_400, shape, dtype=np.uint16)
    store_records(database, [make_record(1, "nok")], frame)
    stored = history.load_inspection(1).image
    assert stored.dtype == np.uint16
    assert np.array_equal(stored, frame)


def test_images_beyond_the_memory_limit_are_reported_once(recorder, history, monkeypatch):
    monkeypatch.setattr(image_queue, "MAX_RAW_BYTES", 1)
    monkeypatch.setattr(image_queue, "MAX_ENCODED_BYTES", 1)
    add_rejects(recorder, range(1, 6), NOISE)
    recorder.flush()
    failure = recorder.poll_failure()
    assert failure.reason_code is ReasonCode.HISTORY_IMAGES_LOST
    assert "since the start: 3." in failure.message
    assert recorder.poll_failure() is None
    assert [entry.image is not None for entry in history.list_entries()] == [False, False, False, True, True]


def test_unwritable_image_directory_is_reported_and_results_are_stored(recorder, history, tmp_path):
    (tmp_path / "history").touch()
    add_rejects(recorder, [1, 2], NOISE)
    recorder.flush()
    assert "since the start: 2." in recorder.poll_failure().message
    assert get_result_ids(history.list_entries()) == [2, 1]


def test_low_disk_failure_counts_the_dropped_images(recorder, monkeypatch):
    monkeypatch.setattr(image_queue, "RESERVE_BYTES", 2**62)
    for result_id in (1, 2):
        add_rejects(recorder, [result_id], NOISE)
        recorder.flush()
        failure = recorder.poll_failure()
        assert failure.reason_code is ReasonCode.DISK_NEARLY_FULL
        assert f"since the start: {result_id}." in failure.message


def test_budget_prunes_oldest_results_and_images_but_keeps_counters(database, history, tmp_path):
    records = [make_record(7 * index, "nok" if index % 20 == 0 else "ok") for index in range(1, 6001)]
    store_records(database, records, NOISE, budget_mb=2)
    image_paths = list((tmp_path / "history").rglob("*.jpg"))
    assert 1.5e6 < sum(path.stat().st_size for path in [*image_paths, database.path]) < 2.2e6
    result_ids = get_result_ids(history.iterate_entries())
    assert result_ids == list(range(42_000, result_ids[-1] - 1, -7))
    assert 500 < len(result_ids) < 3000
    entries_with_image = history.list_entries(WITH_IMAGE, limit=1000)
    assert {entry.image for entry in entries_with_image} == set(image_paths)
    assert entries_with_image[0].record.id == 42_000
    assert history.list_lots()[0].total == 6000


def test_lowered_budget_shrinks_the_database_file_and_spares_exemplars(database, tmp_path):
    exemplar_path = tmp_path / "exemplars" / "0.png"
    exemplar_path.parent.mkdir()
    exemplar_path.touch()
    store_records(database, map(make_record, range(1, 12_001)))
    size_before = database.path.stat().st_size
    recorder = Recorder(database, HistorySettings(budget_mb=1))
    for _ in range(30):
        recorder.flush()
    assert database.path.stat().st_size < size_before / 2
    assert exemplar_path.exists()


def test_locked_database_reports_present_figures_and_close_raises(database, recorder, history, monkeypatch):
    monkeypatch.setattr(recorder_module, "MAX_PENDING_RECORDS", 10)
    with closing(database.connect()) as other_writer:
        other_writer.execute("BEGIN IMMEDIATE")
        add_rejects(recorder, range(1, 5))
        recorder.flush(timeout_s=0)
        failure = recorder.poll_failure()
        assert failure.reason_code is ReasonCode.HISTORY_WRITE_FAILED
        assert "waiting in memory: 4 " in failure.message
        add_rejects(recorder, range(5, 26))
        failure = recorder.poll_failure()
        assert failure.reason_code is ReasonCode.HISTORY_RESULTS_LOST
        assert "Lost since the start: 15." in failure.message
    with pytest.raises(UserError, match=r"^15 results could not be stored"):
        recorder.close()
    assert (len(history.list_entries()), history.list_lots()[0].nok) == (10, 25)


def test_results_survive_a_temporary_lock_with_their_images(database, recorder, history):
    with closing(database.connect()) as other_writer:
        other_writer.execute("BEGIN IMMEDIATE")
        add_rejects(recorder, [1], NOISE)
        add_rejects(recorder, range(2, 1202))
        recorder.flush(timeout_s=0)
        assert recorder.counters.nok == 1201
    recorder.close()
    assert recorder.poll_failure() is None
    assert get_result_ids(history.iterate_entries()) == list(range(1201, 0, -1))
    assert get_result_ids(history.list_entries(WITH_IMAGE)) == [1]
    assert recorder.counters.nok == history.list_lots()[0].nok == 1201


@pytest.mark.parametrize("name", ["results", "results_search", "result_images", "lots", "counts"])
def test_damaged_history_page_is_reported_with_the_file_name(database, name):
    store_records(database, [make_record(1, "nok")], NOISE)
    zero_root_page(database, name)
    recorder = Recorder(database, HistorySettings())
    add_rejects(recorder, [recorder.first_id], NOISE)
    recorder.flush()
    assert str(database.path) in recorder.poll_failure().message
    with pytest.raises(UserError, match=r"^1 result could not be stored.*station\.db"):
        recorder.close()


def test_failed_migration_is_reported_as_the_cause(tmp_path):
    path = shutil.copytree(VERSION_1_STATION, tmp_path / "station") / "station.db"
    zero_root_page(Database(path), "results_search")
    database = Database.open(path)
    recorder = Recorder(database, HistorySettings())
    recorder.flush()
    assert f"{path} is damaged" in recorder.poll_failure().message
    with pytest.raises(UserError) as raised:
        History(database).list_lots()
    assert raised.value.reason_code is ReasonCode.MIGRATION_FAILED
