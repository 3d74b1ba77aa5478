from dataclasses import replace

import pytest

from siamese_edge.edge.backends import open_backend
from siamese_edge.edge.core.recipe import Exemplar, Recipe, RecipeSettings
from siamese_edge.edge.core.types import Box, Size
from siamese_edge.edge.model.fitting import build_cache, head_training
from siamese_edge.edge.model.fitting.builder import build_gallery
from tests.support.tiny import create_tiny_bundle, make_small_part

LABELS = ["good"] * 5 + ["paint"] * 3
EXEMPLARS = tuple(Exemplar(str(seed), label, Size(120, 90)) for seed, label in enumerate(LABELS))


@pytest.fixture(autouse=True)
def _shorten_head_training(monkeypatch):
    monkeypatch.setattr(head_training, "STEP_COUNT", 5)


def build_serialized_gallery(directory, exemplars=EXEMPLARS, use_cache=True, seed=0, **settings):
    """Return the serialized gallery, and the ids of the exemplars whose images were read for it."""
    backend, read_ids = open_backend("cpu-fp32", create_tiny_bundle(directory / str(seed), seed), directory), set()

    def read_image(exemplar):
        read_ids.add(exemplar.id)
        return make_small_part(int(exemplar.id), LABELS[int(exemplar.id)])

    recipe = Recipe(1, "test", 1, RecipeSettings(**settings), exemplars)
    return build_gallery(recipe, backend, read_image, directory / "cache" if use_cache else None).to_bytes(), read_ids


def test_adding_a_fault_reads_no_other_exemplar(tmp_path):
    build_serialized_gallery(tmp_path, EXEMPLARS[:-1])
    expected, _ = build_serialized_gallery(tmp_path, use_cache=False)
    assert build_serialized_gallery(tmp_path) == (expected, {EXEMPLARS[-1].id})


@pytest.mark.parametrize(
    "change",
    [
        {"exemplars": EXEMPLARS[1:]},
        {"exemplars": EXEMPLARS[:5] + EXEMPLARS[6:]},
        {"exemplars": (*EXEMPLARS[:-1], replace(EXEMPLARS[-1], box=Box(70, 20, 24, 24)))},
        {"exemplars": (*EXEMPLARS[:-1], replace(EXEMPLARS[-1], label="good"))},
        {"ignore": [(0, 0, 30, 30)]},
        {"mirror": "yes"},
        {"locate": True},
        {"seed": 1},
    ],
    ids=["reference", "removal", "box", "label", "ignore", "mirror", "locate", "encoder"],
)
def test_entries_of_an_earlier_build_never_change_the_gallery(tmp_path, change):
    build_serialized_gallery(tmp_path)
    expected, _ = build_serialized_gallery(tmp_path, use_cache=False, **change)
    assert build_serialized_gallery(tmp_path, **change)[0] == expected


def test_damaged_entries_are_computed_again(tmp_path):
    expected = build_serialized_gallery(tmp_path)
    for path in (tmp_path / "cache" / "steps").iterdir():
        path.write_bytes(path.read_bytes()[:-9] + b"?" * 9)
    assert build_serialized_gallery(tmp_path) == expected


def test_cache_is_pruned_to_its_size_limit_although_an_entry_has_vanished(tmp_path, monkeypatch):
    def measure_cache_bytes():
        return sum(path.stat().st_size for path in directory.iterdir() if path.exists())

    directory = tmp_path / "cache" / "steps"
    build_serialized_gallery(tmp_path)
    max_bytes = measure_cache_bytes() - 1
    monkeypatch.setattr(build_cache, "MAX_CACHE_BYTES", max_bytes)
    (directory / "vanished").symlink_to(tmp_path / "missing")  # listed, but `stat` fails as after a deletion
    build_serialized_gallery(tmp_path)
    assert 0 < measure_cache_bytes() <= max_bytes
