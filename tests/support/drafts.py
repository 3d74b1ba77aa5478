"""Helpers for tests that change a station's recipe."""

from siamese_edge.edge.station.draft import Draft
from siamese_edge.edge.station.labeled_image import LabeledImage
from tests.support.tiny import make_small_part


def commit_edit(station, edit, *args, force=False, **kwargs):
    """Commit one call of the Draft method `edit`, and return the new recipe."""
    draft = Draft(station, "tester")
    edit(draft, *args, **kwargs)
    return draft.commit(force=force).inspector.recipe


def make_mislabeled_fault(seed):
    """Return a painted part with the label `good`."""
    return LabeledImage(make_small_part(seed, "paint"), "good", name=f"mislabeled-{seed}")


def damage_file(path):
    """Overwrite 64 bytes in the middle of the file, and keep its size."""
    content = bytearray(path.read_bytes())
    middle = len(content) // 2
    content[middle : middle + 64] = bytes(64)
    path.write_bytes(content)


def disable_pixel_scorer(station):
    """Let the verdict depend on the encoder alone: a recipe that accepts mirrored parts has no part locator."""
    commit_edit(station, Draft.update_settings, mirror="yes")
    assert station.create_inspector().gallery.preprocessor.aligner.part_locator is None
