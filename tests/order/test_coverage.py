"""Step counts, remainders, and which rows the ranks and workers read."""

import numpy as np
import pytest
from torch.utils.data import DataLoader, get_worker_info

import torch_minddata as tmd

from ..helpers import collect_batches, collect_numbers, load_all, write_numbered_files
from .loaders import create_stream


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize(
    ("row_count", "batch_size", "num_workers"), [(100, 8, 0), (100, 8, 3), (100, 40, 2), (5, 8, 2), (2100, 100, 2)]
)
def test_a_loader_batches_a_stream_identically_for_any_worker_count(row_count, batch_size, num_workers, drop_last):
    rows = collect_numbers(create_stream(row_count))
    stop = row_count - row_count % batch_size if drop_last else row_count
    expected = [rows[start : start + batch_size] for start in range(0, stop, batch_size)]
    loader = DataLoader(create_stream(row_count), batch_size, num_workers=num_workers, drop_last=drop_last)
    assert collect_batches(loader) == expected
    assert len(loader) == len(expected)


def test_an_unshuffled_stream_needs_a_remainder_if_rows_would_be_duplicated():
    def create_shards(row_count, **order):
        return [create_stream(row_count, shuffle=False, rank=rank, world_size=2, **order) for rank in range(2)]

    for use_stream in (len, list):
        with pytest.raises(ValueError, match=r'"keep".*exact evaluation.*"wrap".*equal lengths'):
            use_stream(create_shards(5)[0])
    assert list(map(collect_numbers, create_shards(4))) == [[0, 1], [2, 3]]
    assert list(map(collect_numbers, create_shards(5, remainder="keep"))) == [[0, 1, 2], [3, 4]]
    assert list(map(collect_numbers, create_shards(5, remainder="wrap"))) == [[0, 1, 2], [3, 4, 0]]
    assert [collect_numbers(shard.repeat(2)) for shard in create_shards(5)] == [[0, 1, 2] * 2, [3, 4, 0] * 2]


SHARD_FACTORIES = {
    "strided": lambda directory, **order: tmd.ShardSampler(range(23), remainder="drop", **order),
    "block": lambda directory, **order: tmd.ShardSampler(range(23), remainder="drop", layout="block", **order),
    "num_samples": lambda directory, **order: tmd.ShardSampler(range(23), num_samples=3, remainder="keep", **order),
    "weighted": lambda directory, **order: tmd.WeightedRandomSampler(np.ones(23), 12, False, **order),
    "pk": lambda directory, **order: tmd.PKSampler(np.arange(23) % 10, 2, remainder="drop", **order),
    "bucket": lambda directory, **order: tmd.BucketBatchSampler(np.arange(23) + 1, 4, remainder="drop", **order),
    "stream": lambda directory, **order: create_stream(23, remainder="drop", **order),
    "stream, num_samples": lambda directory, **order: create_stream(23, num_samples=3, remainder="keep", **order),
    "text": lambda directory, **order: tmd.TextFileDataset(
        sorted(directory.iterdir()), shuffle=True, remainder="drop", **order
    ),
}


def flatten_items(items):
    return collect_numbers(items) if isinstance(items[0], dict) else np.hstack(items).tolist()


@pytest.mark.parametrize("name", SHARD_FACTORIES)
def test_without_set_epoch_the_ranks_cover_all_rows_and_never_overlap(name, tmp_path):
    write_numbered_files(tmp_path, [15, 8])
    shards = [SHARD_FACTORIES[name](tmp_path, rank=rank, world_size=4) for rank in range(4)]
    rows_by_rank = [{row for _ in range(30) for row in flatten_items(list(shard))} for shard in shards]
    assert sorted(row for rows in rows_by_rank for row in rows) == list(range(23))


@pytest.mark.parametrize("name", ["strided", "weighted", "stream"])
def test_without_set_epoch_incomplete_iterations_also_cover_all_rows(name, tmp_path):
    shards = [SHARD_FACTORIES[name](tmp_path, rank=rank, world_size=4) for rank in range(4)]
    rows_by_rank = [set(flatten_items([next(iter(shard)) for _ in range(60)])) for shard in shards]
    assert sorted(row for rows in rows_by_rank for row in rows) == list(range(23))


class EpochNumbers:
    """Yields 12 numbers from `100 * epoch` or, with a `rank` of 2, only those of that rank and this worker."""

    def __init__(self, rank=None):
        self.rank = rank
        self.epoch = 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        numbers = range(100 * self.epoch, 100 * self.epoch + 12)
        if self.rank is not None:
            numbers = numbers[self.rank :: 2]
            if worker_info := get_worker_info():
                numbers = numbers[worker_info.id :: worker_info.num_workers]
        return iter(numbers)


@pytest.mark.parametrize(("world_size", "num_workers"), [(2, 0), (1, 2)])
def test_an_iterable_needs_sharding_on_several_ranks_or_workers(world_size, num_workers):
    stream = tmd.GeneratorDataset(EpochNumbers(), "n", rank=0, world_size=world_size)
    with pytest.raises(RuntimeError, match=r'sharding="split".*sharding="source"'):
        load_all(stream, 2, num_workers)


def test_an_iterable_needs_no_sharding_in_a_single_worker():
    assert collect_numbers(load_all(tmd.GeneratorDataset(EpochNumbers(), "n"), 5, 1)) == list(range(12))


@pytest.mark.parametrize(("num_workers", "persistent"), [(0, False), (2, False), (2, True)])
@pytest.mark.parametrize("sharding", ["split", "source"])
def test_a_sharded_iterable_gives_each_row_of_the_selected_epoch_once(sharding, num_workers, persistent):
    rows_by_epoch = {1: [], 2: []}
    for rank in range(2):
        source = EpochNumbers(rank if sharding == "source" else None)
        stream = tmd.GeneratorDataset(source, "n", sharding=sharding, rank=rank, world_size=2, remainder="keep")
        loader = DataLoader(stream, 2, num_workers=num_workers, persistent_workers=persistent)
        for epoch, rows in rows_by_epoch.items():
            stream.set_epoch(epoch)
            rows += collect_numbers(loader)
    assert [sorted(rows) for rows in rows_by_epoch.values()] == [list(range(100, 112)), list(range(200, 212))]
