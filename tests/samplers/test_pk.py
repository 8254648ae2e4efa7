import numpy as np
import pytest

from torch_minddata import PKSampler

from ..helpers import Numbers

LABELS = np.array([7] * 20 + [-1] * 3 + [2] * 2 + [4] * 9 + [9] * 5)


def test_each_class_gives_k_rows_and_repeats_them_only_if_it_has_fewer():
    groups = np.reshape(list(PKSampler(LABELS, 4, shuffle=False)), (-1, 4))
    assert LABELS[groups].tolist() == [[2] * 4, [4] * 4, [7] * 4, [9] * 4]
    assert [len(set(group)) for group in groups] == [2, 4, 4, 4]


def test_ranks_get_whole_classes_and_new_rows_on_each_iteration():
    samplers = [PKSampler(LABELS, 3, rank=rank, world_size=2) for rank in range(2)]
    rows = set()
    for _ in range(60):
        groups = np.reshape([list(sampler) for sampler in samplers], (-1, 3))
        assert sorted(LABELS[groups].tolist()) == [[2] * 3, [4] * 3, [7] * 3, [9] * 3]
        rows.update(groups.ravel())
    assert rows == set((LABELS >= 0).nonzero()[0])


def test_labels_come_from_targets_or_from_a_column_alone():
    data = Numbers(9)
    assert [row % 3 for row in PKSampler(data, 2, shuffle=False)] == [0, 0, 1, 1, 2, 2]
    assert data.reads == []
    parity = data.map(lambda n: "odd" if n % 2 else "even", "n", "parity")
    assert [row % 2 for row in PKSampler(parity, 2, shuffle=False, class_column="parity")] == [0, 0, 1, 1]
    assert not any(read_vector for _, read_vector in data.reads)


@pytest.mark.parametrize("labels", [[0.5], [[1, 2]], [-1]])
def test_invalid_labels_are_rejected(labels):
    with pytest.raises((TypeError, ValueError), match="label"):
        PKSampler(labels, 2)
