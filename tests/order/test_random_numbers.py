"""Random numbers differ by epoch, batch, row and data-parallel rank, and by nothing else."""

import copy

import pytest
import torch
from torch.utils.data import DataLoader

import torch_minddata as tmd

from ..helpers import Numbers
from .loaders import ROW_COUNT

INDEX_IMAGE = torch.arange(1 << 18).view(1, 1, -1)  # a crop reveals its random offset


def create_random_dataset():
    """Column `n` holds the random numbers of a built-in transform, and `label` those of `torch.randint`."""
    torch.manual_seed(0)
    crop = tmd.vision.RandomCrop(1)
    data = Numbers(ROW_COUNT).project(["n", "label"]).map(lambda n: crop(INDEX_IMAGE).item(), "n")
    return data.map(lambda label: torch.randint(1 << 40, ()), "label")


def collect_column(batches, name):
    return [value for batch in batches for value in batch[name].tolist()]


def create_queue(num_workers=0, **order):
    data = create_random_dataset()
    return tmd.DeviceQueue(DataLoader(data, 4, sampler=tmd.ShardSampler(data, **order), num_workers=num_workers), "cpu")


@pytest.mark.parametrize("num_workers", [0, 1])
@pytest.mark.parametrize("uses_queue", [False, True])
@pytest.mark.parametrize("is_stream", [False, True])
def test_model_parallel_peers_get_equal_numbers_and_data_parallel_ranks_do_not(
    is_stream, uses_queue, num_workers, monkeypatch
):
    def read_numbers(global_rank):
        monkeypatch.setenv("RANK", str(global_rank))
        monkeypatch.setenv("WORLD_SIZE", "4")
        data = create_random_dataset()
        order = {"rank": global_rank // 2, "world_size": 2}
        if is_stream:
            loader = DataLoader(data.stream(**order), 4, num_workers=num_workers)
        else:
            loader = DataLoader(data, 4, sampler=tmd.ShardSampler(data, **order), num_workers=num_workers)
        batches = list(tmd.DeviceQueue(loader, "cpu") if uses_queue else loader)
        return collect_column(batches, "n") + (collect_column(batches, "label") if uses_queue else [])

    first, peer, other = map(read_numbers, range(3))
    assert first == peer
    assert len(set(first + other)) == 2 * len(first) >= ROW_COUNT


def test_a_deep_copy_of_a_transform_is_independent_of_it():
    def sample_offsets(transform):
        return [transform(INDEX_IMAGE).item() for _ in range(4)]

    torch.manual_seed(0)
    expected = sample_offsets(tmd.vision.RandomCrop(1))
    torch.manual_seed(0)
    original = tmd.vision.RandomCrop(1)
    first_copy, second_copy = copy.deepcopy(original), copy.deepcopy(original)
    copied_offsets = sample_offsets(first_copy) + sample_offsets(second_copy)
    assert sample_offsets(original) == expected
    assert len(set(expected + copied_offsets)) == 12


def test_a_queue_does_not_advance_the_global_generator_while_it_loads():
    queue = create_queue()
    queue.transform = lambda batch: {**batch, "noise": torch.rand(4)}
    iterator = iter(queue)
    batches = [next(iterator)]
    expected = torch.get_rng_state()
    batches += iterator
    assert torch.equal(torch.get_rng_state(), expected)
    assert len(set(collect_column(batches, "label"))) == len(set(collect_column(batches, "noise"))) == ROW_COUNT


@pytest.mark.parametrize("name", ["n", "label"])
def test_the_numbers_of_a_queue_differ_by_epoch_and_row_but_not_by_worker_count(name):
    queues = [create_queue(num_workers) for num_workers in (0, 2)]
    without_workers, with_workers = (collect_column([*queue, *queue], name) for queue in queues)
    assert without_workers == with_workers
    assert len(set(with_workers)) == 2 * ROW_COUNT


@pytest.mark.parametrize("num_workers", [0, 2])
def test_a_queue_resumes_the_numbers_of_torch_functions(num_workers):
    queue = create_queue(num_workers)
    iterator = iter(queue)
    next(iterator)
    resumed = create_queue(num_workers)
    resumed.load_state_dict(queue.state_dict())
    torch.manual_seed(1)
    assert collect_column(resumed, "label") == collect_column(iterator, "label")


@pytest.mark.parametrize("name", ["n", "label"])
def test_workers_forked_on_the_thread_of_a_queue_do_not_repeat_each_other(name):
    loader = DataLoader(create_random_dataset(), 4, num_workers=2, multiprocessing_context="fork")

    def load_twice():
        yield from loader
        yield from loader

    assert len(set(collect_column(tmd.DeviceQueue(load_twice(), "cpu"), name))) == 2 * ROW_COUNT
