import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import torch_minddata as tmd


class Scale(tmd.Transform):
    def __init__(self, factor):
        self.factor = factor
        self._batch_sizes = []

    def apply(self, values):
        self._batch_sizes.append(len(values))
        return values * self.factor


def make_numbers():
    return tmd.NumpySlicesDataset({"x": np.arange(10), "word": list("abcdefghij")})


def test_a_subclass_is_called_once_per_batch():
    scale = Scale(3)
    batches = list(DataLoader(make_numbers().map(scale, "x"), batch_size=4))
    assert torch.cat([batch["x"] for batch in batches]).tolist() == list(range(0, 30, 3))
    assert scale._batch_sizes == [4, 4, 2]


def test_the_schema_follows_the_result_of_apply():
    assert make_numbers().map(Scale(0.5), "x").schema["x"].dtype is torch.float32


def test_a_text_column_arrives_as_a_list():
    class Upper(tmd.Transform):
        def apply(self, values):
            assert type(values) is list
            return [value.upper() for value in values]

    assert make_numbers().map(Upper(), "word")[:3]["word"] == ["A", "B", "C"]
    assert Upper()("a") == "A"


def test_it_follows_a_row_function_and_padding():
    data = make_numbers().take(3).map(lambda x: torch.ones(x + 1), "x").pad("x").map(Scale(2), "x")
    assert data[:]["x"].tolist() == [[2, 0, 0], [2, 2, 0], [2, 2, 2]]


def test_iteration_transforms_only_the_rows_that_it_reaches():
    scale = Scale(1)
    for row in tmd.NumpySlicesDataset({"x": np.arange(10)}).map(scale):
        if row["x"] == 3:
            break
    assert scale._batch_sizes == [1, 1, 1, 1]


def test_a_wrong_row_count_names_the_transform():
    class DropLast(tmd.Transform):
        def apply(self, values):
            return values[:-1]

    with pytest.raises(ValueError, match=r"DropLast\.apply gave 2 rows in column 'x' for a batch of 3"):
        make_numbers().map(DropLast(), "x")[:3]


def test_a_subclass_without_apply_is_an_error():
    with pytest.raises(NotImplementedError, match="must define apply"):
        make_numbers().map(tmd.Transform(), "x")[0]


def test_builtin_transforms_have_the_same_interface():
    flip = tmd.vision.RandomHorizontalFlip(prob=1.0)
    images = torch.arange(24).view(2, 1, 3, 4)
    assert isinstance(flip, tmd.Transform)
    assert torch.equal(flip.apply(images), images.flip(-1))
    assert tmd.text.WhitespaceTokenizer().apply(["a b", "c"]) == [["a", "b"], ["c"]]
