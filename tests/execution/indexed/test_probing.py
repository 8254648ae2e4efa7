"""A user's function is called once for each row that is read. Only `schema` and `pad` probe, and on a copy."""

import threading
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from torchvision.transforms import v2

import torch_minddata as tmd

from ...helpers import Numbers, collect_numbers

GLOBAL_CALLS = []


@pytest.fixture(autouse=True)
def clear_global_calls():
    GLOBAL_CALLS.clear()


class UncopyableRecorder:
    """An identity function whose copy fails, so a test also fails if the code probes a copy."""

    def __init__(self):
        self.calls = []
        self.lock = threading.Lock()

    def __call__(self, value):
        self.calls.append(value)
        return value


def record_globally(value):
    GLOBAL_CALLS.append(value)
    return value


def record_through_helper(value):
    return record_globally(value)


class GlobalRecorder:
    def __call__(self, value):
        return record_globally(value)

    def record(self, value):
        return record_globally(value)


class RecordingTransform(tmd.Transform):
    def apply(self, values):
        return record_globally(values)


class RecordingModule(torch.nn.Module):
    def __init__(self):
        super().__init__()

    def forward(self, value):
        return record_globally(value)


@pytest.mark.parametrize(
    "operation",
    [
        lambda data: data.project(["n"]),
        lambda data: data.project(["label"]),
        lambda data: data.rename({"vector": "v"}).project(["n"]),
        lambda data: data.map(abs).project(["n"]),
        lambda data: data + Numbers(0),
        lambda data: data.zip(Numbers(40).project("n").rename({"n": "m"})).project(["n", "m"]),
        lambda data: data.pad("vector"),
        lambda data: data.map(lambda n: torch.ones(n, 2), "n").pad("n", axis=0),
        lambda data: data.stream().filter(bool, "n").flat_map(lambda row: [row]).project("n"),
    ],
)
def test_operations_call_the_function_once_for_each_row(operation):
    function = UncopyableRecorder()
    data = operation(Numbers(40).map(function, "n"))
    repr(data)
    assert function.calls == []
    list(data)
    assert function.calls == list(range(40))


@pytest.mark.parametrize(
    "consume",
    [
        lambda data, path: data.save(path),
        lambda data, path: data.stream().filter(lambda row: True).skip(3).save(path),
        lambda data, path: data.filter(lambda n: n % 2, "n"),
        lambda data, path: tmd.text.Vocab.from_dataset(data.map(str, "n")),
        lambda data, path: tmd.text.Vocab.from_dataset(data.map(str, "n").stream().filter(bool).skip(3), "n"),
    ],
)
def test_consumers_call_the_function_once_for_each_row(consume, tmp_path):
    function = UncopyableRecorder()
    consume(Numbers(40).map(function, "n"), tmp_path / "set")
    assert function.calls == list(range(40))


@pytest.mark.parametrize(
    "operation", [lambda data: data.project("m"), lambda data: data.rename({"m": "x"}), lambda data: data.map(abs, "m")]
)
def test_an_unknown_column_is_reported_without_a_probe(operation):
    function = UncopyableRecorder()
    with pytest.raises(ValueError, match=r"no column 'm'; the columns are \['n', 'label', 'vector'\]"):
        operation(Numbers(4).map(function, "n"))[2]
    assert function.calls == [2]


def test_a_function_whose_outputs_are_known_to_be_unused_is_not_called():
    function = UncopyableRecorder()
    source = Numbers(6)
    assert len(source.map(function, "vector", "vector").filter(bool, "label")) == 4
    assert source.zip(Numbers(6).project("n").rename({"n": "m"}).map(function)).project("n")[1] == {"n": 1}
    assert function.calls == []
    assert source.reads[-1] == ([1], False)


def test_library_transforms_of_tensors_are_known_to_write_only_their_input():
    source = tmd.FakeImageDataset(4, (8, 8, 3))
    failing_transform = v2.Compose([v2.RandomCrop(99)])
    data = source.map(v2.Resize(4)).take(3).map([tmd.vision.RandomHorizontalFlip(), failing_transform], "image")
    assert data.project("label")[:]["label"].tolist() == source.targets[:3].tolist()
    assert source.map(v2.Compose([lambda image: {"label": -1}])).project("label")[0] == {"label": -1}
    nested = source.map(lambda image: ({"label": -1},), "image").map(v2.Identity(), "image")
    assert nested.project("label")[0] == {"label": -1}


def test_metadata_does_not_call_the_function():
    function = UncopyableRecorder()
    data = Numbers(4).map(function, "n").map(function)
    assert data.targets.tolist() == [0, 1, 2, 0]
    assert data.classes == ["zero", "one", "two"]
    assert function.calls == []
    with pytest.raises(AttributeError, match="stale"):
        Numbers(4).project(["label", "n"]).map(function, "n").map(function).targets  # noqa: B018


def test_a_read_raises_if_it_shows_that_the_targets_were_stale():
    data = Numbers(4).map(lambda n: {"label": n + 10}, "n").take(3)
    data.targets  # noqa: B018
    with pytest.raises(ValueError, match=r"targets .* are stale.*output_columns"):
        data[0]


@pytest.mark.parametrize(
    "function",
    [
        record_globally,
        record_through_helper,
        [abs, record_globally],
        GlobalRecorder(),
        GlobalRecorder().record,
        RecordingTransform(),
        RecordingModule(),
        torch.no_grad()(record_globally),
    ],
)
def test_schema_does_not_change_global_state(function):
    data = Numbers(3).map(function, "n")
    assert str(data.schema) == "{'n': int64, 'label': int64, 'vector': float32<*>}"
    assert GLOBAL_CALLS == []
    data[1]
    assert len(GLOBAL_CALLS) == 1


def test_schema_copies_every_kind_of_function_and_keeps_their_state_shared():
    state = []

    def store_row(row):
        state.append(row["n"])
        return True

    stream = Numbers(3).stream().filter(store_row).flat_map(lambda row: [{"n": state[0]}])
    stream = stream.batch(2).map_batch(lambda batch: {"text": [str(state.pop()) for _ in batch["n"]]})
    assert str(stream.schema) == "{'text': str}"
    assert state == []


def test_a_copy_leaves_a_local_class_unchanged_and_recognizes_instances_from_the_source():
    calls = []

    @dataclass
    class Record:
        number: int

    class Unpack:
        def __call__(self, record):
            calls.append(record)
            return record.number if isinstance(record, Record) else "other"

    data = tmd.GeneratorDataset([Record(7)], "x").map(Unpack())
    assert str(data.schema) == "{'x': int64}"
    assert data[0] == {"x": 7}
    assert calls == [Record(7)]


def test_schema_does_not_copy_a_source():
    source = Numbers(3)
    source.lock = threading.Lock()
    assert str(source.map(lambda n: source[n]["label"] / 2).schema["n"]) == "float32"


def test_a_failed_copy_names_the_fix():
    data = Numbers(4).map(UncopyableRecorder(), "n")
    with pytest.raises(TypeError, match="make them picklable"):
        data.schema  # noqa: B018
    with pytest.raises(TypeError, match="axis=0"):
        data.map(lambda n: np.ones((n, 2)), "n").pad("n")[1]


def test_pad_probes_a_copy():
    data = Numbers(40).map(record_globally, "n").map(lambda n: np.ones((n, 2)), "n").pad("n")
    assert data[[3, 5]]["n_length"].tolist() == [3, 5]
    assert GLOBAL_CALLS == [3, 5]


def test_pad_raises_if_the_sample_does_not_show_the_axis():
    data = Numbers(200).map(lambda n: np.ones((20 if n == 57 else 30, 80)), "n")
    with pytest.raises(ValueError, match=r"cannot tell which axis .*\(30, 80\).*axis=0"):
        data.pad("n")[0]
    assert data.pad("n", axis=0)[[0, 57]]["n_length"].tolist() == [30, 20]


def test_concat_aligns_the_columns_that_functions_return():
    first = Numbers(2).project("n").map(lambda n: {"n": n, "m": -n})
    second = Numbers(2, first=5).project("n").map(lambda n: {"m": -n, "n": n})
    assert list((first + second).tuples()) == [(0, 0), (1, -1), (5, -5), (6, -6)]
    assert collect_numbers((first + second).project("n")) == [0, 1, 5, 6]
