import itertools
import random
import tracemalloc
import warnings

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, DistributedSampler

from torch_minddata import ShardSampler

from ..helpers import Numbers, collect_numbers


def make_rank_samplers(size, world_size, **options):
    return [ShardSampler(range(size), rank=rank, world_size=world_size, **options) for rank in range(world_size)]


def partition_list(rows, world_size, layout, remainder, offset=0):
    """Return each rank's shard: a reference implementation of `RankPartition` on lists."""
    if remainder == "wrap" and rows:
        padding = -len(rows) % world_size
        rows = (rows * world_size)[: len(rows) + padding]
    if remainder == "drop":
        rows = rows[: len(rows) - len(rows) % world_size]
    strided = [rows[(rank - offset) % world_size :: world_size] for rank in range(world_size)]
    items = iter(rows)
    return strided if layout == "strided" else [list(itertools.islice(items, len(shard))) for shard in strided]


@pytest.mark.parametrize("seed", range(10))
def test_every_option_combination_equals_a_list_model(seed):
    rng = random.Random(seed)
    for _ in range(100):
        size = rng.randrange(25)
        world_size = rng.randint(1, 6)
        layout = rng.choice(["strided", "block"])
        remainder = rng.choice(["wrap", "drop", "keep"])
        offset = rng.randint(0, world_size) if remainder == "keep" else None
        indices = rng.choice([None, [rng.randrange(-size, size) for _ in range(size)]])
        fraction = rng.choice([(1, 1), (2, 3), (1, 4)])
        num_samples = rng.choice([None, 1, 3])
        rows = list(range(size)) if indices is None else [index % size for index in indices]
        kept_count = len(rows) * fraction[0] // fraction[1]
        shards = partition_list(rows[:kept_count], world_size, layout, remainder, offset or 0)
        options = {"indices": indices, "fraction": fraction, "num_samples": num_samples, "offset": offset}
        samplers = make_rank_samplers(size, world_size, shuffle=False, layout=layout, remainder=remainder, **options)
        assert [list(sampler) for sampler in samplers] == [shard[:num_samples] for shard in shards]
        assert [len(sampler) for sampler in samplers] == [len(shard[:num_samples]) for shard in shards]


@pytest.mark.parametrize("layout", ["strided", "block"])
@pytest.mark.parametrize(("size", "world_size"), [(0, 2), (2, 5), (10, 4), (5001, 3)])
def test_each_row_appears_once_with_keep_or_before_num_real(size, world_size, layout):
    kept = make_rank_samplers(size, world_size, layout=layout, remainder="keep")
    wrapped = make_rank_samplers(size, world_size, layout=layout)
    for _ in range(2):
        assert sorted(row for sampler in kept for row in sampler) == list(range(size))
        assert sorted(row for sampler in wrapped for row in list(sampler)[: sampler.num_real]) == list(range(size))
    assert len(set(map(len, wrapped))) == 1


def test_under_keep_all_ranks_take_equally_many_steps():
    for size, world_size, batch_size in itertools.product(range(4, 30), (1, 2, 3, 4), (2, 3, 5)):
        samplers = [sampler.batch(batch_size) for sampler in make_rank_samplers(size, world_size, remainder="keep")]
        rank_batches = [list(sampler) for sampler in samplers]
        assert set(map(len, rank_batches)) == set(map(len, samplers)) == {-(-size // (world_size * batch_size))}
        assert all(0 < len(batch) <= batch_size for batches in rank_batches for batch in batches)
        assert sorted(row for batches in rank_batches for batch in batches for row in batch) == list(range(size))


@pytest.mark.parametrize(("size", "batch_size"), [(5, 1), (1, 4)])
def test_every_rank_raises_if_equal_step_counts_are_impossible(size, batch_size):
    for sampler in make_rank_samplers(size, 2, remainder="keep"):
        with pytest.raises(ValueError, match="equally many steps"):
            next(iter(sampler.batch(batch_size)))


def test_a_shuffled_fraction_keeps_its_rows_and_spans_the_data():
    sampler = ShardSampler(range(1000), fraction=(1, 10))
    epochs = []
    for epoch in range(2):
        sampler.set_epoch(epoch)
        epochs.append(list(sampler))
    assert epochs[0] != epochs[1]
    assert sorted(epochs[0]) == sorted(epochs[1])
    assert {row // 200 for row in epochs[0]} == set(range(5))
    assert sorted(ShardSampler(range(9), indices=torch.tensor([4, 4, -1]))) == [4, 4, 8]


@pytest.mark.parametrize("workers", [0, 1])
def test_iterations_reshuffle_until_set_epoch_pins_them(workers):
    def make_sampler_and_loader():
        sampler = ShardSampler(range(40), rank=1, world_size=2)
        return sampler, DataLoader(Numbers(40).project("n"), None, sampler=sampler, num_workers=workers)

    sampler, loader = make_sampler_and_loader()
    iter(sampler)
    first = collect_numbers(loader)
    second = collect_numbers(loader)
    assert first != second
    assert sorted(first) == sorted(second)
    sampler.set_epoch(0)
    assert collect_numbers(loader) == collect_numbers(loader) == first
    sampler.set_epoch(1)
    assert sorted(collect_numbers(loader)) != sorted(first)


def test_neither_a_partial_iteration_nor_global_seeds_make_shards_overlap():
    seen = []
    for rank, sampler in enumerate(make_rank_samplers(99, 3)):
        torch.manual_seed(rank)
        np.random.seed(rank)
        random.seed(rank)
        for _ in range(rank):
            next(iter(sampler))
        seen += sampler
    assert sorted(seen) == list(range(99))


def test_the_first_of_ten_billion_indices_takes_little_memory():
    tracemalloc.start()
    first = next(iter(ShardSampler(range(10**10), rank=3, world_size=8)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert type(first) is int and 0 <= first < 10**10
    assert peak < 5e6


def test_orders_differ_for_all_seeds_and_epochs():
    orders = set()
    for seed, epoch in itertools.product([0, 1, 2, 11, -1, 2**32, 2**32 + 1], [0, 1, 2, 11, 2**32]):
        sampler = ShardSampler(range(30), seed=seed)
        sampler.set_epoch(epoch)
        orders.add(tuple(sampler))
    assert len(orders) == 35


def test_duplicated_unshuffled_rows_are_rejected_as_soon_as_the_world_size_is_known(monkeypatch):
    message = r'remainder="keep".*exact evaluation.*remainder="wrap".*equal lengths'
    with pytest.raises(ValueError, match=message):
        ShardSampler(range(5), shuffle=False, rank=0, world_size=2)
    sampler = ShardSampler(range(5), shuffle=False)
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "2")
    for use_sampler in (len, lambda sampler: next(iter(sampler))):
        with pytest.raises(ValueError, match=message):
            use_sampler(sampler)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for size, options in ((4, {"shuffle": False}), (5, {}), (5, {"shuffle": False, "remainder": "wrap"})):
            list(ShardSampler(range(size), rank=0, world_size=2, **options))


def test_the_rank_comes_from_the_arguments_and_else_from_the_environment(monkeypatch):
    sampler = ShardSampler(range(6), shuffle=False)
    sampler_after_len = ShardSampler(range(6), shuffle=False)
    assert len(sampler_after_len) == 6
    monkeypatch.setenv("WORLD_SIZE", "3")
    with pytest.raises(RuntimeError, match="WORLD_SIZE is 3"):
        next(iter(sampler))
    monkeypatch.setenv("RANK", "1")
    assert isinstance(sampler, DistributedSampler)
    assert (list(sampler), sampler.rank, sampler.num_replicas) == ([1, 4], 1, 3)
    assert len(ShardSampler(range(6), world_size=1)) == 6
    assert list(ShardSampler(range(6), shuffle=False, rank=0, world_size=2)) == [0, 2, 4]
    with pytest.raises(RuntimeError, match=r"len\(\) was called at a world size of 1"):
        list(sampler_after_len)
    with pytest.raises(ValueError, match="world_size=2 needs a rank"):
        list(ShardSampler(range(6), world_size=2))


def test_data_that_changes_its_length_is_rejected():
    rows = [0, 1]
    sampler = ShardSampler(rows)
    rows.append(2)
    with pytest.raises(RuntimeError, match="had 2 rows and now has 3"):
        list(sampler)


@pytest.mark.parametrize(
    "options",
    [
        {"rank": 2, "world_size": 2},
        {"world_size": 0},
        {"indices": [5]},
        {"indices": [0.5]},
        {"fraction": 0.5},
        {"fraction": (3, 2)},
        {"num_samples": 0},
        {"layout": "rows"},
        {"remainder": "pad"},
        {"offset": 1, "remainder": "wrap"},
        {"offset": 3, "rank": 0, "world_size": 2},
        {"shuffle": "files"},
        {"seed": None},
        {"group": 3},
    ],
)
def test_the_error_names_the_invalid_argument(options):
    with pytest.raises((ValueError, TypeError, IndexError), match=next(iter(options))):
        ShardSampler(range(5), **options)
