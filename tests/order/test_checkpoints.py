"""A saved position is exact, or there is an error."""

import itertools
import multiprocessing
import shutil
import signal
import sys
import tempfile
import threading

import pytest
import torch.distributed.checkpoint as dcp
from torch.utils.data import DataLoader
from torchdata import nodes

import torch_minddata as tmd

from ..helpers import collect_numbers, save_and_load, start_python, wait_for_output, write_numbered_files
from .loaders import (
    ALL_ROWS,
    KINDS,
    ROW_COUNT,
    UNKNOWN_POSITION,
    create_loader,
    create_stream,
    is_below_row_count,
    read_epoch,
    read_steps,
    resume_epoch,
    save_state_after,
)


@pytest.mark.parametrize("num_workers", [0, 2])
@pytest.mark.parametrize("kind", KINDS)
def test_after_a_break_the_state_needs_consumed_or_the_next_epoch(kind, num_workers):
    source, loader = create_loader(kind, num_workers)
    source.set_epoch(2)
    expected = read_epoch(kind, 2, num_workers)
    rows = read_steps(loader, 5)
    with pytest.raises(RuntimeError, match=UNKNOWN_POSITION):
        source.state_dict()
    assert rows + resume_epoch(kind, source.state_dict(len(rows)), 2, num_workers) == expected
    source.set_epoch(3)
    resumed, resumed_loader = create_loader(kind)
    resumed.load_state_dict(source.state_dict())
    assert resumed.epoch == 3
    assert collect_numbers(resumed_loader) == read_epoch(kind, 3)


@pytest.mark.parametrize("kind", KINDS)
def test_the_state_is_unknown_while_a_queue_holds_the_last_batches(kind):
    source, loader = create_loader(kind)
    source.set_epoch(2)
    is_loaded = threading.Event()

    def signal_end_of_loader():
        yield from loader
        is_loaded.set()

    iterator = iter(tmd.DeviceQueue(signal_end_of_loader(), "cpu", prefetch=8))
    rows = read_steps(iterator, 2)
    assert is_loaded.wait(60)
    with pytest.raises(RuntimeError, match=UNKNOWN_POSITION):
        source.state_dict()
    assert rows + resume_epoch(kind, source.state_dict(len(rows))) == read_epoch(kind, 2)


@pytest.mark.parametrize("kind", KINDS)
def test_the_source_knows_its_state_after_a_complete_iteration_of_its_queue(kind):
    source, loader = create_loader(kind)
    source.set_epoch(2)
    list(tmd.DeviceQueue(loader, "cpu"))
    assert resume_epoch(kind, source.state_dict()) == []


@pytest.mark.parametrize("step_count", [0, 3, ROW_COUNT])
@pytest.mark.parametrize(
    "create_node",
    [
        lambda: nodes.SamplerWrapper(tmd.ShardSampler(ALL_ROWS)),
        lambda: nodes.IterableWrapper(create_stream()),
        lambda: nodes.IterableWrapper(create_stream(31).filter(is_below_row_count, "n")),
    ],
    ids=["sampler", "stream", "filtered"],
)
def test_a_torchdata_node_resumes_at_the_saved_item(create_node, step_count):
    node = create_node()
    node.reset()
    for _ in range(step_count):
        next(node)
    resumed = create_node()
    resumed.reset(save_and_load(node.state_dict()))
    expected = list(node)
    assert len(expected) == ROW_COUNT - step_count
    assert list(resumed) == expected


@pytest.mark.parametrize("kind", KINDS)
def test_consumed_counts_from_the_loaded_position(kind):
    state, remaining = save_state_after(kind, 2)
    source, loader = create_loader(kind)
    source.load_state_dict(state)
    read_steps(loader, 2)
    with pytest.raises(ValueError, match=r"consumed is 16, but .* only 8 .*from the loaded position"):
        source.state_dict(16)
    assert resume_epoch(kind, source.state_dict(8)) == remaining[8:]


@pytest.mark.parametrize("kind", ["sampler", "batches"])
def test_consumed_is_rejected_if_batches_arrive_out_of_order(kind):
    source, loader = create_loader(kind, 2, in_order=False)
    read_steps(loader, 2)
    with pytest.raises(RuntimeError, match="in_order=False"):
        source.state_dict(8)


@pytest.mark.parametrize("epoch", [2, None])
@pytest.mark.parametrize(
    "options",
    [{}, {"num_workers": 2, "prefetch_factor": 8}, {"num_workers": 2, "persistent_workers": True}],
    ids=["no workers", "prefetching to the end", "persistent workers"],
)
@pytest.mark.parametrize("kind", KINDS)
def test_a_loaded_position_survives_a_peek(kind, options, epoch):
    state, remaining = save_state_after(kind, 3, epoch, options.get("num_workers", 0))
    source, loader = create_loader(kind, **options)
    source.load_state_dict(state)
    first_rows = read_steps(loader, 1)
    assert first_rows == remaining[: len(first_rows)]
    assert collect_numbers(loader) == remaining
    assert sorted(collect_numbers(loader)) == ALL_ROWS


@pytest.mark.parametrize("kind", KINDS)
def test_a_loaded_position_survives_a_peek_at_a_queue(kind):
    state, remaining = save_state_after(kind, 3)
    source, loader = create_loader(kind)
    source.load_state_dict(state)
    queue = tmd.DeviceQueue(loader, "cpu", prefetch=8)
    next(iter(queue))
    assert collect_numbers(queue) == remaining


@pytest.mark.parametrize("num_workers", [0, 2])
@pytest.mark.parametrize("is_derived_first", [False, True])
def test_a_position_loaded_onto_a_parent_reaches_the_derived_stream(is_derived_first, num_workers):
    state, remaining = save_state_after("rows", 2)
    parent = create_stream()
    if not is_derived_first:
        parent.load_state_dict(state)
    derived = parent.map(abs, "n").batch(4)
    if is_derived_first:
        parent.load_state_dict(state)
    assert collect_numbers(DataLoader(derived, None, num_workers=num_workers)) == remaining
    with pytest.raises(RuntimeError, match="derived from this one was iterated"):
        parent.state_dict()


@pytest.mark.parametrize(
    "derive",
    [lambda stream: stream.filter(bool, "n"), lambda stream: stream.repeat(2), lambda stream: stream.take(20)],
    ids=["filter", "repeat", "take"],
)
def test_a_derived_stream_with_another_order_rejects_the_position_of_its_parent(derive):
    parent = create_stream()
    parent.load_state_dict(save_state_after("rows", 2)[0])
    with pytest.raises(ValueError, match="call load_state_dict on the stream that the loader has"):
        next(iter(derive(parent)))


@pytest.mark.parametrize("sets_epoch", [False, True])
@pytest.mark.parametrize("num_workers", [0, 2])
@pytest.mark.parametrize("kind", KINDS)
def test_a_second_iteration_changes_neither_the_order_nor_the_state_of_a_queue(kind, num_workers, sets_epoch):
    source, loader = create_loader(kind, num_workers)
    queue = tmd.DeviceQueue(loader, "cpu")
    if sets_epoch:
        queue.set_epoch(0)
    iterator = iter(queue)
    rows = read_steps(iterator, 2)
    state = queue.state_dict()
    second_rows = list(source) if kind == "sampler" else collect_numbers(source)
    assert sorted(second_rows) == ALL_ROWS
    assert queue.state_dict() == state
    rows += read_steps(iterator, 1)
    resumed = tmd.DeviceQueue(create_loader(kind, num_workers)[1], "cpu")
    resumed.load_state_dict(queue.state_dict())
    remaining = collect_numbers(iterator)
    assert rows + remaining == read_epoch(kind, 0, num_workers)
    assert collect_numbers(resumed) == remaining


@pytest.mark.parametrize("kind", KINDS)
def test_consumed_is_rejected_if_it_fits_two_open_iterations_in_different_orders(kind):
    source, loader = create_loader(kind)
    first, second = iter(loader), iter(loader)
    first_rows, second_rows = read_steps(first, 3), read_steps(second, 2)
    with pytest.raises(RuntimeError, match="2 iterations in different orders"):
        source.state_dict(8)
    state = source.state_dict(12)
    remaining = collect_numbers(first)
    assert first_rows + remaining == read_epoch(kind, 0)
    assert sorted(second_rows + collect_numbers(second)) == ALL_ROWS
    assert resume_epoch(kind, state, 0) == remaining


FILE_SOURCES = {
    "stream": lambda pattern: tmd.TextFileDataset(pattern, shuffle=True),
    "filtered": lambda pattern: tmd.TextFileDataset(pattern, shuffle=True).filter(bool, "text"),
    "sampler": lambda pattern: tmd.ShardSampler(tmd.TextFileDataset(pattern).indexed()),
}


@pytest.mark.parametrize("name", FILE_SOURCES)
def test_a_state_loads_onto_copied_files_but_not_onto_renamed_or_resized_ones(name, tmp_path):
    def create_source(directory_name):
        return FILE_SOURCES[name](str(tmp_path / directory_name / "*.txt"))

    (tmp_path / "original").mkdir()
    first_path, _ = write_numbered_files(tmp_path / "original", [10, 10])
    for directory_name in ("copied", "renamed", "resized"):
        shutil.copytree(tmp_path / "original", tmp_path / directory_name, copy_function=shutil.copyfile)
    (tmp_path / "renamed" / first_path.name).rename(tmp_path / "renamed" / "z.txt")
    (tmp_path / "resized" / first_path.name).write_text("10" + first_path.read_text())
    original = create_source("original")
    items = list(original)
    state = original.state_dict(7)
    copied = create_source("copied")
    copied.load_state_dict(state)
    assert list(copied) == items[7:]
    for directory_name in ("renamed", "resized"):
        with pytest.raises(ValueError, match=r"fingerprint is .* names or sizes differ"):
            create_source(directory_name).load_state_dict(state)


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_persistent_workers_receive_a_state_that_is_loaded_between_epochs(method):
    state, remaining = save_state_after("rows", 2)
    num_workers = 1 if method == "spawn" else 2  # each spawned worker imports torch
    stream, loader = create_loader("rows", num_workers, multiprocessing_context=method, persistent_workers=True)
    assert collect_numbers(loader) == read_epoch("rows", 0)
    stream.load_state_dict(state)
    assert collect_numbers(loader) == remaining
    assert resume_epoch("rows", stream.state_dict(4)) == remaining[4:]
    stream.set_epoch(3)
    assert collect_numbers(loader) == read_epoch("rows", 3)


FIRST_LOADER_SCRIPT = """
import torch, torch_minddata as tmd
def create_queue(**options):
    stream = tmd.NumpySlicesDataset({"n": range(6)}).stream().batch(2)
    return tmd.DeviceQueue(torch.utils.data.DataLoader(stream, None, **options), "cpu")
queue, resumed = create_queue(num_workers=1, multiprocessing_context="forkserver"), create_queue()
next(iter(queue))
resumed.load_state_dict(queue.state_dict())
print([batch["n"].tolist() for batch in resumed])
"""


def test_the_first_loader_of_a_process_knows_the_position_of_a_worker_that_is_not_forked():
    """It needs a new process: multiprocessing registers the reducer of a shared value when it creates the first one."""
    assert wait_for_output(start_python("-c", FIRST_LOADER_SCRIPT)).splitlines()[-1] == "[[2, 3], [4, 5]]"


@pytest.mark.parametrize("kind", KINDS)
def test_a_signal_handler_can_save_a_state_inside_any_call_of_the_library(kind):
    """The signal is raised on entry to each function of the package, so it also interrupts `state_dict` itself."""
    source, loader = create_loader(kind)
    source.set_epoch(2)
    states_by_count = {}
    rows = []

    def save_state(signal_number, frame):
        states_by_count.setdefault(len(rows), []).append(source.state_dict(len(rows)))

    def raise_signal(frame, event, argument):
        if event == "call" and frame.f_globals["__name__"].startswith("torch_minddata."):
            signal.raise_signal(signal.SIGTERM)

    source.state_dict()
    previous_handler = signal.signal(signal.SIGTERM, save_state)
    previous_profiler = sys.getprofile()
    sys.setprofile(raise_signal)
    try:
        for batch in itertools.islice(loader, 3):
            rows += collect_numbers([batch])
            source.state_dict(len(rows))
    finally:
        sys.setprofile(previous_profiler)
        signal.signal(signal.SIGTERM, previous_handler)
    assert list(states_by_count) == [0, 4, 8, 12]
    for count, states in states_by_count.items():
        assert all(state == states[0] for state in states)
        assert resume_epoch(kind, states[0]) == read_epoch(kind, 2)[count:]


@pytest.mark.parametrize("num_workers", [0, 2])
def test_a_stream_needs_no_writable_temporary_directory(num_workers, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    # multiprocessing caches a directory that an earlier test may have created.
    monkeypatch.setitem(multiprocessing.current_process()._config, "tempdir", None)
    stream, loader = create_loader("batches", num_workers)
    stream.set_epoch(2)
    rows = read_steps(loader, 2)
    assert rows + resume_epoch("batches", stream.state_dict(len(rows))) == read_epoch("batches", 2)


def create_queue(kind):
    if kind == "chunked":
        return tmd.DeviceQueue(create_stream(31).filter(is_below_row_count, "n", stateless=True).batch(4), "cpu")
    return tmd.DeviceQueue(create_loader(kind)[1], "cpu")


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
@pytest.mark.parametrize("method", ["state_dict", "gather_state_dict"])
@pytest.mark.parametrize("kind", ["sampler", "batches", "filtered", "chunked"])
def test_a_state_survives_torch_save_and_distributed_checkpoint(kind, method, tmp_path):
    queue = create_queue(kind)
    queue.set_epoch(2)
    iterator = iter(queue)
    read_steps(iterator, 2)
    if (kind, method) == ("filtered", "gather_state_dict"):
        with pytest.raises(RuntimeError, match="stateless=True"):
            queue.gather_state_dict()
        return
    state = getattr(queue, method)()
    assert save_and_load(state) == state
    dcp.save({"queue": state}, checkpoint_id=tmp_path)
    resumed = create_queue(kind)
    dcp.load({"queue": resumed}, checkpoint_id=tmp_path)
    assert resumed.epoch == 2
    remaining = collect_numbers(iterator)
    assert collect_numbers(resumed) == remaining
    assert len(remaining) == 16
