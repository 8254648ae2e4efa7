"""Streams under ranks and loader workers."""

import random

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import torch_minddata as tmd
from torch_minddata.cli.corpora import save_lines
from torch_minddata.samplers import blocks

from ...helpers import Numbers, are_equal, collect_batches, collect_numbers, write_numbered_files


@pytest.fixture
def small_windows(monkeypatch):
    monkeypatch.setattr(blocks, "_SHUFFLE_WINDOW_BLOCKS", 3)
    monkeypatch.setattr(blocks, "_READ_AHEAD_BLOCKS", 2)


@pytest.mark.parametrize("suffix", [".txt", ".txt.gz"])
@pytest.mark.parametrize("shuffle", [False, True, "files"])
@pytest.mark.parametrize("sizes", [[9000], [5000, 0, 1, 2100, 700]], ids=["one file", "unequal files"])
def test_each_row_once_and_equal_steps_in_every_epoch(tmp_path, small_windows, suffix, shuffle, sizes):
    files = write_numbered_files(tmp_path, sizes, suffix)
    for world_size in (1, 2, 7):
        order_options = {"shuffle": shuffle, "world_size": world_size, "remainder": "keep"}
        streams = [tmd.TextFileDataset(files, rank=rank, **order_options).batch(257) for rank in range(world_size)]
        for _ in range(2):
            batches_by_rank = [list(stream) for stream in streams]
            rows = [n for rank_batches in batches_by_rank for n in collect_numbers(rank_batches)]
            assert sorted(rows) == list(range(sum(sizes)))
            step_counts = {len(rank_batches) for rank_batches in batches_by_rank}
            assert step_counts == {len(stream) for stream in streams} == {len(batches_by_rank[0])}


@pytest.mark.parametrize("num_workers", [1, 2, 3])
@pytest.mark.parametrize("batched", [False, True])
def test_each_row_once_for_ranks_and_workers(tmp_path, small_windows, num_workers, batched):
    files = write_numbered_files(tmp_path, [3000, 11])
    seen = []
    for rank in range(2):
        stream = tmd.TextFileDataset(files, shuffle=True, rank=rank, world_size=2, remainder="keep")
        if batched:
            loader = DataLoader(stream.batch(64), None, num_workers=num_workers)
        else:
            loader = DataLoader(stream, 64, num_workers=num_workers)
        seen += collect_numbers(loader)
    assert sorted(seen) == list(range(3011))


@pytest.mark.parametrize("drop_remainder", [False, True])
@pytest.mark.parametrize("num_workers", [0, 1, 3])
def test_len_is_exact_and_order_is_the_same_for_any_workers(num_workers, drop_remainder):
    def make_stream():
        return Numbers(23).project("n").stream(shuffle=True).batch(4, drop_remainder).repeat(2)

    loader = DataLoader(make_stream(), None, num_workers=num_workers)
    assert collect_batches(loader) == collect_batches(make_stream())
    assert len(loader) == len(collect_batches(make_stream())) == (10 if drop_remainder else 12)


@pytest.mark.parametrize(
    ("method", "persistent"), [("fork", False), ("fork", True), ("spawn", True), ("forkserver", False)]
)
def test_epochs_do_not_depend_on_the_start_method_or_persistent_workers(tmp_path, method, persistent):
    files = write_numbered_files(tmp_path, [150, 50])

    def load_epochs(**settings):
        stream = tmd.TextFileDataset(files, shuffle=True, rank=1, world_size=2).batch(8)
        loader = DataLoader(stream, None, **settings)
        orders = [collect_numbers(loader), collect_numbers(loader)]
        stream.set_epoch(5)
        return [*orders, collect_numbers(loader)]

    expected = load_epochs()
    assert sorted(expected[0]) == sorted(expected[1]) != sorted(expected[2])
    assert expected[0] != expected[1]
    assert load_epochs(num_workers=2, multiprocessing_context=method, persistent_workers=persistent) == expected


@pytest.mark.parametrize("persistent", [False, True])
def test_workers_agree_after_peeks_and_under_a_loader_with_a_constant_seed(persistent):
    stream = Numbers(60).project("n").stream(shuffle=True).batch(5)
    orders = set()
    loader = DataLoader(stream, None, num_workers=3, persistent_workers=persistent)
    for _ in range(3):
        torch.manual_seed(0)
        next(iter(loader))
        torch.manual_seed(0)
        orders.add(tuple(collect_numbers(loader)))
    assert [sorted(order) for order in orders] == [list(range(60))] * 3


def test_two_loaders_can_share_a_stream():
    stream = Numbers(60).project("n").stream(shuffle=True).batch(5)
    pairs = list(zip(*(DataLoader(stream, None, num_workers=2) for _ in range(2)), strict=True))
    assert [sorted(collect_numbers(loader_batches)) for loader_batches in zip(*pairs, strict=True)] == [
        list(range(60))
    ] * 2


@pytest.mark.parametrize("num_workers", [2, 3])
def test_filtered_streams_under_workers(num_workers):
    evens = Numbers(101).project("n").stream(shuffle=True).filter(lambda n: n % 2 == 0, "n")
    assert sorted(collect_numbers(DataLoader(evens.batch(4), None, num_workers=num_workers))) == list(range(0, 101, 2))
    assert sorted(collect_numbers(DataLoader(evens.take(7), 2, num_workers=num_workers))) == list(range(0, 14, 2))
    limited = Numbers(6).project("n").stream().filter(lambda n: n == 0, "n").repeat().take(22).batch(4)
    assert [len(batch) for batch in collect_batches(DataLoader(limited, None, num_workers=num_workers))] == [4] * 5 + [
        2
    ]


@pytest.mark.parametrize("width", [4, 700])
def test_the_shuffle_mixes_sorted_classes(tmp_path, width):
    labels = np.arange(100_000) * 397 // 100_000
    save_lines(tmp_path / "sorted.txt", (str(label).ljust(width) for label in labels))
    stream = tmd.TextFileDataset(tmp_path / "sorted.txt", shuffle=True).batch(256, drop_remainder=True)
    class_counts_of_full_shuffle = [len(set(random.Random(seed).sample(labels.tolist(), 256))) for seed in range(50)]
    assert np.mean([len(set(batch["text"])) for batch in stream]) > 0.8 * np.mean(class_counts_of_full_shuffle)


def test_compressed_files_are_mixed_with_each_other(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "_SHUFFLE_WINDOW_BLOCKS", 8)
    stream = tmd.TextFileDataset(write_numbered_files(tmp_path, [10_000] * 4, ".txt.gz"), shuffle=True).batch(256)
    assert {n // 10_000 for n in collect_numbers([next(iter(stream))])} == {0, 1, 2, 3}


@pytest.mark.parametrize("is_filtered", [False, True])
@pytest.mark.parametrize("remainder", [None, "drop"])
def test_skip_after_repeat_drops_the_rows_that_take_keeps(remainder, is_filtered):
    for rank in range(2):
        stream = Numbers(40).project("n").stream(rank=rank, world_size=2, remainder=remainder)
        stream = (stream.filter(lambda n: n % 3, "n") if is_filtered else stream).repeat()
        expected = [row["n"] for row in stream.take(20)]
        rows = [row["n"] for part in (stream.take(3), stream.skip(3).take(20)) for row in part]
        assert rows[:10] == expected


def test_skip_after_repeat_drops_the_rows_that_take_keeps_under_workers():
    stream = Numbers(60).project("n").stream().filter(lambda n: n % 5, "n").repeat()
    taken, following = (
        collect_numbers(DataLoader(part, 2, num_workers=3)) for part in (stream.take(10), stream.skip(10).take(18))
    )
    assert len(set(taken + following)) == 28


def test_an_uneven_skip_after_repeat_is_rejected_under_keep():
    stream = Numbers(40).stream(rank=0, world_size=2, remainder="keep").repeat().skip(3)
    with pytest.raises(ValueError, match="3 rows of a skip after repeat must divide among 2 ranks"):
        next(iter(stream))


def test_batches_sliced_from_one_read_of_tokenized_text_equal_separate_reads(tmp_path):
    save_lines(tmp_path / "words.txt", (" ".join(["a", "b", "c"][: 1 + n // 7 % 3]) for n in range(500)))
    steps = [tmd.text.WhitespaceTokenizer(), tmd.text.Lookup(tmd.text.Vocab.from_list(["a", "b", "c"]))]
    stream = tmd.TextFileDataset(tmp_path / "words.txt").map(steps)
    expected = list(DataLoader(stream.indexed().pad("text"), 7))
    assert are_equal(list(stream.batch(7).pad("text")), expected)
