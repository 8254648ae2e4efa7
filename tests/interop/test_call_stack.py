"""Each test fails if torchdata or Accelerate renames or restructures a caller that `call_stack` recognizes."""

import sys
from types import SimpleNamespace

import pytest
from accelerate.data_loader import prepare_data_loader
from torch.utils.data import DataLoader, IterableDataset
from torchdata import nodes
from torchdata.stateful_dataloader import StatefulDataLoader

from torch_minddata.interop import call_stack
from torch_minddata.interop.call_stack import AccelerateMode

pytestmark = pytest.mark.filterwarnings("ignore:.*set_vital")


class CallRecorder(IterableDataset):
    """A sampler or dataset that records what `call_stack` finds in each of its methods."""

    def __init__(self):
        self.calls = set()
        self.modes = set()

    def __len__(self):
        return 8

    def __iter__(self):
        for index in range(8):
            self.modes.add(call_stack.find_accelerate_mode())
            yield index

    def state_dict(self):
        self.calls.add(("save", call_stack.is_called_by_torchdata(), call_stack.is_called_by_torchdata_node()))
        return {"index": 0}

    def load_state_dict(self, state):
        self.calls.add(("load", call_stack.is_called_by_torchdata(), call_stack.is_called_by_torchdata_node()))


def test_calling_methods_are_listed_innermost_first():
    class Caller:
        def call_outer(self, inner):
            return inner.call_inner()

        def call_inner(self):
            return list(call_stack.iter_calling_methods())

    outer, inner = Caller(), Caller()
    assert outer.call_outer(inner)[:2] == [(inner, "call_inner"), (outer, "call_outer")]


@pytest.mark.parametrize(
    "create_loader",
    [
        lambda recorder: StatefulDataLoader(recorder, 2),
        lambda recorder: StatefulDataLoader(range(8), 2, sampler=recorder),
        lambda recorder: StatefulDataLoader(range(8), 2, sampler=recorder, num_workers=1),
        lambda recorder: StatefulDataLoader(range(8), None, sampler=recorder),
        lambda recorder: StatefulDataLoader(range(8), None, sampler=recorder, num_workers=1),
    ],
    ids=["dataset", "sampler", "sampler with a worker", "index sampler", "index sampler with a worker"],
)
def test_a_stateful_loader_is_recognized_when_it_saves(create_loader):
    recorder = CallRecorder()
    loader = create_loader(recorder)
    next(iter(loader))
    loader.state_dict()
    assert recorder.calls == {("save", True, False)}


@pytest.mark.parametrize("node_type", [nodes.SamplerWrapper, nodes.IterableWrapper])
def test_a_node_is_recognized_when_it_saves_and_loads(node_type):
    recorder = CallRecorder()
    node = node_type(recorder)
    node.reset()
    next(node)
    node.reset(node.state_dict())
    assert recorder.calls == {("save", True, True), ("load", True, True)}


def test_a_call_from_a_training_loop_is_not_attributed_to_torchdata():
    recorder = CallRecorder()
    for _ in StatefulDataLoader(recorder, 2):
        recorder.state_dict()
    assert ("save", False, False) in recorder.calls


def test_a_library_that_is_not_loaded_is_neither_imported_nor_recognized(monkeypatch):
    monkeypatch.setattr(call_stack, "sys", SimpleNamespace(modules={}, _getframe=sys._getframe))
    recorder = CallRecorder()
    loader = StatefulDataLoader(recorder, 2)
    next(iter(loader))
    loader.state_dict()
    assert (recorder.calls, recorder.modes) == ({("save", False, False)}, {None})


@pytest.mark.parametrize("is_sampler", [False, True])
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"num_processes": 1}, AccelerateMode.PASS_THROUGH),
        ({"num_processes": 2}, AccelerateMode.SHARD),
        ({"num_processes": 1, "dispatch_batches": True, "put_on_device": True}, AccelerateMode.DISPATCH),
    ],
)
def test_the_mode_of_a_prepared_loader_is_recognized(options, expected, is_sampler, accelerate_state):
    recorder = CallRecorder()
    loader = DataLoader(range(8), 2, sampler=recorder) if is_sampler else DataLoader(recorder, 2)
    list(loader)
    assert recorder.modes == {None}
    recorder.modes.clear()
    list(prepare_data_loader(loader, accelerate_state.device, process_index=0, **options))
    assert recorder.modes == {expected}
