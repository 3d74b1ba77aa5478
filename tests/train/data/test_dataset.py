import itertools

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from siamese_edge.train.config import SplitConfig
from siamese_edge.train.data.dataset import ImageSet, split_by_part


@settings(max_examples=60)
@given(
    st.lists(st.lists(st.integers(1, 4), min_size=3, max_size=8), min_size=2, max_size=4), st.none() | st.integers(2, 9)
)
def test_split_by_part_separates_groups_and_has_every_class_in_each_subset(group_sizes_by_class, shots):
    group_sizes = list(itertools.chain(*group_sizes_by_class))
    labels = np.repeat([label for label, sizes in enumerate(group_sizes_by_class) for _ in sizes], group_sizes)
    class_names = tuple("abcd"[: len(group_sizes_by_class)])
    group_ids = np.repeat(np.arange(len(group_sizes)), group_sizes)
    dataset = ImageSet(np.zeros((len(labels), 1, 1, 3)), labels, group_ids, class_names)
    split = split_by_part(dataset, SplitConfig(shots=shots), seed=0)
    subsets = split.train, split.validation, split.test
    assert sum(map(len, subsets)) == len(dataset)
    assert sum(len(set(subset.group_ids)) for subset in subsets) == len(group_sizes)
    assert all(subset.class_names == list(class_names) for subset in subsets)
