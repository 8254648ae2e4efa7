"""Resuming streams."""

import itertools
import random

import pytest
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

import torch_minddata as tmd
from torch_minddata.samplers import blocks

from ...helpers import Numbers, collect_batches, collect_numbers, save_and_load, write_numbered_files


def make_stream(size, **order_options):
    return Numbers(size).project("n").stream(shuffle=True, **order_options)


def make_filtered_stream(size, **order_options):
    return make_stream(size, **order_options).filter(lambda n: n % 3, "n")


STREAM_FACTORIES = {
    "rows": lambda: make_stream(11),
    "batches": lambda: make_stream(11).batch(3),
    "dropping": lambda: make_stream(11).batch(3, drop_remainder=True),
    "batches, repeated": lambda: make_stream(5).batch(2, drop_remainder=True).repeat(3),
    "repeated, batches": lambda: make_stream(5).repeat().skip(2).take(14).batch(3),
    "one rank of two": lambda: make_stream(13, rank=1, world_size=2, remainder="keep").batch(3),
    "filtered": lambda: make_filtered_stream(14).batch(2),
    "filtered, repeated": lambda: make_filtered_stream(5).repeat().take(11).batch(2),
}


@pytest.mark.parametrize("stream_name", STREAM_FACTORIES)
def test_resuming_at_any_step_yields_the_remaining_batches(stream_name):
    original = STREAM_FACTORIES[stream_name]()
    original.set_epoch(3)
    expected = collect_batches(original)
    for first_step, second_step in itertools.combinations_with_replacement(range(len(expected) + 1), 2):
        state = original.state_dict(sum(map(len, expected[:first_step])))
        resumed = STREAM_FACTORIES[stream_name]()
        resumed.load_state_dict(save_and_load(state))
        resumed.set_epoch(3)
        assert collect_batches(resumed) == expected[first_step:]
        resumed_twice = STREAM_FACTORIES[stream_name]()
        resumed_twice.set_epoch(3)
        resumed_twice.load_state_dict(resumed.state_dict(sum(map(len, expected[first_step:second_step]))))
        assert collect_batches(resumed_twice) == expected[second_step:]
        assert collect_batches(resumed_twice) == expected


@pytest.mark.parametrize("stream_name", STREAM_FACTORIES)
@pytest.mark.parametrize("passes_row_count", [True, False])
def test_a_state_from_the_end_of_an_epoch_skips_no_epoch(stream_name, passes_row_count):
    original = STREAM_FACTORIES[stream_name]()
    resumed = STREAM_FACTORIES[stream_name]()
    row_count = len(collect_numbers(original))
    resumed.load_state_dict(original.state_dict(row_count if passes_row_count else None))
    assert collect_batches(resumed) == collect_batches(original) != []


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("num_workers", [1, 2])
def test_an_epoch_is_not_finished_while_the_loader_buffers_its_last_batches(num_workers, persistent):
    stream = make_stream(10).batch(3)
    loader = DataLoader(stream, None, num_workers=num_workers, persistent_workers=persistent, prefetch_factor=8)
    finished_by_step = []
    consumed = 0
    for batch in loader:
        consumed += len(batch["n"])
        finished_by_step.append(stream.state_dict(consumed)["finished"])
        with pytest.raises(RuntimeError, match="not known to be complete"):
            stream.state_dict()
    assert finished_by_step == [False, False, False, True]
    assert stream.state_dict()["finished"]


def test_no_skipped_row_is_read():
    source = Numbers(5000)
    stream = source.stream(shuffle=True).batch(10)
    original = make_stream(5000).batch(10)
    list(original)
    stream.load_state_dict(original.state_dict(4000))
    assert collect_numbers(stream) == source.rows_read
    assert len(source.rows_read) == 1000


@pytest.mark.parametrize("seed", range(30))
def test_no_row_is_lost_or_repeated_as_ranks_and_workers_change(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "_SHUFFLE_WINDOW_BLOCKS", 2)
    rng = random.Random(seed)
    sizes = [rng.randrange(300, 1500) for _ in range(rng.randint(1, 4))]
    files = write_numbered_files(tmp_path, sizes, rng.choice([".txt", ".txt.gz"]))
    order_options = {
        "shuffle": rng.choice([False, True, True, "files"]),
        "remainder": rng.choice(["wrap", "drop", "keep"]),
    }
    repeat_count = 1 if order_options["remainder"] == "keep" else rng.choice([1, 2])
    earlier_epoch_count = rng.choice([0, 1])
    state = None
    seen = []
    tolerance = 0
    for run_index in range(3):
        world_size = rng.randint(1, 4)
        is_last_run = run_index == 2
        step_count = None if is_last_run else rng.randrange(sum(sizes) * repeat_count // 400 + 1)
        tolerance += (world_size - 1) * repeat_count
        states = []
        for rank in range(world_size):
            source = tmd.TextFileDataset(files, rank=rank, world_size=world_size, **order_options)
            stream = source.repeat(repeat_count).batch(40)
            if state:
                stream.load_state_dict(state)
            elif earlier_epoch_count:
                next(iter(stream))
            # Only forked workers inherit the monkeypatch.
            loader_options = rng.choice([{}, {}, {"num_workers": 2, "multiprocessing_context": "fork"}])
            loader = DataLoader(stream, None, **loader_options)
            consumed_rows = collect_numbers(itertools.islice(loader, step_count or None))
            if step_count == 0:
                consumed_rows = []
            seen += consumed_rows
            states.append(stream.state_dict(len(consumed_rows)))
        state = states[0]
        assert states == [state] * world_size
    counts = [0] * sum(sizes)
    for n in seen:
        counts[n] += 1
    lost_count = sum(max(0, repeat_count - count) for count in counts)
    duplicate_count = sum(max(0, count - repeat_count) for count in counts)
    assert lost_count <= (tolerance if order_options["remainder"] == "drop" else 0)
    assert duplicate_count <= (tolerance if order_options["remainder"] == "wrap" else 0)


def test_a_filtered_endless_stream_resumes_under_the_same_workers():
    def make_endless_stream():
        return make_filtered_stream(40).repeat().batch(4)

    original = make_endless_stream()
    resumed = make_endless_stream()
    expected = collect_batches(itertools.islice(DataLoader(original, None, num_workers=2), 20))
    resumed.load_state_dict(original.state_dict(4 * 7))
    other = make_endless_stream()
    other.load_state_dict(resumed.state_dict())
    assert collect_batches(itertools.islice(DataLoader(resumed, None, num_workers=2), 13)) == expected[7:]
    with pytest.raises(RuntimeError, match="for 2 worker"):
        next(iter(other))


@pytest.mark.parametrize(
    ("stream_factory", "batch_size"), [(lambda: make_stream(40), 4), (lambda: make_filtered_stream(40).batch(4), None)]
)
def test_a_row_count_determines_the_position_under_workers(stream_factory, batch_size):
    stream = stream_factory()
    batches = collect_batches(DataLoader(stream, batch_size, num_workers=2))
    for step in (1, len(batches) - 1):
        resumed = stream_factory()
        resumed.load_state_dict(stream.state_dict(sum(map(len, batches[:step]))))
        assert collect_batches(DataLoader(resumed, batch_size, num_workers=2)) == batches[step:]


def test_a_row_count_within_a_batch_of_a_filtered_stream_under_workers_is_rejected():
    stream = make_filtered_stream(40).batch(4)
    next(iter(DataLoader(stream, None, num_workers=2)))
    with pytest.raises(RuntimeError, match="endless repeat"):
        stream.state_dict(3)


def test_a_state_of_other_files_is_rejected(tmp_path):
    stream = tmd.TextFileDataset(write_numbered_files(tmp_path, [5, 5]), shuffle=True)
    list(stream)
    state = stream.state_dict(2)
    with pytest.raises(ValueError, match=r"blocks is '\w+' saved but '\w+' here"):
        tmd.TextFileDataset(write_numbered_files(tmp_path, [4, 6]), shuffle=True).load_state_dict(state)


@pytest.mark.filterwarnings("ignore:.*set_vital")
@pytest.mark.parametrize("num_workers", [0, 2])
@pytest.mark.parametrize("sets_epochs", [False, True])
@pytest.mark.parametrize("stream_name", ["rows", "batches", "filtered"])
def test_a_stateful_dataloader_resumes_a_stream(stream_name, sets_epochs, num_workers):
    def iter_steps(state, first_epoch):
        stream = STREAM_FACTORIES[stream_name]()
        loader = StatefulDataLoader(stream, 2 if stream_name == "rows" else None, num_workers=num_workers)
        loader.load_state_dict(state)
        for epoch in range(first_epoch, 3):
            if sets_epochs:
                stream.set_epoch(epoch)
            for batch in loader:
                yield collect_numbers([batch]), epoch, save_and_load(loader.state_dict())
            yield None, epoch + 1, save_and_load(loader.state_dict())

    steps = list(iter_steps({}, 0))
    second_epoch_steps = [step for step, (_, epoch, _) in enumerate(steps) if epoch == 1]
    for step in (second_epoch_steps[0], second_epoch_steps[2], second_epoch_steps[-1] + 1):
        _, epoch, state = steps[step]
        assert [batch for batch, _, _ in iter_steps(state, epoch)] == [batch for batch, _, _ in steps[step + 1 :]]


@pytest.mark.parametrize("create_source", [lambda **order: tmd.ShardSampler(range(12), **order), Numbers(12).stream])
def test_a_state_without_a_remainder_resumes_with_keep_where_the_rest_does_not_divide(create_source):
    def list_rows(items):
        return [item["n"] if isinstance(item, dict) else item for item in items]

    original = create_source(shuffle=False)
    rows = list_rows(itertools.islice(original, 5))
    for rank in range(2):
        resumed = create_source(shuffle=False, rank=rank, world_size=2, remainder="keep")
        resumed.load_state_dict(original.state_dict(5))
        rows += list_rows(resumed)
    assert sorted(rows) == list(range(12))
