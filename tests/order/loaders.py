import itertools

import pytest
from torch.utils.data import DataLoader

import torch_minddata as tmd

from ..helpers import Numbers, collect_numbers

ROW_COUNT = 24
BATCH_SIZE = 4
ALL_ROWS = list(range(ROW_COUNT))
UNKNOWN_POSITION = r"consumed.*DeviceQueue.*StatefulDataLoader.*set_epoch\(epoch \+ 1\)"
KINDS = ["sampler", "rows", "batches", "filtered"]

ignore_torchdata_warning = pytest.mark.filterwarnings("ignore:.*set_vital")


def create_stream(row_count=ROW_COUNT, **order):
    return Numbers(row_count).project("n").stream(**{"shuffle": True, **order})


def is_below_row_count(n):
    return n < ROW_COUNT


def create_loader(kind, num_workers=0, **options):
    """Return a sampler or stream of `ALL_ROWS`, and a loader over it."""
    options["num_workers"] = num_workers
    if kind == "sampler":
        sampler = tmd.ShardSampler(ALL_ROWS)
        return sampler, DataLoader(Numbers(ROW_COUNT).project("n"), BATCH_SIZE, sampler=sampler, **options)
    stream = create_stream(ROW_COUNT + 7).filter(is_below_row_count, "n") if kind == "filtered" else create_stream()
    if kind == "rows":
        return stream, DataLoader(stream, BATCH_SIZE, **options)
    stream = stream.batch(BATCH_SIZE)
    return stream, DataLoader(stream, None, **options)


def read_steps(batches, step_count):
    return collect_numbers(itertools.islice(batches, step_count))


def read_epoch(kind, epoch, num_workers=0):
    """Return the rows of an uninterrupted epoch. Only those of a filtered stream depend on `num_workers`."""
    source, loader = create_loader(kind, num_workers if kind == "filtered" else 0)
    source.set_epoch(epoch)
    return collect_numbers(loader)


def save_state_after(kind, step_count, epoch=2, num_workers=0):
    source, loader = create_loader(kind, num_workers if kind == "filtered" else 0)
    if epoch is not None:
        source.set_epoch(epoch)
    iterator = iter(loader)
    state = source.state_dict(len(read_steps(iterator, step_count)))
    return state, collect_numbers(iterator)


def resume_epoch(kind, state, epoch=2, num_workers=0):
    source, loader = create_loader(kind, num_workers if kind == "filtered" else 0)
    source.load_state_dict(state)
    source.set_epoch(epoch)
    return collect_numbers(loader)
