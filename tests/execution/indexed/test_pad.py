import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import torch_minddata as tmd

from ...helpers import Numbers, are_equal


def test_padding_to_the_longest_row_or_to_a_fixed_length():
    batch = Numbers(9).pad("vector", -1)[[1, 2, 4]]
    assert batch["vector"].tolist() == [[1, 1, -1], [2, 2, 2], [4, -1, -1]]
    assert are_equal(batch["vector_length"], torch.tensor([2, 3, 1]))
    fixed = Numbers(9).pad("vector", length=5)
    assert are_equal(fixed[1], {"n": 1, "label": 1, "vector": torch.tensor([1.0, 1, 0, 0, 0]), "vector_length": 2})
    assert str(fixed.schema["vector"]) == "float32<5>"


def test_a_longer_row_is_an_error_and_is_not_truncated():
    with pytest.raises(tmd.DataError, match="row 3: 'vector' has length 4, beyond pad's length=3"):
        Numbers(9).pad("vector", length=3)[[0, 3]]


@pytest.mark.parametrize(
    ("make_value", "lengths"),
    [(lambda n: torch.ones(n, 5), 2), (lambda n: np.ones((5, n)), 2), (lambda n: torch.ones(1, n, n + 1), [2, 3])],
)
def test_the_axis_does_not_depend_on_the_rows_in_the_batch(make_value, lengths):
    data = Numbers(9).map(make_value, "n").pad("n")
    assert data[[2]]["n_length"].tolist() == data[[2, 4]]["n_length"][:1].tolist() == [lengths]
    assert data[[2, 4]]["n"].sum() == make_value(2).sum() + make_value(4).sum()


def test_padding_along_an_explicit_axis():
    assert Numbers(3).map(lambda n: torch.ones(2, 3)).pad("n", length=4, axis=0)[:]["n"].shape == (3, 4, 3)
    with pytest.raises(ValueError, match="also differ along axis 0"):
        Numbers(3).map(lambda n: torch.ones(n, 3)).pad("n", axis=-1)[:]


def test_padding_lists_of_numbers_including_empty_lists():
    assert are_equal(Numbers(3).map(lambda n: [7] * n).pad("n")[:]["n"], torch.tensor([[0, 0], [7, 0], [7, 7]]))
    assert are_equal(Numbers(2).map(lambda n: [0.5] * n).pad("n")[:]["n"], torch.tensor([[0], [0.5]]))


def test_padded_parts_of_a_concat_share_a_batch():
    data = Numbers(2).pad("vector") + Numbers(4).pad("vector")
    assert data[[5, 0]]["vector"].tolist() == [[3, 3, 3, 3], [0, 0, 0, 0]]


def test_later_operations_see_the_padded_rows():
    data = Numbers(3).pad("vector").map(len, "vector")
    assert data[:]["vector"].tolist() == [3, 3, 3]


def test_on_a_stream_pad_must_follow_batch():
    assert next(iter(Numbers(3).stream().batch(2).pad("vector")))["vector"].tolist() == [[0, 0], [1, 1]]
    with pytest.raises(TypeError, match="after batch"):
        Numbers(3).stream().pad("vector")
    with pytest.raises(TypeError, match="after batch"):
        next(iter(DataLoader(Numbers(3).pad("vector").stream(), 2)))


@pytest.mark.parametrize(
    ("function", "value", "message"),
    [
        (str, 0, "needs numbers"),
        (int, 0, "single numbers"),
        (lambda n: torch.ones(n, dtype=torch.uint8), -1, "does not fit"),
    ],
)
def test_invalid_input_raises(function, value, message):
    with pytest.raises(ValueError, match=message):
        Numbers(3).map(function).pad("n", value)[:]
