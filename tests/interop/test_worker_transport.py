import gc
import multiprocessing
import pickle
import sys
from pathlib import Path

import pytest
import torch
from torch.utils.data import DataLoader, default_collate

from ..helpers import Numbers, are_equal

DTYPES = [torch.bool, torch.uint8, torch.uint16, torch.int64, torch.bfloat16, torch.float64, torch.complex64]


def make_mixed_dataset(row_size):
    def make_columns(batch):
        numbers = batch["n"].tolist()
        return {
            **{str(dtype): batch["n"][:, None].repeat(1, row_size).to(dtype) for dtype in DTYPES},
            "ragged": [torch.full((n % 3, row_size), n) for n in numbers],
            "single": [torch.tensor(n) for n in numbers],
            "mixed": [torch.ones(2) if n % 2 else torch.ones(2).int() for n in numbers],
            "strided": batch["n"][:, None].repeat(1, 4)[:, ::2],
            "empty": torch.empty(len(numbers), 0),
            "text": list(map(str, numbers)),
        }

    return Numbers(41).map_batch(make_columns)


@pytest.mark.parametrize("row_size", [3, 20_000])
@pytest.mark.parametrize("as_tuples", [False, True])
def test_retained_batches_equal_those_without_workers(row_size, as_tuples):
    data = make_mixed_dataset(row_size).tuples() if as_tuples else make_mixed_dataset(row_size)
    for source, batch_size in ((data, 4), (data.stream().batch(4), None)):
        expected = list(DataLoader(source, batch_size))
        loader = DataLoader(source, batch_size, num_workers=2, persistent_workers=True)
        next(iter(loader))
        actual = list(loader)
        assert are_equal(actual, expected)
        assert list(map(type, actual)) == list(map(type, expected))


def test_a_collate_function_may_edit_and_pickle_its_batch():
    def collate(rows):
        batch = default_collate(rows)
        batch["weight"] = torch.ones(2, requires_grad=True)
        batch["copy"] = pickle.dumps({"n": default_collate(rows)})
        del batch["label"]
        return batch

    (batch,) = DataLoader(Numbers(2), 2, num_workers=1, collate_fn=collate, multiprocessing_context="fork")
    assert list(batch) == ["n", "vector", "weight", "copy"] and batch["weight"].requires_grad
    assert b"torch_minddata" not in batch["copy"]


def test_loading_continues_when_shared_memory_is_full(monkeypatch):
    def raise_no_space(tensor):
        raise RuntimeError("No space left on device")

    monkeypatch.setattr(torch.Tensor, "share_memory_", raise_no_space)
    data = make_mixed_dataset(100_000).project("torch.int64")
    assert are_equal(
        list(DataLoader(data, 8, num_workers=1, multiprocessing_context="fork")), list(DataLoader(data, 8))
    )


def make_large_dataset(row_count):
    return Numbers(row_count).map_batch(
        lambda batch: {"n": batch["n"], "large": batch["n"][:, None].repeat(1, 1 << 17)}
    )


def count_shared_memory_maps():
    gc.collect()
    return Path("/proc/self/maps").read_text().count("/dev/shm/torch_")


def test_a_view_of_a_shared_buffer_outlives_its_batch_and_its_loader():
    loader = DataLoader(make_large_dataset(60), 2, num_workers=2)
    views = [batch["large"][1, -3:].numpy() for batch in loader if batch["n"][0] % 4 or batch["n"][0] > 20]
    del loader
    assert [row.tolist() for row in views] == [[n + 1] * 3 for n in range(0, 60, 2) if n % 4 or n > 20]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_buffers_are_reused_and_unmapped_when_the_workers_exit():
    initial_map_count = count_shared_memory_maps()
    labels = []
    map_counts = []
    for batch in DataLoader(make_large_dataset(100), 2, num_workers=2):
        labels.append(batch["n"])
        map_counts.append(Path("/proc/self/maps").read_text().count("/dev/shm/torch_") - initial_map_count)
    del batch
    assert 0 < max(map_counts) <= 12 and count_shared_memory_maps() == initial_map_count
    assert torch.cat(labels).tolist() == list(range(100))


def test_a_forked_child_keeps_a_batch_that_its_parent_drops():
    context = multiprocessing.get_context("fork")
    batches = iter(DataLoader(make_large_dataset(40), 2, num_workers=1))
    dropped = context.Event()

    def exit_with_maximum(rows):
        if dropped.wait(60):
            sys.exit(int(rows.numpy().max()))

    child = context.Process(target=exit_with_maximum, args=(next(batches)["large"],))
    child.start()
    assert sum(1 for _ in batches) == 19
    dropped.set()
    child.join()
    assert child.exitcode == 1


def make_channels_last_images(batch):
    images = torch.arange(60, dtype=torch.bfloat16).view(1, 3, 4, 5) + batch["n"].view(-1, 1, 1, 1)
    return {"image": images.contiguous(memory_format=torch.channels_last)}


def test_a_channels_last_column_keeps_its_layout_in_the_workers_buffer():
    data = Numbers(4).map_batch(make_channels_last_images)
    (batch,) = DataLoader(data, 4, num_workers=1)
    assert batch["image"].is_contiguous(memory_format=torch.channels_last)
    assert not batch["image"].is_shared()  # as it would be after PyTorch's own transport
    assert are_equal(batch, data[:])
