import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from siamese_edge.edge.core.recipe import Exemplar
from siamese_edge.edge.core.types import Size
from siamese_edge.train.finetune.dataset import select_held_out


def make_exemplars(labels):
    return [Exemplar(str(index), label, Size(8, 8)) for index, label in enumerate(labels)]


def test_two_fifths_of_each_label_are_held_out_and_single_fault_is_not():
    labels = np.array(["good"] * 20 + ["dent"] * 5 + ["chip"])
    is_held_out = select_held_out(make_exemplars(labels), np.arange(26), excluded_ids=())
    assert sorted(labels[is_held_out]) == ["dent"] * 2 + ["good"] * 8


@given(st.lists(st.tuples(st.sampled_from(["good", "dent", "chip"]), st.integers(0, 9), st.booleans()), min_size=1))
def test_groups_are_not_split_and_excluded_ids_are_not_held_out(rows):
    labels, group_ids, is_excluded = map(np.array, zip(*rows))
    is_held_out = select_held_out(
        make_exemplars(labels), group_ids, {str(index) for index in np.flatnonzero(is_excluded)}
    )
    assert set(group_ids[is_held_out]).isdisjoint(group_ids[~is_held_out])
    assert not (is_held_out & is_excluded).any()
