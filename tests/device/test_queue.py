import collections
import dataclasses
import multiprocessing
import signal
import threading
import time
import traceback

import pytest
import torch
from torch.nn.utils.rnn import pack_sequence
from torch.utils.data import DataLoader, DistributedSampler

import torch_minddata as tmd
from torch_minddata import DETensor, DeviceQueue
from torch_minddata.device.transfer import find_tensors

from ..helpers import DEVICES, Numbers, are_equal, collect_batches, start_python, wait_for_output

Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass(frozen=True)
class Record:
    values: object
    name: str


class ObjectWithToMethod:
    def __init__(self, tensor):
        self.parts = {"tensor": tensor, "self": self}

    def to(self, device):
        return ObjectWithToMethod(self.parts["tensor"].to(device))


def make_nested_batch():
    return {
        "tuple": (torch.arange(3), ["a", "b"], None),
        "pair": Pair(Record([torch.ones(2), torch.ones(0)], "record"), DETensor(torch.ones(1))),
        "mapping": collections.UserDict(x=torch.ones(2, 3).t()),
        "packed": pack_sequence([torch.ones(2), torch.ones(1)]),
        "object": ObjectWithToMethod(torch.ones(1)),
    }


def list_prefetch_threads():
    return [thread for thread in threading.enumerate() if thread.name == "DeviceQueue"]


@pytest.mark.parametrize("device", [*DEVICES, "meta"])
def test_nested_containers_move_to_the_device_and_keep_their_types(device):
    original = make_nested_batch()
    (batch,) = DeviceQueue([original], device)
    assert batch["tuple"][1:] == (["a", "b"], None) and batch["pair"].first.name == "record"
    assert [type(value) for value in batch.values()] == [type(value) for value in original.values()]
    assert type(batch["pair"].second) is DETensor
    moved_tensors = [tensor for tensor in find_tensors(batch) if tensor is not batch["packed"].batch_sizes]
    assert [tensor.device.type for tensor in moved_tensors] == [device] * 7
    assert batch["packed"].batch_sizes.is_cpu and all(tensor.is_cpu for tensor in find_tensors(original))


@pytest.mark.parametrize("device", DEVICES)
def test_checksums_hold_under_a_slow_consumer_that_drops_its_references(device):
    size = 1 << 22 if device == "cuda" else 1 << 10
    source = ((torch.full((size,), n), DETensor(torch.full((size,), n))) for n in range(40))
    sums = []
    with torch.cuda.stream(torch.cuda.Stream() if device == "cuda" else None):
        for batch in DeviceQueue(source, device, prefetch=3, transform=lambda batch: (batch[0] * 2, batch[1])):
            if device == "cuda":
                torch.cuda._sleep(20_000_000)  # the sums below run long after the batch is dropped
            sums.append(batch[0].sum() + torch.sum(batch[1]))
            del batch
        assert torch.stack(sums).tolist() == [3 * n * size for n in range(40)]


@pytest.mark.parametrize("device", DEVICES)
def test_transforms_on_the_device_match_those_on_the_host(device, data_dir):
    def load_images(device):
        torch.manual_seed(0)
        crop = tmd.vision.RandomCrop(96, 4)
        flip = tmd.vision.RandomHorizontalFlip()

        def augment(batch):
            assert (batch["image"].dtype, batch["image"].device.type) == (torch.uint8, device)
            return tmd.vision.Normalize(0.5, 0.25)(flip(crop(batch["image"])))

        return torch.cat(list(DeviceQueue(DataLoader(tmd.STL10Dataset(data_dir), 16), device, transform=augment)))

    images = load_images(device)
    torch.testing.assert_close(images.cpu(), load_images("cpu"))
    assert not torch.allclose(images.cpu(), tmd.STL10Dataset(data_dir)[:]["image"] / 255 * 4 - 2, atol=0.01)


def test_the_default_device_follows_the_local_rank(monkeypatch):
    assert DeviceQueue([]).device.type == ("cuda" if torch.cuda.is_available() else "cpu")
    for name, value in {"is_available": True, "device_count": 4, "current_device": 0}.items():
        monkeypatch.setattr(torch.cuda, name, lambda value=value: value)
    monkeypatch.setenv("LOCAL_RANK", "3")
    assert DeviceQueue([]).device == torch.device("cuda", 3)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(ValueError, match="no GPU"):
        DeviceQueue([], "cuda")


def test_it_loads_during_the_step_and_no_further_than_prefetch():
    loaded = [threading.Event() for _ in range(9)]

    def load_batches():
        for index, event in enumerate(loaded):
            event.set()
            yield index

    queue = DeviceQueue(load_batches(), "cpu", prefetch=3)
    for n in queue:
        assert loaded[min(n + 3, 8)].wait(60)
        assert not any(event.is_set() for event in loaded[n + 4 :])
    assert queue.stats.batches == 9


def test_stats_separate_waiting_time_from_step_time(monkeypatch):
    queue = DeviceQueue("ab", "cpu")
    timestamps = iter([0, 3, 4, 6, 8])
    monkeypatch.setattr("torch_minddata.device.queue.perf_counter", timestamps.__next__)
    assert list(queue) == ["a", "b"]
    assert (queue.stats, queue.stats.waiting_share) == (tmd.QueueStats(2, 5, 3), 5 / 8)


def test_len_and_set_epoch_reach_the_loader():
    data = Numbers(20).project("n")
    loaders = [
        lambda: DataLoader(data, 4, sampler=tmd.ShardSampler(data)),
        lambda: DataLoader(data, 4, sampler=DistributedSampler(data, 1, 0)),
        lambda: DataLoader(data, batch_sampler=tmd.ShardSampler(data).batch(4)),
        lambda: DataLoader(data.stream(shuffle=True).batch(4), None),
        lambda: data.stream(shuffle=True).batch(4),
    ]
    for make_loader in loaders:
        queue = DeviceQueue(make_loader(), "cpu")
        orders = []
        for epoch in (1, 2, 1):
            queue.set_epoch(epoch)
            orders.append(collect_batches(queue))
        assert orders[0] == orders[2] != orders[1]
        assert (len(queue), queue.epoch) == (5, 1)


def fail_at_row_9(n):
    if n == 9:
        raise KeyError(n)
    return n


@pytest.mark.parametrize("num_workers", [0, 2])
def test_an_error_is_raised_at_its_batch_with_its_traceback(num_workers):
    seen = []
    children = set(multiprocessing.active_children())
    with pytest.raises(KeyError) as error_info:
        for batch in DeviceQueue(DataLoader(Numbers(20).map(fail_at_row_9, "n"), 4, num_workers=num_workers), "cpu"):
            seen += batch["n"].tolist()
    assert seen == list(range(8))
    assert "in fail_at_row_9" in "".join(traceback.format_exception(error_info.value))
    assert not list_prefetch_threads() and set(multiprocessing.active_children()) <= children


@pytest.mark.parametrize("num_workers", [0, 1])
def test_leaving_the_loop_leaves_no_thread(num_workers):
    queue = DeviceQueue(DataLoader(Numbers(20).stream().repeat(), 4, num_workers=num_workers), "cpu")
    for _ in queue:
        assert list_prefetch_threads()
        break
    assert not list_prefetch_threads()
    with pytest.raises(ZeroDivisionError):
        for step, _ in enumerate(queue):
            print(1 / step)
    assert not list_prefetch_threads()


def test_a_new_iterator_invalidates_the_previous_one():
    queue = DeviceQueue(range(9), "cpu")
    old_iterator = iter(queue)
    next(old_iterator)
    assert list(queue) == list(range(9))
    with pytest.raises(RuntimeError, match="ended by a newer iteration"):
        next(old_iterator)


OPEN_ITERATORS_SCRIPT = """
import threading, torch, torch_minddata as tmd
def load_continuously():
    while True:
        yield torch.ones(300, 300) @ torch.ones(300, 300)
def block_after_first_batch():
    yield print("waiting", flush=True)
    threading.Event().wait()
loaders = load_continuously(), torch.utils.data.DataLoader(range(99), num_workers=1)
iterators = [iter(tmd.DeviceQueue(loader, "cpu")) for loader in loaders]
for iterator in iterators:
    next(iterator)
"""


def test_the_process_exits_cleanly_with_open_iterators():
    assert wait_for_output(start_python("-c", OPEN_ITERATORS_SCRIPT)) == ""


def test_ctrl_c_interrupts_the_wait_for_a_blocked_loader():
    script = f"""{OPEN_ITERATORS_SCRIPT}
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
list(tmd.DeviceQueue(block_after_first_batch(), "cpu"))
"""
    process = start_python("-c", script)
    assert process.stdout.readline() == "waiting\n"
    time.sleep(0.2)
    process.send_signal(signal.SIGINT)
    assert wait_for_output(process, succeeds=False).strip().endswith("KeyboardInterrupt")


def test_it_changes_no_batch():
    def make_loader():
        data = Numbers(30).map(lambda n: torch.full((1, 1, 4), int(n)), "n").map(tmd.vision.RandomCrop(1), "n")
        return DataLoader(data, 4, sampler=tmd.ShardSampler(data))

    plain_loader = make_loader()
    queue = DeviceQueue(make_loader(), "cpu")
    assert are_equal([*queue, *queue, *DeviceQueue(queue.loader, "cpu")], [*plain_loader, *plain_loader, *plain_loader])


def test_random_transforms_give_the_same_batches_for_any_worker_count():
    def load_epochs(num_workers):
        torch.manual_seed(0)
        data = Numbers(30).map(lambda n: torch.arange(999).view(1, 1, -1), "n").map(tmd.vision.RandomCrop(1), "n")
        queue = DeviceQueue(DataLoader(data, 4, sampler=tmd.ShardSampler(data), num_workers=num_workers), "cpu")
        return [*queue, *queue]

    assert are_equal(load_epochs(0), load_epochs(2))
