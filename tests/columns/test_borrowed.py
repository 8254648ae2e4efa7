"""Editing a value in place never changes the source."""

import copy
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import torch_minddata as tmd

VALUES = [
    ["a", "b"],
    {"tokens": [["a"]], "mask": torch.ones(2)},
    torch.ones(2),
    np.ones(2),
    [torch.ones(2)],
    SimpleNamespace(tokens=["a"]),
]
SOURCES = {
    "slices": lambda value: tmd.NumpySlicesDataset({"x": [value]}),
    "object array": lambda value: tmd.NumpySlicesDataset({"x": np.fromiter([value], object)}),
    "padded": lambda value: tmd.PaddedDataset([{"x": value}]),
    "sequence": lambda value: tmd.GeneratorDataset([{"x": value}]),
    "iterable": lambda value: tmd.GeneratorDataset(lambda: [{"x": value}]),
}


def erase_contents(value):
    if isinstance(value, (torch.Tensor, np.ndarray)):
        value[...] = 0
    elif isinstance(value, SimpleNamespace):
        erase_contents(vars(value))
    elif isinstance(value, (list, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            erase_contents(item)
        value.clear()
    return 1


@pytest.mark.parametrize("value", VALUES, ids=type)
@pytest.mark.parametrize("source_name", SOURCES)
def test_edits_do_not_reach_the_source(value, source_name):
    data = SOURCES[source_name](copy.deepcopy(value))
    expected = repr(list(data))
    list(data.map(erase_contents))
    list(data.filter(erase_contents, "x"))
    list(data.map_batch(lambda batch: {"x": [erase_contents(batch)]}))
    for row in data:
        erase_contents(row)
    assert repr(list(data)) == expected
