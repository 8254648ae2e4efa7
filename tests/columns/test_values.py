"""Dicts, None and images of several sizes as the values of a column."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader

import torch_minddata as tmd

from ..helpers import are_equal


def create_dataset(values):
    return tmd.GeneratorDataset([{"n": index, "x": value} for index, value in enumerate(values)])


def load_column(data, batch_size):
    return [batch["x"] for batch in DataLoader(data, batch_size)]


@pytest.mark.parametrize(
    "values",
    [[{"a": 1}, {"b": None}, {}], [None, 1, 2], [1.5, None, 2.5], ["a", None, "b"], [[], [1], None]],
    ids=str,
)
def test_values_pass_through_the_operations(values):
    data = create_dataset(values)
    joined = (data + data.skip(1)).filter(lambda x: True, "x").project(["x"])
    assert list(joined.schema) == ["x"]
    assert [row["x"] for row in joined] == values + values[1:]
    assert load_column(joined, 5) == load_column(joined.stream(), 5) == [values + values[1:]]


def test_fields():
    data = tmd.GeneratorDataset([{"meta": {"a": 1}, "missing": None}])
    assert str(data.schema) == "{'meta': dict, 'missing': object}"


@pytest.mark.parametrize("value", ["text", 1, 0.5, np.float32(1), torch.ones(2), np.ones(2), {"a": 1}], ids=type)
@pytest.mark.parametrize("create", [create_dataset, lambda values: tmd.NumpySlicesDataset({"x": values})])
def test_a_column_with_none_is_batched_as_a_list(value, create):
    data = create([value, None, None, value])
    for batches in (load_column(data, 2), load_column(data.stream(), 2)):
        assert [type(batch) for batch in batches] == [list, list]
        assert [[item is None for item in batch] for batch in batches] == [[False, True], [True, False]]


def test_dicts_are_collated_by_key_only_if_no_value_is_lost():
    assert are_equal(create_dataset([{"a": 1}, {"a": 2}])[:]["x"], {"a": torch.tensor([1, 2])})
    for values in ([{"a": 1}, {"a": 2, "b": 3}], [{"a": {}}, {"a": {"b": 1}}], [{"a": [1]}, {"a": [1, 2]}]):
        assert create_dataset(values)[:]["x"] == values


def test_pillow_images_are_stacked_only_if_their_sizes_are_equal():
    data = create_dataset([Image.new("RGB", (width, 4)) for width in [5] * 11 + [6]])
    derived = (data.take(9) + data.skip(9)).filter(lambda x: True, "x").project("x")
    assert str(derived.schema) == "{'x': uint8<*,*,*>}"
    for variant in (data, derived, data.stream(), data.map(tmd.vision.RandomHorizontalFlip(), "x")):
        equal, different = load_column(variant, 6)
        assert equal.shape == (6, 3, 4, 5)
        assert [image.shape[2] for image in different] == [5] * 5 + [6]
