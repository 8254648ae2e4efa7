"""Random sequences of iterating, saving and loading give every row once, or raise a documented error.

Set ORDER_MODEL_SCALE to multiply the number of sequences.
"""

import gzip
import itertools
import os

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.stateful import run_state_machine_as_test
from torch.utils.data import DataLoader

import torch_minddata as tmd

from .helpers import collect_numbers, write_numbered_files
from .order_model.cases import FILE_SIZES, Case
from .order_model.machine import OrderMachine


@pytest.fixture
def text_paths(tmp_path):
    paths = write_numbered_files(tmp_path, FILE_SIZES)
    compressed_path = paths[2].with_suffix(".txt.gz")
    compressed_path.write_bytes(gzip.compress(paths[2].read_bytes()))
    return [*paths[:2], compressed_path, *paths[3:]]


@pytest.mark.parametrize("family", ["sampler", "counted", "replay", "chunked"])
@pytest.mark.parametrize(("worker_counts", "example_count"), [([0], 60), ([2, 0, 3], 2)], ids=["local", "workers"])
def test_every_row_is_read_once_or_a_documented_error_is_raised(text_paths, family, worker_counts, example_count):
    configuration = settings(
        max_examples=example_count * int(os.environ.get("ORDER_MODEL_SCALE", "1")),
        stateful_step_count=10,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: OrderMachine(family, text_paths, worker_counts), settings=configuration)


@pytest.mark.parametrize(
    ("kind", "operation"), [("block", None), ("array", None), ("array", "replay_filter"), ("array", "stateless_filter")]
)
def test_state_after_a_short_last_batch_resumes_a_rank_with_more_rows_at_the_same_step(kind, operation):
    case = Case(kind, 11, False, "keep", 4, False, operation)
    owner, arguments = case.create_pipeline([], 1, 2)
    batches = list(itertools.islice(DataLoader(**arguments), 2))
    other_owner, other_arguments = case.create_pipeline([], 0, 2)
    expected = collect_numbers(list(DataLoader(**other_arguments))[len(batches) :])
    other_owner.load_state_dict(owner.state_dict(len(collect_numbers(batches))))
    other_owner.set_epoch(0)
    assert collect_numbers(DataLoader(**other_arguments)) == expected


def test_state_after_breaking_out_of_a_loop_does_not_describe_an_iteration_inside_it():
    sampler = tmd.ShardSampler(range(20))
    loader = DataLoader(range(20), 4, sampler=sampler)
    for step, _ in enumerate(loader):
        if step == 1:
            list(loader)
            break
    with pytest.raises(RuntimeError, match="2 iterations in different orders"):
        sampler.state_dict(8)
    with pytest.raises(RuntimeError, match="pass consumed"):
        sampler.state_dict()
