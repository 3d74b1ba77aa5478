import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
import pytest

from siamese_edge.edge.core.errors import UserError
from siamese_edge.edge.core.types import Box
from siamese_edge.edge.station.catalog import create_recipe
from siamese_edge.edge.station.draft import Draft
from siamese_edge.edge.station.encoders import swap_encoder
from siamese_edge.edge.station.labeled_image import LabeledImage
from siamese_edge.edge.station.station import Station
from siamese_edge.edge.storage.backup import create_backup
from tests.support.drafts import commit_edit, damage_file, disable_pixel_scorer
from tests.support.tiny import create_tiny_bundle, make_labeled_image, make_small_part

# Sends itself the signal argv[4] at step number argv[3] of the kind argv[2]: a file sync, or an SQL statement.
INTERRUPTED_TEACHING_SCRIPT = """
import itertools, os, sys
from siamese_edge.edge.station.draft import Draft
from siamese_edge.edge.station.station import Station
from siamese_edge.edge.storage.database import Database
from tests.support.tiny import make_labeled_image

kind, step_number, signal_number, steps = sys.argv[2], int(sys.argv[3]), int(sys.argv[4]), itertools.count(1)
def count_step(name):
    if name.startswith(kind) and next(steps) == step_number:
        os.kill(os.getpid(), signal_number)
def connect(*args, connect=Database.connect):
    connection = connect(*args)
    connection.set_trace_callback(count_step)
    return connection
Database.connect, os.fsync = connect, lambda descriptor: count_step("sync")
draft = Draft(Station.open(sys.argv[1]), "interrupted")
draft.add_images([make_labeled_image(10), make_labeled_image(11)])
draft.commit()
count_step("end")
"""


@pytest.fixture
def start_interrupted_teaching(station, pytestconfig):
    processes = []

    def start_process(kind, step_number, signal_number):
        arguments = map(str, (station.directory, kind, step_number, int(signal_number)))
        command = [sys.executable, "-c", INTERRUPTED_TEACHING_SCRIPT, *arguments]
        processes.append(subprocess.Popen(command, cwd=pytestconfig.rootpath))
        return processes[-1]

    yield start_process
    for process in processes:
        process.kill()
        process.wait()


def test_validate_changes_nothing_and_commit_creates_one_audited_revision(station):
    old_recipe, change_counter = station.load_recipe(), station.get_change_counter()
    draft = Draft(station, "night shift")
    draft.add_images([make_labeled_image(10), make_labeled_image(11, "paint", box=Box(70, 20, 24, 24))])
    report = draft.validate()
    assert report.inspector.inspect(make_small_part(12, "paint")).verdict == "nok"
    assert (station.load_recipe(), station.get_change_counter()) == (old_recipe, change_counter)

    assert draft.commit() is report
    assert station.load_recipe() == report.inspector.recipe
    assert station.load_recipe(revision=1) == old_recipe
    assert station.get_change_counter() > change_counter
    entry = station.list_audit_entries()[0]
    assert (entry.actor, entry.revision, entry.detail) == ("night shift", 2, "added 1 good, 1 paint")


@pytest.mark.parametrize(
    ("invalid_image", "message"),
    [
        (LabeledImage(b"not an image", "good", name="notes.png"), "notes.png is not"),
        (LabeledImage(np.full((90, 120), 128, np.uint8), "good"), "blank"),
        (make_labeled_image(11, "dent", box=Box(100, 80, 21, 5)), "reaches outside dent-11, which is 120 x 90"),
        (make_labeled_image(11, "dent", box=Box(1, 1, 0, 5)), "empty"),
        (replace(make_labeled_image(10), label="dent"), "the same image as good-10"),
        (make_labeled_image(11, "x" * 65), "over 64 characters"),
    ],
)
def test_one_invalid_image_fails_whole_batch(station, invalid_image, message):
    with pytest.raises(UserError, match=message):
        commit_edit(station, Draft.add_images, [make_labeled_image(10), invalid_image])
    assert station.load_recipe().revision == 1


def test_same_image_in_another_format_is_not_added_twice(station):
    recipe = station.load_recipe()
    bitmap = cv2.imencode(".bmp", make_small_part(0))[1].tobytes()
    images = [LabeledImage(bitmap, " Good "), make_labeled_image(0), make_labeled_image(1)]
    assert commit_edit(station, Draft.add_images, images) == recipe
    assert len(list(station.images.directory.iterdir())) == 6


def test_adding_image_under_another_label_relabels_it(station):
    commit_edit(station, Draft.add_images, [make_labeled_image(10, "Paint")])
    recipe = commit_edit(station, Draft.add_images, [replace(make_labeled_image(5), label="paint")])
    assert [exemplar.label for exemplar in recipe.exemplars] == ["good"] * 5 + ["Paint"] * 2
    assert station.list_audit_entries()[0].detail == "relabelled 1 from good to Paint"


def test_rollback_restores_exemplars_and_scores(station):
    first_recipe, score = station.load_recipe(), station.create_inspector().inspect(make_small_part(20)).score
    commit_edit(station, Draft.remove_images, [first_recipe.exemplars[1].id[:6]])
    commit_edit(station, Draft.update_settings, escape_cost=5)
    assert commit_edit(station, Draft.roll_back, 1) == replace(first_recipe, revision=4)
    assert station.create_inspector().inspect(make_small_part(20)).score == score
    assert commit_edit(station, Draft.roll_back).settings.escape_cost == 5


def test_recipe_without_exemplars_returns_error(station):
    commit_edit(station, Draft.clear_exemplars)
    assert station.create_inspector().inspect(make_small_part(0)).verdict == "error"


def test_regions_need_good_reference_that_contains_them(station):
    with pytest.raises(UserError, match="reaches outside"):
        commit_edit(station, Draft.update_settings, regions=[(0, 0, 121, 90)])
    reference_id = station.load_recipe().exemplars[2].id
    assert commit_edit(station, Draft.update_settings, reference=reference_id[:5]).settings.reference == reference_id
    with pytest.raises(UserError, match="regions are drawn on"):
        commit_edit(station, Draft.remove_images, [reference_id])


def test_located_regions_pin_their_reference(station):
    draft, first_id = Draft(station, "setter"), station.load_recipe().exemplars[0].id
    draft.update_settings(regions=[(10, 10, 60, 60)], locate=True)
    draft.remove_images([first_id])
    with pytest.raises(UserError, match=f"regions are drawn on {first_id}"):
        draft.commit()


def test_concurrent_commits_keep_all_changes(station):
    drafts = [Draft(Station.open(station.directory), f"teacher {index}") for index in range(3)]
    for index, draft in enumerate(drafts):
        draft.add_images([make_labeled_image(10 + index)])
    with ThreadPoolExecutor(3) as pool:
        revisions = [report.inspector.recipe.revision for report in pool.map(Draft.commit, drafts)]
    assert sorted(revisions) == [2, 3, 4]
    assert len(station.load_recipe().exemplars) == 9


def test_fail_on_conflict_refuses_outdated_draft(station):
    draft = Draft(station, "slow")
    draft.update_settings(escape_cost=2)
    commit_edit(station, Draft.update_settings, gain=3)
    with pytest.raises(UserError, match="changed meanwhile"):
        draft.commit(fail_on_conflict=True)
    assert station.load_recipe().settings.escape_cost == 1


def test_encoder_swap_during_build_repeats_validation(station, tmp_path):
    disable_pixel_scorer(station)
    build_gallery, blind_bundle = station.builder.build_function, create_tiny_bundle(tmp_path / "blind", blind=True)

    def swap_encoder_and_build(recipe, backend):
        swap_encoder(Station.open(station.directory), blind_bundle, "trainer")
        return build_gallery(recipe, backend)

    station.builder.build_function = swap_encoder_and_build
    draft = Draft(station, "tester")
    draft.add_images([make_labeled_image(10)])
    draft.add_images([make_labeled_image(30, "paint")], as_check_parts=True)
    with pytest.raises(UserError, match="would pass the faulty check part"):
        draft.commit()


def test_commit_during_encoder_validation_repeats_it(station, tmp_path):
    disable_pixel_scorer(station)
    build_gallery = station.builder.build_function

    def add_check_part_and_build(recipe, backend):
        images = [make_labeled_image(30, "paint")]
        commit_edit(Station.open(station.directory), Draft.add_images, images, as_check_parts=True)
        return build_gallery(recipe, backend)

    station.builder.build_function = add_check_part_and_build
    with pytest.raises(UserError, match="would pass the faulty check part"):
        swap_encoder(station, create_tiny_bundle(tmp_path / "blind", blind=True), "trainer")


def test_commit_deletes_only_old_images_of_abandoned_drafts(station):
    removed = station.load_recipe().exemplars[0]
    commit_edit(station, Draft.remove_images, [removed.id])
    abandoned_draft = Draft(station, "abandoned")
    (abandoned,) = abandoned_draft.add_images([make_labeled_image(10)])
    for path in station.images.directory.iterdir():
        os.utime(path, (0, 0))
    (recent,) = Draft(station, "in progress").add_images([make_labeled_image(11)])
    commit_edit(station, Draft.update_settings, gain=1)
    assert {path.stem for path in station.images.directory.iterdir()} == {recent.id, *station.get_image_names()}
    assert np.array_equal(station.read_exemplar(removed), make_small_part(0))
    with pytest.raises(UserError, match=f"{abandoned.id}.* is missing"):
        abandoned_draft.commit()


@pytest.mark.parametrize(
    ("kind", "step_number", "exemplar_count"),
    [("sync", 1, 6), ("sync", 5, 6), ("INSERT INTO audit", 1, 6), ("end", 1, 8)],
)
def test_sigkill_during_commit_leaves_old_or_new_revision(
    station, start_interrupted_teaching, kind, step_number, exemplar_count
):
    assert start_interrupted_teaching(kind, step_number, signal.SIGKILL).wait() == -signal.SIGKILL
    inspector = Station.open(station.directory).create_inspector()
    assert len(inspector.recipe.exemplars) == exemplar_count
    assert inspector.inspect(make_small_part(20, "paint")).verdict == "nok"
    assert len(commit_edit(station, Draft.add_images, [make_labeled_image(10), make_labeled_image(11)]).exemplars) == 8


def test_suspended_commit_blocks_no_backup_switch_or_other_commit(station, start_interrupted_teaching, tmp_path):
    process = start_interrupted_teaching("sync", 5, signal.SIGSTOP)  # while it writes the new gallery to the cache
    assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
    create_backup(station.directory, "press", tmp_path / "backup.zip")
    create_recipe(station, "copy", "setter", copy_of=commit_edit(station, Draft.update_settings, gain=2))
    station.galleries.delete_galleries(2)
    assert station.activate_recipe("copy", "plc").is_ready

    process.send_signal(signal.SIGCONT)
    assert process.wait() == 0
    recipe = station.load_recipe("default")
    assert (recipe.revision, recipe.settings.gain, len(recipe.exemplars)) == (3, 2, 8)


@pytest.mark.parametrize(("break_file", "message"), [(os.unlink, "is missing"), (damage_file, "is damaged")])
def test_commit_reports_bad_image_although_gallery_is_cached(station, break_file, message):
    image_id = station.load_recipe().exemplars[0].id
    break_file(station.images.get_path(image_id))
    with pytest.raises(UserError, match=rf"{image_id}\S* {message}"):
        commit_edit(station, Draft.update_settings, gain=2)
    assert len(commit_edit(station, Draft.remove_images, [image_id]).exemplars) == 5
