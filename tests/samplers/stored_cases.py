"""The pipelines whose states are stored. `python -m tests.samplers.stored_cases VERSION` writes them as JSON.

Run it with the release that writes that state version, since it also records the rows that this release resumes with.
The version 1 states come from commit 373123e.
"""

import itertools
import json
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

import torch_minddata as tmd

from ..helpers import Numbers, collect_numbers, write_numbered_files

ROW_COUNT = 59
WEIGHTS = np.arange(ROW_COUNT) * 7 % 13 + 1


def create_stream(**order):
    return Numbers(ROW_COUNT).project("n").stream(shuffle=True, **order)


def create_filtered(filter_options, **order):
    return create_stream(**order).filter(lambda n: n % 3, "n", **filter_options)


def create_chunked_text(directory, **order):
    files = write_numbered_files(directory, [40, 0, 19])
    stream = tmd.TextFileDataset(files, shuffle=True, remainder="keep", **order)
    return stream.filter(lambda text: int(text) % 3, "text", stateless=True).batch(4)


SAMPLERS = {
    "shard": lambda **order: tmd.ShardSampler(range(ROW_COUNT), **order),
    "block": lambda **order: tmd.ShardSampler(range(ROW_COUNT), layout="block", **order),
    "batched": lambda **order: tmd.ShardSampler(range(ROW_COUNT), **order).batch(4),
    "weighted": lambda **order: tmd.WeightedRandomSampler(WEIGHTS, **order),
    "weighted without replacement": lambda **order: tmd.WeightedRandomSampler(WEIGHTS, 41, False, **order),
    "pk": lambda **order: tmd.PKSampler(np.arange(ROW_COUNT) % 14, 2, **order),
    "bucket": lambda **order: tmd.BucketBatchSampler(WEIGHTS, 3, **order),
}


@dataclass(frozen=True)
class Case:
    """`create_source` takes `directory`, `filter_options` and the order keywords, and returns a sampler or stream.

    With `epoch=None` the state is saved in the third iteration without `set_epoch`. `saver` is the object whose state
    is stored: "source", "queue" or "stateful". Unless `is_gathered`, the state is that of rank 0.
    """

    create_source: Callable
    world_size: int = 1
    resumed_world_size: int = 1
    epoch: int | None = 3
    saver: str = "source"
    batch_size: int | None = None
    num_workers: int = 0
    step_counts: tuple[int, ...] = (3, 3, 3)
    is_filtered: bool = False
    is_gathered: bool = False


class Run:
    """One rank of a case."""

    def __init__(self, case, directory, rank, world_size, **filter_options):
        self.case = case
        self.source = source = case.create_source(directory, filter_options, rank=rank, world_size=world_size)
        loader_type = StatefulDataLoader if case.saver == "stateful" else DataLoader
        options = {"batch_size": case.batch_size, "num_workers": case.num_workers}
        if isinstance(source, tmd.StreamDataset):
            self.loader = loader_type(source, **options)
        else:
            self.loader = loader_type(Numbers(ROW_COUNT).project("n"), sampler=source, **options)
        if case.saver == "queue":
            self.loader = tmd.DeviceQueue(self.loader, "cpu")
        elif case.saver == "source" and not isinstance(source, tmd.StreamDataset):
            self.loader = source
        self.saver = source if case.saver == "source" else self.loader

    def read_rows(self, step_count=None):
        self._iterator = iter(self.loader)
        items = list(itertools.islice(self._iterator, step_count))
        if items and isinstance(items[0], dict):
            return collect_numbers(items)
        return np.hstack(items).tolist() if items else []

    def begin_saved_iteration(self):
        if self.case.epoch is None:
            self.read_rows()
            self.read_rows()
        else:
            self.source.set_epoch(self.case.epoch)

    def resume(self, state):
        self.saver.load_state_dict(state)
        if self.case.epoch is not None:
            self.source.set_epoch(self.case.epoch)
        return self.read_rows()


def bind_source(create, **options):
    return lambda directory, filter_options, **order: create(**options, **order)


def bind_filtered(derive, **options):
    return lambda directory, filter_options, **order: derive(create_filtered(filter_options, **options, **order))


def bind_chunked(derive, **options):
    return lambda directory, filter_options, **order: derive(create_filtered({"stateless": True}, **options, **order))


def create_cases(version):
    rows = bind_source(create_stream)
    batches = bind_source(lambda **order: create_stream(**order).batch(4))
    filtered = bind_filtered(lambda stream: stream.batch(4))
    endless = bind_filtered(lambda stream: stream.repeat().take(64).batch(4))
    cases = {}
    for name, create in {**SAMPLERS, "stream": create_stream}.items():
        cases[name] = Case(bind_source(create), 2, 3)
        dropping = Case(bind_source(create, remainder="drop"), 3, 3, epoch=None)
        cases[f"{name}, drop, no set_epoch"] = dropping
        cases[f"{name}, drop, no set_epoch, other world size"] = replace(dropping, resumed_world_size=2)
    cases |= {
        "stream of batches, 2 workers": Case(batches, 2, 3, num_workers=2),
        "repeated stream": Case(bind_source(lambda **order: create_stream(**order).repeat(2).batch(4)), 2, 3),
        "filtered": Case(filtered, is_filtered=True),
        "filtered, no set_epoch": Case(filtered, epoch=None, is_filtered=True),
        "filtered, endless, 2 ranks": Case(endless, 2, 2, is_filtered=True),
        "filtered, endless, 2 workers": Case(endless, num_workers=2, is_filtered=True),
        "queue, sampler": Case(bind_source(SAMPLERS["shard"]), 2, 3, saver="queue", batch_size=4),
        "queue, rows": Case(rows, saver="queue", batch_size=4),
        "queue, batches, 2 workers": Case(batches, saver="queue", num_workers=2),
        "queue, filtered": Case(filtered, saver="queue", is_filtered=True),
        "queue, endless, 2 workers": Case(endless, saver="queue", num_workers=2, is_filtered=True),
    }
    for num_workers in (0, 2):
        options = {"saver": "stateful", "num_workers": num_workers}
        cases |= {
            f"stateful, sampler, {num_workers} workers": Case(bind_source(SAMPLERS["shard"]), batch_size=4, **options),
            f"stateful, rows, {num_workers} workers": Case(rows, batch_size=4, **options),
            f"stateful, batches, {num_workers} workers": Case(batches, **options),
            f"stateful, filtered, {num_workers} workers": Case(filtered, is_filtered=True, **options),
        }
    if version == 1:
        return cases
    chunked = bind_chunked(lambda stream: stream.batch(4), remainder="keep")
    gathered = {"world_size": 2, "resumed_world_size": 3, "step_counts": (1, 3), "is_gathered": True}
    return cases | {
        "filtered, 2 workers": Case(filtered, num_workers=2),
        "chunked": Case(chunked),
        "chunked, no set_epoch, 2 ranks": Case(chunked, 2, 2, epoch=None),
        "chunked, 2 workers": Case(chunked, num_workers=2),
        "chunked text": Case(lambda directory, filter_options, **order: create_chunked_text(directory, **order)),
        "stateful, chunked, 2 workers": Case(chunked, saver="stateful", num_workers=2),
        "gathered, sampler": Case(bind_source(SAMPLERS["shard"], remainder="keep"), **gathered),
        "gathered, stream": Case(bind_source(create_stream, remainder="keep"), **gathered),
        "gathered, chunked": Case(chunked, **gathered),
        "gathered, queue": Case(chunked, saver="queue", **gathered),
    }


def get_stored_path(version):
    return Path(__file__).with_name(f"remaining_rows_v{version}.json")


def gather_in_one_process(gather_by_rank):
    """Call the `gather_state_dict` of each rank, with a list in place of the collective."""
    outcomes = []

    def append_outcome(compute, rank_resolver, group):
        outcomes.append(compute())
        return outcomes if len(outcomes) == len(gather_by_rank) else outcomes[:1]

    with mock.patch("torch_minddata.samplers.checkpointing.gather_by_rank", append_outcome):
        return [gather() for gather in gather_by_rank][-1]


def save_state(case, directory):
    gather_by_rank = []
    for rank in range(case.world_size):
        run = Run(case, directory, rank, case.world_size)
        run.begin_saved_iteration()
        consumed = len(run.read_rows(case.step_counts[rank]))
        options = {"consumed": consumed} if case.saver == "source" else {}
        if not case.is_gathered:
            return run.saver.state_dict(**options)
        gather_by_rank.append(lambda run=run, options=options: run.saver.gather_state_dict(**options))
    return gather_in_one_process(gather_by_rank)


def resume_ranks(case, state_json, directory, **filter_options):
    world_size = case.resumed_world_size
    runs = [Run(case, directory, rank, world_size, **filter_options) for rank in range(world_size)]
    return [run.resume(json.loads(state_json)) for run in runs]


def write_stored_states(version, directory):
    lines = []
    for name, case in create_cases(version).items():
        torch.manual_seed(0)
        state = save_state(case, directory)
        entry = {"state": state, "remaining": resume_ranks(case, json.dumps(state), directory)}
        lines.append(f" {json.dumps(name)}: {json.dumps(entry)}")
    get_stored_path(version).write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        write_stored_states(int(sys.argv[1]), Path(temporary_directory))
