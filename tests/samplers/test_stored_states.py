"""Users' checkpoints depend on these orders. A change that fails here needs a new state version and a migration."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest

import torch_minddata as tmd

from ..helpers import Numbers, collect_numbers, write_numbered_files
from .stored_cases import ROW_COUNT, Run, create_cases, get_stored_path, resume_ranks

STORED_STATES_PATH = Path(__file__).with_name("states_v1.json")
LENGTHS = np.arange(500) * 7 % 101 + 1


def make_text_factory(suffix):
    return lambda directory, **rank_options: tmd.TextFileDataset(
        write_numbered_files(directory, [300_000, 900], suffix), shuffle=True, **rank_options
    )


FACTORIES = {
    "shard": lambda directory, **rank_options: tmd.ShardSampler(range(9000), seed=5, fraction=(2, 3), **rank_options),
    "shard, unpinned": lambda directory, **rank_options: tmd.ShardSampler(range(90), layout="block", **rank_options),
    "weighted": lambda directory, **rank_options: tmd.WeightedRandomSampler(LENGTHS, **rank_options),
    "weighted, once each": lambda directory, **rank_options: tmd.WeightedRandomSampler(
        LENGTHS, replacement=False, **rank_options
    ),
    "pk": lambda directory, **rank_options: tmd.PKSampler(LENGTHS, 2, **rank_options),
    "bucket": lambda directory, **rank_options: tmd.BucketBatchSampler(LENGTHS, max_padded=200, **rank_options),
    "stream": lambda directory, **rank_options: Numbers(5000).stream(shuffle=True, **rank_options),
    "text": make_text_factory(".txt"),
    "text, unpinned": make_text_factory(".txt"),
    "gzip": make_text_factory(".txt.gz"),
}


def get_first_items(iterable):
    items = list(itertools.islice(iterable, 8))
    return collect_numbers(items) if isinstance(items[0], dict) else items


@pytest.mark.parametrize("name", FACTORIES)
def test_a_stored_state_resumes_with_the_stored_items(name, tmp_path):
    stored = json.loads(STORED_STATES_PATH.read_text())[name]
    iterable = FACTORIES[name](tmp_path, rank=2, world_size=3)
    iterable.load_state_dict(stored["state"])
    assert get_first_items(iterable) == stored["next"]


CASES = {version: create_cases(version) for version in (1, 2)}
STORED = {version: json.loads(get_stored_path(version).read_text()) for version in CASES}


@pytest.mark.filterwarnings("ignore:.*set_vital")
@pytest.mark.parametrize(("version", "name"), [(version, name) for version in CASES for name in CASES[version]])
def test_a_stored_state_resumes_with_the_remaining_rows_of_its_release(version, name, tmp_path):
    stored = STORED[version][name]
    assert all(stored["remaining"])
    assert resume_ranks(CASES[version][name], json.dumps(stored["state"]), tmp_path) == stored["remaining"]


@pytest.mark.filterwarnings("ignore:.*set_vital")
@pytest.mark.parametrize("name", [name for name, case in CASES[1].items() if case.is_filtered])
def test_a_version_1_state_finishes_its_epoch_on_a_stream_that_is_now_stateless(name, tmp_path):
    stored = STORED[1][name]
    assert resume_ranks(CASES[1][name], json.dumps(stored["state"]), tmp_path, stateless=True) == stored["remaining"]


@pytest.mark.parametrize("name", ["weighted without replacement, drop, no set_epoch", "stream, drop, no set_epoch"])
def test_a_state_saved_after_resuming_from_version_1_keeps_that_order(name, tmp_path):
    stored = STORED[1][name]
    first, second = (Run(CASES[1][name], tmp_path, 1, 3) for _ in range(2))
    first.saver.load_state_dict(stored["state"])
    rows = first.read_rows(2)
    assert rows + second.resume(first.saver.state_dict(2)) == stored["remaining"][1]


def test_the_epoch_after_a_version_1_state_has_the_current_order(tmp_path):
    stored = STORED[1]["filtered"]
    first, second, reference = (Run(CASES[1]["filtered"], tmp_path, 0, 1, stateless=True) for _ in range(3))
    first.saver.load_state_dict(stored["state"])
    rows = first.read_rows(2)
    assert rows + second.resume(first.saver.state_dict(len(rows))) == stored["remaining"][0]
    for run in (second, reference):
        run.source.set_epoch(4)
    rows = second.read_rows()
    assert rows == reference.read_rows()
    assert sorted(rows) == [n for n in range(ROW_COUNT) if n % 3]
    assert second.saver.gather_state_dict()["order_version"] == 2


@pytest.mark.parametrize(
    ("size", "seed", "expected"),
    [
        (10, 0, [2, 6, 1, 0, 8, 5]),
        (10, 1, [4, 2, 5, 9, 0, 6]),
        (100000, 0, [19721, 4603, 51209, 55271, 56770, 84880]),
        (10000000000, 7, [6927891950, 6054751195, 1141831001, 7595557319, 826898313, 6239449936]),
    ],
)
def test_the_shuffled_order_is_unchanged(size, seed, expected):
    assert get_first_items(tmd.ShardSampler(range(size), seed=seed))[:6] == expected


def test_the_parts_of_a_split_are_unchanged():
    assert collect_numbers(Numbers(10).split([3, 7])[0]) == [3, 8, 5]
