"""Random sequences of teaching, relabeling, settings and rollbacks keep the guards on and known faults rejected."""

import shutil
import tempfile
from pathlib import Path

import cv2
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from siamese_edge.edge.core.confirmation import ConfirmationRequiredError
from siamese_edge.edge.core.errors import UserError
from siamese_edge.edge.inspection.batch import inspect_file
from siamese_edge.edge.station.draft import Draft
from siamese_edge.edge.station.labeled_image import LabeledImage
from siamese_edge.edge.station.station import Station
from siamese_edge.edge.storage.image_store import compute_image_id
from tests.support.drafts import commit_edit
from tests.support.tiny import make_labeled_image, make_small_part

DEGRADATIONS = {
    "blurred": lambda image: cv2.GaussianBlur(image, (0, 0), 5),
    "dark": lambda image: image // 12,
    "wrong-size": lambda image: cv2.resize(image, (160, 120)),
}
GOOD_IMAGES = [make_small_part(seed) for seed in (6, 7)]
FAULT_IMAGES = [make_small_part(seed, "paint") for seed in (10, 11, 12)]
DEGRADED_FAULT_IMAGES = [degrade(make_small_part(20, "paint")) for degrade in DEGRADATIONS.values()]
DEGRADED_IDS = set(map(compute_image_id, DEGRADED_FAULT_IMAGES))
SETTINGS = [{"threshold": 1e6}, {"ignore": [(56, 6, 52, 52)]}, {"escape_cost": 0.01}, {"threshold": None, "ignore": []}]


def choose_index(items):
    return st.integers(0, len(items) - 1)


class StationMachine(RuleBasedStateMachine):
    """Degraded images are only ever taught as faults, because the good exemplars define an acceptable frame."""

    def __init__(self, template_directory, frame_paths):
        super().__init__()
        self.temporary_directory = tempfile.TemporaryDirectory(dir=template_directory.parent)
        self.station = Station.open(shutil.copytree(template_directory, Path(self.temporary_directory.name, "press")))
        self.frame_paths = frame_paths

    def teardown(self):
        self.temporary_directory.cleanup()

    def list_faults(self):
        return [exemplar for exemplar in self.station.load_recipe().exemplars if not exemplar.is_good]

    def find_passing_ids(self, exemplars):
        inspector = self.station.create_inspector()
        return {item.id for item in exemplars if inspector.inspect(self.station.read_exemplar(item)).verdict == "ok"}

    def apply_edit(self, edit, *args, confirm=False, removed_id=None, **kwargs):
        """Commit without `force`, and check the known faults. With `confirm`, repeat a refused change with `force`."""
        recipe, faults = self.station.load_recipe(), [fault for fault in self.list_faults() if fault.id != removed_id]
        passing_ids, allowed_ids = self.find_passing_ids(faults), set()
        try:
            commit_edit(self.station, edit, *args, **kwargs)
        except UserError as error:
            assert self.station.load_recipe() == recipe
            if confirm and isinstance(error, ConfirmationRequiredError):
                allowed_ids = {image.id for image in error.affected_images}
                commit_edit(self.station, edit, *args, force=True, **kwargs)
        good_ids = {exemplar.id for exemplar in self.station.load_recipe().exemplars if exemplar.is_good}
        assert good_ids & {fault.id for fault in faults} <= allowed_ids
        assert self.find_passing_ids(faults) - passing_ids <= allowed_ids

    @rule(index=choose_index(GOOD_IMAGES + FAULT_IMAGES), confirm=st.booleans())
    def teach_as_good(self, index, confirm):
        self.apply_edit(Draft.add_images, [LabeledImage((FAULT_IMAGES + GOOD_IMAGES)[index], "good")], confirm=confirm)

    @rule(index=choose_index(DEGRADED_FAULT_IMAGES + FAULT_IMAGES), label=st.sampled_from(["paint", "smear"]))
    def teach_as_fault(self, index, label):
        self.apply_edit(Draft.add_images, [LabeledImage((DEGRADED_FAULT_IMAGES + FAULT_IMAGES)[index], label)])

    @precondition(lambda self: self.list_faults())
    @rule(data=st.data(), label=st.sampled_from(["good", "smear"]), confirm=st.booleans())
    def relabel_fault(self, data, label, confirm):
        fault = data.draw(st.sampled_from(self.list_faults()))
        self.apply_edit(Draft.relabel_image, fault.id, label, confirm=confirm and fault.id not in DEGRADED_IDS)

    @precondition(lambda self: self.list_faults())
    @rule(data=st.data())
    def remove_fault(self, data):
        fault = data.draw(st.sampled_from(self.list_faults()))
        self.apply_edit(Draft.remove_images, [fault.id], removed_id=fault.id)

    @rule(changes=st.sampled_from(SETTINGS), confirm=st.booleans())
    def update_settings(self, changes, confirm):
        self.apply_edit(Draft.update_settings, confirm=confirm, **changes)

    @rule(data=st.data(), confirm=st.booleans())
    def roll_back(self, data, confirm):
        revision = data.draw(st.integers(1, self.station.load_recipe().revision))
        self.apply_edit(Draft.roll_back, revision, confirm=confirm)

    @invariant()
    def check_unusable_frames_return_error(self):
        inspector = self.station.create_inspector()
        verdicts = {path.name: inspect_file(inspector, str(path)).verdict for path in self.frame_paths}
        assert verdicts == dict.fromkeys(verdicts, "error")


def test_random_changes_keep_guards_on_and_known_faults_rejected(station, tmp_path):
    commit_edit(station, Draft.add_images, [make_labeled_image(10, "paint")])
    frame_paths = [tmp_path / f"{name}.png" for name in DEGRADATIONS]
    for path, degrade in zip(frame_paths, DEGRADATIONS.values()):
        cv2.imwrite(str(path), degrade(make_small_part(21)))
    content = cv2.imencode(".jpg", make_small_part(21))[1].tobytes()
    frame_paths.append(tmp_path / "truncated.jpg")
    frame_paths[-1].write_bytes(content[: len(content) * 3 // 4] + b"\xff\xd9")  # closed with an end-of-image marker
    run_state_machine_as_test(
        lambda: StationMachine(station.directory, frame_paths),
        settings=settings(
            max_examples=8, stateful_step_count=10, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
        ),
    )
