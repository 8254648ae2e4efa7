from collections import UserDict

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader
from torchvision.transforms import v2

import torch_minddata as tmd

from ...helpers import Numbers, are_equal


@pytest.fixture(params=["map-style", "stream", "batched stream", "filtered and batched stream"])
def apply_operation(request):
    """Return a function that applies an operation and returns the first batch, for each type of dataset."""

    def load_first_batch(operation):
        data = Numbers(3)
        if request.param.endswith("batched stream"):
            stream = data.stream().filter(lambda row: True) if "filtered" in request.param else data.stream()
            return next(iter(operation(stream.batch(3))))
        if request.param == "stream":
            data = data.stream()
        return next(iter(DataLoader(operation(data), 3)))

    return load_first_batch


def test_the_first_column_is_the_default_and_others_pass_through(apply_operation):
    batch = apply_operation(lambda data: data.map([lambda n: n + 1, str]))
    assert list(batch) == ["n", "label", "vector"]
    assert batch["n"] == ["1", "2", "3"]
    assert type(batch["vector"]) is list


def test_multiple_input_and_output_columns(apply_operation):
    batch = apply_operation(
        lambda data: data.map(
            [lambda n, label: (label, n), lambda a, b: (a, b, a / 2)], ["n", "label"], ["a", "b", "c"]
        )
    )
    assert list(batch) == ["a", "b", "c", "vector"]
    assert are_equal(batch["c"], torch.tensor([0, 0.5, 1]))


def test_a_mapping_becomes_columns(apply_operation):
    batch = apply_operation(
        lambda data: data.map(lambda n: UserDict(ids=[7] * n, count=n), "n").project(["ids", "count"])
    )
    assert are_equal(batch, {"ids": [[], [7], [7, 7]], "count": torch.tensor([0, 1, 2])})


def test_tensors_of_a_user_function_are_stacked_or_the_error_names_pad(apply_operation):
    assert apply_operation(lambda data: data.map(lambda n: np.full(2, n)[::-1]))["n"].tolist() == [
        [0, 0],
        [1, 1],
        [2, 2],
    ]
    assert [view.shape for view in apply_operation(lambda data: data.map(lambda n: [torch.ones(2)] * 2))["n"]] == [
        (3, 2)
    ] * 2
    with pytest.raises(ValueError, match=r"\.pad\('vector'\)"):
        apply_operation(lambda data: data.map(torch.neg, "vector"))


def test_map_batch(apply_operation):
    batch = apply_operation(
        lambda data: data.map_batch(lambda batch: {"twice": batch["n"] * 2, "size": list(map(len, batch["vector"]))})
    )
    assert are_equal(batch, {"twice": torch.tensor([0, 2, 4]), "size": torch.tensor([1, 2, 3])})
    with pytest.raises(ValueError, match="1 rows in column 'n' for a batch of 3"):
        apply_operation(lambda data: data.map_batch(lambda batch: {"n": batch["n"][:1]}))


def test_project_rename_and_tuples(apply_operation):
    batch = apply_operation(
        lambda data: data.rename({"n": "label", "label": "n"}).map(lambda n: -n, "label").tuples("n", "label")
    )
    assert are_equal(batch, (torch.tensor([0, 1, 2]), torch.tensor([0, -1, -2])))


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        (lambda data: data.map(abs, "m"), r"no column 'm'; the columns are \['n', 'label', 'vector'\]"),
        (lambda data: data.map(abs).project(["n", "m"]), r"no column 'm'; the columns are \['n', 'label', 'vector'\]"),
        (lambda data: data.rename({"m": "x"}), "no column 'm'"),
        (lambda data: data.rename({"n": "label"}).project("label"), "two columns one name"),
        (lambda data: data.map(lambda n: (n, n)), "output_columns"),
        (lambda data: data.map(lambda n: (1,) * n), "return a list"),
        (lambda data: data.map(lambda n: n or None), "row 0: .* returned None"),
    ],
)
def test_invalid_operations_raise_specific_errors(apply_operation, operation, message):
    with pytest.raises(ValueError, match=message):
        apply_operation(operation)


def test_an_error_in_a_user_function_keeps_its_type_and_notes_the_row(apply_operation):
    with pytest.raises(IndexError) as error_info:
        apply_operation(lambda data: data.map(lambda n: "ab"[n]))
    assert error_info.value.__notes__ == ["while processing Numbers, row 2"]


def test_an_index_error_does_not_silently_end_the_iteration():
    with pytest.raises(IndexError):
        list(Numbers(3).map(lambda n: "ab"[n]))


def test_unselected_columns_are_neither_read_nor_computed():
    source = Numbers(4)
    calls = []
    data = source.map(calls.append, "vector", "vector").rename({"n": "x"}).project("x")
    assert data[:]["x"].tolist() == [0, 1, 2, 3]
    assert calls == []
    assert source.reads[-1] == ([0, 1, 2, 3], False)


def test_a_column_that_a_mapping_overwrites_is_computed_although_its_input_is_not_selected():
    assert Numbers(3).map(lambda n: {"label": n + 10}, "n").project("label")[:]["label"].tolist() == [10, 11, 12]


def test_an_unknown_column_raises_immediately_and_no_function_runs_early(data_dir):
    data = tmd.SST2Dataset(data_dir)
    calls = []
    with pytest.raises(ValueError, match="no column 'text'"):
        data.map(str.upper, "text")
    repr(data.map(calls.append).pad("ids").rename({"a": "b"}).tuples("b").stream().batch(2))
    assert calls == []


def test_torchvision_transforms_compose_with_builtin_transforms(data_dir):
    data = tmd.SUN397Dataset(data_dir)
    transforms = [v2.Resize((20, 30)), tmd.vision.RandomHorizontalFlip(1.0), v2.Grayscale(), tmd.vision.Normalize(0, 1)]
    mapped = data.map(transforms, "image")
    expected = [v2.Grayscale()(v2.Resize((20, 30))(data[row]["image"]).flip(-1)) / 255 for row in range(3)]
    torch.testing.assert_close(mapped[:3]["image"], torch.stack(expected))
    assert str(mapped.schema) == "{'image': float32<*,*,*>, 'label': int64}"
