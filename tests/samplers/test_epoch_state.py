"""Resuming, for every sampler type."""

import itertools
import random

import numpy as np
import pytest
from torch.utils.data import DataLoader, DistributedSampler
from torchdata.stateful_dataloader import StatefulDataLoader

import torch_minddata as tmd

from ..helpers import Numbers, collect_numbers, save_and_load
from .test_shard import partition_list

SAMPLER_FACTORIES = {
    "strided": lambda **order: tmd.ShardSampler(range(25), **order),
    "block": lambda **order: tmd.ShardSampler(range(25), layout="block", fraction=(4, 5), num_samples=8, **order),
    "batched": lambda **order: tmd.ShardSampler(range(25), remainder="keep", **order).batch(3),
    "dropping": lambda **order: tmd.ShardSampler(range(25), **order).batch(3, drop_remainder=True),
    "weighted": lambda **order: tmd.WeightedRandomSampler(np.arange(25), **order),
    "pk": lambda **order: tmd.PKSampler(np.arange(25) % 7, 3, **order),
    "bucket": lambda **order: tmd.BucketBatchSampler(np.arange(25), max_padded=60, remainder="keep", **order),
}


@pytest.fixture(params=SAMPLER_FACTORIES)
def make_sampler(request):
    return lambda **order: SAMPLER_FACTORIES[request.param](**{"rank": 1, "world_size": 2, **order})


def count_samples(items):
    return sum(len(item) if isinstance(item, list) else 1 for item in items)


def list_epoch(make_sampler, epoch):
    sampler = make_sampler()
    sampler.set_epoch(epoch)
    return list(sampler)


@pytest.mark.parametrize("pinned", [False, True])
def test_resuming_at_any_step_gives_the_same_tail(make_sampler, pinned):
    original = make_sampler()
    list(original)
    if pinned:
        original.set_epoch(4)
    expected = list(original)
    for first, second in itertools.combinations_with_replacement(range(len(expected)), 2):
        resumed = make_sampler()
        resumed_twice = make_sampler()
        resumed.load_state_dict(save_and_load(original.state_dict(count_samples(expected[:first]))))
        assert len(resumed) == len(expected)
        assert list(resumed) == expected[first:]
        resumed_twice.load_state_dict(resumed.state_dict(count_samples(expected[first:second])))
        assert list(resumed_twice) == expected[second:]
    assert list(resumed_twice) == list(original)


def test_no_skipped_row_is_read():
    data = Numbers(100)
    sampler = tmd.ShardSampler(data)
    rows = list(sampler)
    sampler.load_state_dict(sampler.state_dict(70))
    assert collect_numbers(DataLoader(data, 8, sampler=sampler)) == data.rows_read == rows[70:]


@pytest.mark.parametrize("when", ["after the last batch", "after exhaustion"])
@pytest.mark.parametrize("set_epoch", ["before", "after", "never", "same epoch before", "same epoch after"])
def test_a_state_from_the_end_of_an_iteration_loses_no_epoch(make_sampler, when, set_epoch):
    original = make_sampler()
    resumed = make_sampler()
    original.set_epoch(2)
    items = list(original if when == "after exhaustion" else itertools.islice(original, len(original)))
    state = original.state_dict(None if when == "after exhaustion" else count_samples(items))
    epoch = 2 if "same" in set_epoch else 3
    if "before" in set_epoch:
        resumed.set_epoch(epoch)
    resumed.load_state_dict(state)
    if "after" in set_epoch:
        resumed.set_epoch(epoch)
    if epoch == 2:
        assert list(resumed) == []
        resumed.set_epoch(3)
    assert list(resumed) == list_epoch(make_sampler, 3)


def test_the_start_of_an_iteration_needs_a_count_only_after_it_has_begun(make_sampler):
    original = make_sampler()
    original.set_epoch(2)
    states = [original.state_dict(), original.state_dict(0)]
    next(iter(original))
    with pytest.raises(RuntimeError, match=r"consumed.*DeviceQueue.*StatefulDataLoader"):
        original.state_dict()
    for state in [*states, original.state_dict(0)]:
        resumed = make_sampler()
        resumed.set_epoch(0)
        resumed.load_state_dict(state)
        assert resumed.epoch == 2
        assert list(resumed) == list_epoch(make_sampler, 2)


@pytest.mark.parametrize("persistent", [False, True])
def test_an_iteration_is_not_finished_while_the_loader_holds_its_last_batches(persistent):
    sampler = tmd.ShardSampler(range(10))
    loader = DataLoader(range(10), 3, sampler=sampler, num_workers=2, persistent_workers=persistent)
    finished_by_step = []
    consumed = 0
    for batch in loader:
        consumed += len(batch)
        finished_by_step.append(sampler.state_dict(consumed)["finished"])
        with pytest.raises(RuntimeError, match="not known to be complete"):
            sampler.state_dict()
    assert finished_by_step == [False, False, False, True]
    assert sampler.state_dict()["finished"]
    next(iter(loader))
    assert not sampler.state_dict(3)["finished"]
    with pytest.raises(RuntimeError, match="not known to be complete"):
        sampler.state_dict()


@pytest.mark.filterwarnings("ignore:.*set_vital")
@pytest.mark.parametrize("workers", [0, 1])
def test_an_iteration_ends_with_the_last_batch_that_drop_last_leaves(workers):
    def make_loader(loader_type):
        return loader_type(
            Numbers(10).project("n"), 4, sampler=tmd.ShardSampler(range(10)), drop_last=True, num_workers=workers
        )

    original = make_loader(DataLoader)
    resumed = make_loader(DataLoader)
    resumed.sampler.load_state_dict(original.sampler.state_dict(len(collect_numbers(original))))
    second_iteration = collect_numbers(original)
    assert collect_numbers(resumed) == second_iteration
    original = make_loader(StatefulDataLoader)
    resumed = make_loader(StatefulDataLoader)
    resumed.load_state_dict([original.state_dict() for _ in original][-1])
    assert collect_numbers(resumed) == second_iteration


def test_the_state_is_the_same_on_every_rank(make_sampler):
    samplers = [make_sampler(rank=rank) for rank in range(2)]
    rank_items = [list(sampler) for sampler in samplers]
    for step in range(len(rank_items[0]) + 1):
        states = [
            sampler.state_dict(count_samples(items[:step])) for sampler, items in zip(samplers, rank_items, strict=True)
        ]
        assert states[0] == states[1]


def test_an_earlier_epoch_discards_a_loaded_position_with_a_warning():
    sampler = tmd.ShardSampler(range(9))
    sampler.set_epoch(2)
    list(sampler)
    sampler.load_state_dict(sampler.state_dict(4))
    assert sampler.epoch == 2
    with pytest.warns(UserWarning, match="continue from epoch 2"):
        sampler.set_epoch(0)
    assert list(sampler) == list(tmd.ShardSampler(range(9)))


@pytest.mark.parametrize("seed", range(10))
def test_changing_the_world_size_equals_a_list_model(seed):
    rng = random.Random(seed)
    for _ in range(60):
        size = rng.randrange(60)
        options = {"layout": rng.choice(["strided", "block"]), "remainder": rng.choice(["wrap", "drop", "keep"])}
        remaining_rows = list(tmd.ShardSampler(range(size)))
        state = None
        for world_size in rng.sample(range(1, 7), 4):
            shards = partition_list(remaining_rows, world_size, **options)
            consumed = rng.randint(0, max(0, min(map(len, shards)) - 1))
            for rank in range(world_size):
                sampler = tmd.ShardSampler(range(size), rank=rank, world_size=world_size, **options)
                sampler.set_epoch(0)
                if state:
                    sampler.load_state_dict(state)
                assert list(sampler) == shards[rank]
            if not any(shards):
                break
            state = sampler.state_dict(consumed)
            padding = -len(remaining_rows) % world_size if options["remainder"] == "wrap" else 0
            real_shards = partition_list(remaining_rows + [None] * padding, world_size, **options)
            consumed_rows = {row for shard in real_shards for row in shard[:consumed]}
            remaining_rows = [row for row in remaining_rows if row not in consumed_rows]


@pytest.mark.parametrize("earlier_iterations", [0, 2])
@pytest.mark.parametrize(
    "sampler_factory",
    [
        lambda **order: tmd.ShardSampler(range(120), **order).batch(4),
        lambda **order: tmd.ShardSampler(range(120), layout="block", **order).batch(4),
        lambda **order: tmd.WeightedRandomSampler(np.arange(120) + 1, replacement=False, **order).batch(4),
        lambda **order: tmd.PKSampler(np.arange(120) // 2, 2, **order).batch(4),
        lambda **order: tmd.BucketBatchSampler(np.arange(120), 5, **order),
    ],
)
def test_each_row_appears_once_when_resuming_from_four_ranks_to_two_to_three(sampler_factory, earlier_iterations):
    seen = []
    state = None
    for world_size, steps in ((4, 2), (2, 3), (3, None)):
        for rank in range(world_size):
            sampler = sampler_factory(rank=rank, world_size=world_size, remainder="keep")
            if state is None:
                for _ in range(earlier_iterations):
                    list(sampler)
            else:
                sampler.load_state_dict(state)
            consumed_rows = [row for batch in itertools.islice(sampler, steps) for row in batch]
            seen += consumed_rows
        state = sampler.state_dict(len(consumed_rows))
    assert sorted(seen) == list(range(120))


def test_a_mismatched_state_is_rejected_with_both_values():
    sampler = tmd.ShardSampler(range(10), seed=1)
    list(sampler)
    state = sampler.state_dict(3)
    with pytest.raises(ValueError, match="rows is 10 saved but 11 here; seed is 1 saved but 2 here"):
        tmd.ShardSampler(range(11), seed=2).load_state_dict(state)
    with pytest.raises(ValueError, match="kind is 'ShardSampler' saved but 'PKSampler' here"):
        tmd.PKSampler([0] * 10, 1, seed=1).load_state_dict(state)
    with pytest.raises(ValueError, match="format version 3"):
        sampler.load_state_dict({**state, "version": 3})
    with pytest.raises(ValueError, match="not the state"):
        sampler.load_state_dict({"model": {}})
    with pytest.raises(ValueError, match="consumed is 11"):
        sampler.state_dict(11)


def test_every_sampler_is_a_distributed_sampler(make_sampler):
    assert isinstance(getattr(make_sampler(), "sampler", make_sampler()), DistributedSampler)


@pytest.mark.filterwarnings("ignore:.*set_vital")
@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("pinned", [False, True])
def test_stateful_dataloader_resumes_at_the_saved_step(make_sampler, pinned, workers):
    def iter_steps(state, first_epoch):
        sampler = make_sampler()
        is_batch_sampler = isinstance(next(iter(make_sampler())), list)
        options = {"batch_sampler": sampler} if is_batch_sampler else {"sampler": sampler, "batch_size": 2}
        loader = StatefulDataLoader(Numbers(25).project("n"), num_workers=workers, **options)
        loader.load_state_dict(state)
        for epoch in range(first_epoch, 3):
            if pinned:
                sampler.set_epoch(epoch)
            for batch in loader:
                yield collect_numbers([batch]), epoch, save_and_load(loader.state_dict())
            yield None, epoch + 1, save_and_load(loader.state_dict())

    steps = list(iter_steps({}, 0))
    epoch_steps = [step for step, (_, epoch, _) in enumerate(steps) if epoch == 1]
    for step, epoch in ((epoch_steps[0], 1), (epoch_steps[2], 1), (epoch_steps[-1], 2), (epoch_steps[-1] + 1, 2)):
        resumed = [batch for batch, _, _ in iter_steps(steps[step][2], epoch) if batch]
        assert resumed == [batch for batch, _, _ in steps[step + 1 :] if batch]
