"""A `DeviceQueue` resumes with the same rows and the same random numbers."""

import itertools

import pytest
import torch
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

import torch_minddata as tmd

from ..helpers import Numbers, save_and_load

ROW_COUNT = 23
EPOCH_COUNT = 3


def make_index_image(label):
    """Return an image whose pixels equal their indices, so that a crop reveals its random offset."""
    return torch.arange(1 << 16).view(1, 1, -1)


def make_random_dataset():
    """Add two random columns: one from a transform in `map`, and one from a transform in a user function."""
    nested_crop = tmd.vision.RandomCrop(1)
    data = Numbers(ROW_COUNT).map([make_index_image, tmd.vision.RandomCrop(1)], "label", "random")
    return data.map(lambda vector: nested_crop(make_index_image(0)), "vector", "nested_random")


def is_kept(row):
    return row["random"].item() % 3


def sum_numbers(batch):
    return batch["n"].sum().item()


LOADERS = {
    "sampler": lambda data, **options: DataLoader(data, 4, sampler=tmd.ShardSampler(data), **options),
    "drop_last": lambda data, **options: DataLoader(data, 4, sampler=tmd.ShardSampler(data), drop_last=True, **options),
    "batch sampler": lambda data, **options: DataLoader(
        data, batch_sampler=tmd.ShardSampler(data, rank=1, world_size=2, remainder="keep").batch(3), **options
    ),
    "buckets": lambda data, **options: DataLoader(
        data, batch_sampler=tmd.BucketBatchSampler(range(ROW_COUNT), max_padded=60), **options
    ),
    "weighted": lambda data, **options: DataLoader(
        data, 4, sampler=tmd.WeightedRandomSampler([1.0] * ROW_COUNT, ROW_COUNT), **options
    ),
    "stream": lambda data, **options: DataLoader(data.stream(shuffle=True), 4, **options),
    "stream, drop_last": lambda data, **options: DataLoader(data.stream(shuffle=True), 4, drop_last=True, **options),
    "batched stream": lambda data, **options: DataLoader(data.stream(shuffle=True).batch(4), None, **options),
    "filtered": lambda data, **options: DataLoader(data.stream(shuffle=True).filter(is_kept), 4, **options),
    "filtered, endless": lambda data, **options: DataLoader(
        data.stream(shuffle=True).filter(is_kept).repeat().take(24).batch(4), None, **options
    ),
}


def make_queue(loader_name, num_workers, seed=0, **options):
    torch.manual_seed(seed)
    device_crop = tmd.vision.RandomCrop(1)

    def append_random_number(batch):
        columns = [column.ravel().tolist() for column in batch.values()]
        return [*columns, device_crop(make_index_image(0)).item()]

    loader = LOADERS[loader_name](make_random_dataset(), num_workers=num_workers, **options)
    return tmd.DeviceQueue(loader, "cpu", transform=append_random_number)


def iter_epochs(queue, sets_epochs=True):
    """Yield each batch, and None at the end of each epoch."""
    first_epoch = queue.epoch if sets_epochs else 0
    for epoch in range(first_epoch, EPOCH_COUNT):
        if sets_epochs:
            queue.set_epoch(epoch)
        yield from queue
        yield None


def check_resuming(make_original, make_resumed, step_interval=1, sets_epochs=True):
    queue = make_original()
    states = [queue.state_dict()]
    items = []
    for item in iter_epochs(queue, sets_epochs):
        items.append(item)
        states.append(save_and_load(queue.state_dict()))
    device_random_numbers = {item[-1] for item in items if item}
    assert len(device_random_numbers) > 0.9 * (len(items) - EPOCH_COUNT)
    for stop_step in range(1, 2 * len(items) // EPOCH_COUNT, step_interval):
        queue = make_resumed()
        queue.load_state_dict(states[stop_step])
        expected = list(filter(None, items[stop_step:]))
        resumed_batches = filter(None, iter_epochs(queue, sets_epochs))
        assert list(itertools.islice(resumed_batches, len(expected))) == expected, stop_step


@pytest.mark.parametrize("sets_epochs", [True, False])
@pytest.mark.parametrize("loader_name", LOADERS)
def test_it_resumes_at_every_step_with_a_different_seed(loader_name, sets_epochs):
    check_resuming(
        lambda: make_queue(loader_name, 0), lambda: make_queue(loader_name, 0, seed=1), sets_epochs=sets_epochs
    )


@pytest.mark.parametrize(
    "loader_name, num_workers_before, num_workers_after",
    [("sampler", 2, 1), ("batched stream", 1, 2), ("stream, drop_last", 1, 1), ("filtered, endless", 2, 2)],
)
def test_it_resumes_with_workers(loader_name, num_workers_before, num_workers_after):
    check_resuming(
        lambda: make_queue(loader_name, num_workers_before),
        lambda: make_queue(loader_name, num_workers_after, seed=1, persistent_workers=True),
        step_interval=3,
    )


@pytest.mark.parametrize("num_workers", [0, 2])
def test_random_numbers_after_a_break_do_not_depend_on_prefetch(num_workers):
    def load_after_break(prefetch):
        queue = make_queue("sampler", num_workers, persistent_workers=num_workers > 0)
        queue.prefetch = prefetch
        next(iter(queue))
        return list(queue)

    assert load_after_break(1) == load_after_break(5)


def test_random_numbers_differ_by_batch_epoch_rank_and_queue(monkeypatch):
    loader = DataLoader(make_random_dataset(), 4, num_workers=2, persistent_workers=True)
    queue = tmd.DeviceQueue(loader, "cpu")
    batches = [*loader, *queue, *queue, *loader, *tmd.DeviceQueue(loader, "cpu")]
    random_values = [tuple(batch["random"].ravel().tolist()) for batch in batches]
    for rank in "01":
        monkeypatch.setenv("RANK", rank)
        monkeypatch.setenv("WORLD_SIZE", "2")
        random_values += [tuple(batch[1]) for batch in make_queue("sampler", 1)]
    assert len(set(random_values)) == len(random_values)


def test_a_state_after_set_epoch_is_the_start_of_that_epoch():
    queue = make_queue("sampler", 0)
    resumed = make_queue("sampler", 0)
    list(queue)
    queue.sampler.set_epoch(1)
    resumed.load_state_dict(queue.state_dict())
    assert list(resumed) == list(queue) != []


@pytest.mark.parametrize("num_workers", [0, 2])
def test_a_stateful_loader_resumes_from_its_state_dict(num_workers):
    def make_stateful_queue():
        torch.manual_seed(0)
        return tmd.DeviceQueue(StatefulDataLoader(range(20), 2, shuffle=True, num_workers=num_workers), "cpu")

    queue = make_stateful_queue()
    resumed = make_stateful_queue()
    iterator = iter(queue)
    next(iterator)
    resumed.load_state_dict(queue.state_dict())
    assert torch.cat(list(resumed)).tolist() == torch.cat(list(iterator)).tolist()


@pytest.mark.parametrize("num_workers", [0, 2])
def test_a_batched_stream_resumes_under_a_collate_fn_that_hides_the_row_count(num_workers):
    def make_summing_queue():
        stream = Numbers(ROW_COUNT).project("n").stream().batch(4)
        return tmd.DeviceQueue(DataLoader(stream, None, collate_fn=sum_numbers, num_workers=num_workers), "cpu")

    queue = make_summing_queue()
    resumed = make_summing_queue()
    assert list(itertools.islice(queue, 2)) == [6, 22]
    resumed.load_state_dict(queue.state_dict())
    assert list(resumed) == [38, 54, 70, 63]


class StreamWithOwnIterator(tmd.StreamDataset):
    def __iter__(self):
        return itertools.islice(super().__iter__(), 0, None, 2)


@pytest.mark.parametrize(
    "loader, hint",
    [
        (DataLoader(range(4), shuffle=True), "tmd.ShardSampler"),
        (DataLoader(range(4), sampler=tmd.ShardSampler(range(4)), num_workers=2, in_order=False), "in_order=True"),
        (DataLoader(StreamWithOwnIterator(Numbers(4)), 2), "StreamWithOwnIterator.__iter__ hides the rows"),
    ],
)
def test_a_loader_that_cannot_resume_raises_with_a_hint(loader, hint):
    with pytest.raises(TypeError, match=hint):
        tmd.DeviceQueue(loader, "cpu").state_dict()
