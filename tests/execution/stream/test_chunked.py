import itertools
import multiprocessing
from functools import partial

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

import torch_minddata as tmd
from torch_minddata.execution.indexed import text_table

from ...helpers import collect_batches, collect_numbers, get_numbers, save_and_load, write_numbered_files
from ...order_model.cases import is_kept
from ...order_model.ranks import SimulatedRank, gather_states


def create_numbers(row_count, **order):
    return tmd.NumpySlicesDataset({"n": np.arange(row_count)}).stream(**order)


def create_filtered(row_count=500, stateless=True, **order):
    return create_numbers(row_count, **{"shuffle": True, **order}).filter(is_kept, stateless=stateless)


def list_kept(row_count):
    return [number for number in range(row_count) if is_kept({"n": number})]


def start_ranks(create_stream, world_size, worker_count=0, states=(), batch_size=4, drop_last=False):
    """`states` has one state for all ranks, or one for each."""
    ranks = []
    for index in range(world_size):
        stream = create_stream(rank=index, world_size=world_size)
        arguments = {"dataset": stream, "batch_size": batch_size, "drop_last": drop_last}
        ranks.append(SimulatedRank(stream, arguments, worker_count, uses_queue=False))
        if states:
            ranks[-1].load_state(save_and_load(states[index % len(states)]))
    return ranks


def read_steps(ranks, step_count=None):
    """Return each rank's batches of a new iteration."""
    batches_by_rank = []
    for rank in ranks:
        try:
            rank.begin_iteration()
            batches_by_rank.append(list(itertools.islice(iter(rank.read_batch, []), step_count)))
        finally:
            rank.close_iterator()
    return batches_by_rank


def flatten_rows(batches_by_rank):
    return [number for batches in batches_by_rank for batch in batches for number in batch]


def gather_state(ranks):
    return gather_states([partial(rank.gather_state, not rank.has_ended) for rank in ranks])


@pytest.mark.parametrize("worker_count", [0, 2])
def test_resume_recomputes_one_chunk_for_each_worker(worker_count):
    call_count = multiprocessing.get_context("fork").Value("q")

    def count_call(number):
        with call_count.get_lock():
            call_count.value += 1
        return True

    def create_stream(**order):
        return create_numbers(100_000, **order).filter(count_call, "n", stateless=True).batch(100)

    ranks = start_ranks(create_stream, 1, worker_count, batch_size=None)
    consumed_rows = flatten_rows(read_steps(ranks, 900))
    state = ranks[0].get_state(True)
    call_count.value = 0
    ranks = start_ranks(create_stream, 1, worker_count, [state], batch_size=None)
    read_steps(ranks, 1)
    # A worker also prefetches, which may take it into its next chunk.
    assert call_count.value <= max(1, worker_count) * (state["chunk_rows"] + 600)
    assert sorted(consumed_rows + flatten_rows(read_steps(ranks))) == list(range(100_000))


@pytest.mark.parametrize("row_count", [1, 63, 64, 127, 1000, 1_000_000])
def test_there_are_at_least_64_chunks_where_the_rows_allow(row_count):
    assert -(-row_count // create_filtered(row_count).state_dict()["chunk_rows"]) >= min(64, row_count)


@pytest.mark.parametrize("shuffle", [False, True, "files"])
@pytest.mark.parametrize("sizes", [[1000], [100] * 10, [10] * 100])
def test_text_files_have_at_least_64_chunks_of_which_most_have_rows(tmp_path, sizes, shuffle):
    paths = write_numbered_files(tmp_path, sizes)
    order = {"shuffle": shuffle, "world_size": 32, "remainder": "keep"}
    streams = [tmd.TextFileDataset(paths, rank=rank, **order).filter(is_kept, stateless=True) for rank in range(32)]
    assert streams[0].state_dict()["chunks"] >= 64
    shards = [collect_numbers(stream) for stream in streams]
    assert all(shards)
    assert sorted(itertools.chain(*shards)) == list_kept(1000)


@pytest.mark.parametrize("shuffle", [False, True, "files"])
def test_first_batch_does_not_scan_every_file(tmp_path, monkeypatch, shuffle):
    scanned_files = []
    index_file = text_table._index_file

    def record_scan(file, record_format):
        scanned_files.append(file)
        return index_file(file, record_format)

    monkeypatch.setattr(text_table, "_index_file", record_scan)
    paths = write_numbered_files(tmp_path, [50] * 128)
    stream = tmd.TextFileDataset(paths, shuffle=shuffle).filter(is_kept, stateless=True).batch(8)
    next(iter(DataLoader(stream, None)))
    stream.state_dict(8)
    assert 0 < len(scanned_files) <= 16


@pytest.mark.parametrize("suffix", [".txt", ".txt.gz"])
def test_shuffle_mixes_a_file_that_is_sorted_by_class(tmp_path, suffix):
    paths = write_numbered_files(tmp_path, [100_000], suffix)
    stream = tmd.TextFileDataset(paths, shuffle=True).filter(is_kept, stateless=True).batch(200)
    for batch in itertools.islice(stream, 10):
        assert {number // 10_000 for number in get_numbers(batch)} == set(range(10))


def _create_with_torch_rand(**order):
    stream = create_numbers(300, **order).filter(lambda row: torch.rand(()) < 0.7, stateless=True)
    return stream.map(lambda number: int(number * 1000 + torch.randint(1000, ())), "n")


def _create_with_random_flip(**order):
    images = np.arange(600, dtype=np.float32).reshape(300, 1, 1, 2)
    stream = tmd.NumpySlicesDataset({"image": images}).stream(**order).map(tmd.vision.RandomHorizontalFlip(), "image")
    return stream.flat_map(lambda row: [{"n": int(row["image"][0, 0, 0])}], stateless=True)


@pytest.mark.parametrize("create_stream", [_create_with_torch_rand, _create_with_random_flip])
def test_random_output_of_a_chunk_is_independent_of_world_size_and_worker_count(create_stream):
    def read_epoch(epoch, world_size, worker_count):
        ranks = start_ranks(partial(create_stream, shuffle=True, remainder="keep"), world_size, worker_count)
        for rank in ranks:
            rank.owner.set_epoch(epoch)
        return sorted(flatten_rows(read_steps(ranks)))

    expected = read_epoch(0, 1, 0)
    assert read_epoch(0, 3, 0) == read_epoch(0, 2, 2) == expected
    assert read_epoch(1, 1, 0) != expected


@pytest.mark.parametrize(("stateless", "worker_count"), [(True, 0), (True, 2), (False, 0), (False, 2)])
def test_state_of_another_rank_resumes_in_the_unbroken_order(stateless, worker_count):
    def create_stream(**order):
        return create_filtered(100, stateless, **order).repeat()

    expected = read_steps(start_ranks(create_stream, 2, worker_count), 30)
    ranks = start_ranks(create_stream, 2, worker_count)
    read_steps(ranks, 11)
    resumed = read_steps(start_ranks(create_stream, 2, worker_count, [ranks[0].get_state(True)]), 19)
    assert resumed == [batches[11:] for batches in expected]


@pytest.mark.parametrize(("stateless", "worker_count"), [(True, 0), (True, 2), (False, 0)])
def test_state_of_another_rank_counts_steps_where_each_epoch_ends_in_a_short_batch(stateless, worker_count):
    def create_stream(**order):
        return create_filtered(70, stateless, **order).batch(8).repeat()

    start = partial(start_ranks, create_stream, 2, worker_count, batch_size=None)
    expected = read_steps(start(), 30)
    states = []
    for run_index in range(3):
        ranks = start(states)
        assert read_steps(ranks, 10) == [batches[10 * run_index :][:10] for batches in expected]
        states = [ranks[run_index % 2].get_state(True)]


@pytest.mark.parametrize("drop_last", [False, True])
def test_state_of_another_rank_resumes_after_a_worker_has_ended(drop_last):
    start = partial(start_ranks, partial(create_filtered, 70, remainder="keep"), 2, 3, drop_last=drop_last)
    expected = read_steps(start())
    step_count = min(map(len, expected))
    ranks = start()
    read_steps(ranks, step_count)
    for rank in ranks:
        assert read_steps(start([rank.get_state(True)])) == [batches[step_count:] for batches in expected]


@pytest.mark.parametrize("worker_count", [0, 2])
def test_gathered_state_resumes_in_the_unbroken_order_at_the_same_world_size(worker_count):
    start = partial(start_ranks, partial(create_filtered, remainder="keep"), 2, worker_count)
    expected = read_steps(start())
    ranks = start()
    read_steps(ranks, 7)
    assert read_steps(start([gather_state(ranks)])) == [batches[7:] for batches in expected]


def test_repeated_changes_of_world_size_and_worker_count_lose_and_repeat_no_row():
    def create_stream(take, **order):
        stream = create_filtered(100, remainder="keep", **order)
        # The random part tells the epochs of a row apart.
        return stream.map(lambda number: int(number + 100 * torch.randint(1 << 40, ())), "n").repeat().take(take)

    rows = []
    states = []
    for world_size, worker_count in [(2, 0), (3, 2), (1, 3), (1, 0), (4, 0)]:
        ranks = start_ranks(partial(create_stream, 1001), world_size, worker_count, states)
        rows += flatten_rows(read_steps(ranks, 5))
        states = [gather_state(ranks)]
    rows += flatten_rows(read_steps(start_ranks(partial(create_stream, 1001), 2, 0, states)))
    all_rows = collect_numbers(create_stream(2000))
    assert len(set(rows)) == len(rows) == 1001
    assert set(all_rows[:700]) <= set(rows) <= set(all_rows)


def test_state_of_one_of_several_ranks_raises_at_another_world_size():
    create_stream = partial(create_filtered, remainder="keep")
    ranks = start_ranks(create_stream, 2)
    read_steps(ranks, 3)
    with pytest.raises(RuntimeError, match=r"one of 2 rank.*cannot resume on 3.*gather_state_dict"):
        read_steps(start_ranks(create_stream, 3, 0, [ranks[0].get_state(True)]))


@pytest.mark.parametrize("consumed", [8, 6])
def test_state_of_a_single_rank_resumes_at_another_world_size(consumed):
    create_stream = partial(create_filtered, remainder="keep")
    ranks = start_ranks(create_stream, 1, 2)
    consumed_rows = flatten_rows(read_steps(ranks, 2))[:consumed]
    rest = flatten_rows(read_steps(start_ranks(create_stream, 3, 0, [ranks[0].owner.state_dict(consumed)])))
    assert sorted(consumed_rows + rest) == list_kept(500)


def test_finished_state_can_be_gathered_again_at_another_world_size():
    create_stream = partial(create_filtered, remainder="keep")
    ranks = start_ranks(create_stream, 2)
    read_steps(ranks)
    ranks = start_ranks(create_stream, 3, 0, [gather_state(ranks)])
    for rank in ranks:
        rank.owner.set_epoch(0)
    assert read_steps(ranks) == [[], [], []]
    assert gather_state(ranks)["finished"]


def test_error_of_a_function_during_gather_reaches_every_rank():
    is_failing = False

    def check_row(row):
        if is_failing:
            raise KeyError("missing")
        return True

    def create_stream(**order):
        return create_numbers(100, **order).filter(check_row, stateless=True).repeat()

    ranks = start_ranks(create_stream, 2)
    read_steps(ranks, 3)
    ranks = start_ranks(create_stream, 2, 0, [ranks[0].get_state(True)])
    is_failing = True  # only rank 1 has to replay
    with pytest.raises(KeyError, match="raised on rank 1"):
        gather_state(ranks)


@pytest.mark.parametrize("worker_count", [0, 2])
def test_stateful_data_loader_resumes_in_the_unbroken_order(worker_count):
    def create_loader():
        stream = create_filtered(100).repeat().take(150)
        context = "fork" if worker_count else None
        return StatefulDataLoader(stream, 4, num_workers=worker_count, multiprocessing_context=context)

    expected = collect_batches(create_loader())
    loader = create_loader()
    batches = []
    for step_count in (1, 20, None):
        batches += collect_batches(itertools.islice(loader, step_count))
        state = save_and_load(loader.state_dict())
        loader = create_loader()
        loader.load_state_dict(state)
    assert batches == expected


@pytest.mark.parametrize("start_method", ["fork", "forkserver"])
def test_persistent_workers_receive_a_loaded_position_and_the_next_epoch(start_method):
    stream = create_filtered(200)
    loader = DataLoader(stream, 4, num_workers=2, persistent_workers=True, multiprocessing_context=start_method)
    queue = tmd.DeviceQueue(loader, "cpu")
    queue.set_epoch(0)
    expected = collect_batches(queue)
    first = collect_batches(itertools.islice(queue, 5))
    queue.load_state_dict(queue.gather_state_dict())
    assert first + collect_batches(queue) == expected
    queue.set_epoch(1)
    next_epoch = collect_batches(queue)
    assert next_epoch != expected
    assert sorted(flatten_rows([next_epoch])) == list_kept(200)


def test_gather_on_a_stream_that_needs_replay_names_stateless():
    with pytest.raises(RuntimeError, match="stateless=True"):
        create_filtered(stateless=False).gather_state_dict()


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("suffix", [".txt", ".txt.gz"])
def test_error_after_batch_names_the_file_and_line(tmp_path, suffix, shuffle):
    def reject_row(text):
        if text == "130":
            raise ValueError("rejected")
        return text

    paths = write_numbered_files(tmp_path, [100, 0, 100], suffix)
    stream = tmd.TextFileDataset(paths, shuffle=shuffle).filter(is_kept, stateless=True).batch(16)
    with pytest.raises(ValueError, match=r"part002\.txt(\.gz)?\D+31\b"):
        list(stream.map(reject_row, "text"))


@pytest.mark.parametrize("stateless", [True, False])
def test_function_that_gives_other_rows_on_replay_raises(stateless):
    stream = create_numbers(6400).filter(lambda number: number % 2 == 0, "n", stateless=stateless)
    list(itertools.islice(stream, 70))
    changed = create_numbers(6400).filter(lambda number: number % 3 == 0, "n", stateless=stateless)
    changed.load_state_dict(stream.state_dict(70))
    with pytest.raises(RuntimeError, match="other rows before the saved position"):
        next(iter(changed))


@pytest.mark.parametrize("is_text", [False, True])
def test_ranks_keep_disjoint_shards_without_set_epoch(tmp_path, is_text):
    paths = write_numbered_files(tmp_path, [200, 0, 300])
    create_source = partial(tmd.TextFileDataset, paths) if is_text else partial(create_numbers, 500)
    shards = []
    for rank in range(3):
        stream = create_source(shuffle=True, rank=rank, world_size=3, remainder="keep").filter(is_kept, stateless=True)
        for _ in range(rank):
            next(iter(stream))
        first, second = collect_numbers(stream), collect_numbers(stream)
        assert first != second
        assert sorted(first) == sorted(second)
        shards.append(second)
    assert sorted(itertools.chain(*shards)) == list_kept(500)
