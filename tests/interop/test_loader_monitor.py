"""Each test fails if torch, torchdata or Accelerate changes an internal that `loader_monitor` relies on."""

import gc
import weakref
from functools import partial

import pytest
import torch
from accelerate.data_loader import prepare_data_loader, skip_first_batches
from torch.utils.data import DataLoader, IterableDataset, get_worker_info
from torchdata.stateful_dataloader import StatefulDataLoader

import torch_minddata as tmd
from torch_minddata.interop import fetcher, loader_monitor
from torch_minddata.interop.loader_monitor import LoaderSettings, find_loader_monitor

from ..helpers import Numbers, collect_numbers

pytestmark = pytest.mark.filterwarnings("ignore:.*set_vital")
for_each_loader_type = pytest.mark.parametrize("loader_type", [DataLoader, StatefulDataLoader])

restart_messages = []


class MonitoredSampler:
    monitor = None

    def __iter__(self):
        self.monitor = find_loader_monitor()
        yield from range(6)


class ReceiptDataset(IterableDataset):
    """Each worker yields its id twice, and sends its id and its `restart_messages` as the receipt."""

    def __iter__(self):
        worker_id = get_worker_info().id
        fetcher.intercept_fetching(self, lambda: (worker_id, list(restart_messages)))
        return iter([worker_id] * 2)

    def is_unread(self, iterator):
        return True

    def prepare_direct_fetch(self, batch_size):
        return False


def append_restart_message(message):
    restart_messages.append(message)


@for_each_loader_type
@pytest.mark.parametrize("num_workers", [0, 1])
def test_the_monitor_counts_requests_and_not_prefetched_batches(loader_type, num_workers):
    sampler = MonitoredSampler()
    iterator = iter(loader_type(range(6), 2, sampler=sampler, num_workers=num_workers))
    for request_count in (1, 2, 3):
        next(iterator)
        delivery = sampler.monitor.delivery
        assert (delivery.request_count, delivery.has_ended, delivery.is_open) == (request_count, False, True)
    assert list(iterator) == []
    assert delivery.is_known_to_have_ended and not delivery.is_open


@for_each_loader_type
def test_the_monitor_reads_the_settings_of_the_loader(loader_type):
    sampler = MonitoredSampler()
    iterator = iter(loader_type(range(6), 4, sampler=sampler, drop_last=True, num_workers=1, in_order=False))
    assert sampler.monitor.settings == LoaderSettings(4, True, 1, False, loader_type is StatefulDataLoader)
    assert sampler.monitor.is_batching(sampler) and not sampler.monitor.is_iterable
    iterator = iter(loader_type(range(6), None, sampler=sampler))
    next(iterator)
    assert sampler.monitor.settings == LoaderSettings(is_stateful=loader_type is StatefulDataLoader)
    assert not sampler.monitor.is_batching(sampler)


def test_there_is_no_monitor_outside_a_loader():
    assert find_loader_monitor() is None


def test_the_monitor_does_not_keep_the_iterator_or_its_workers_alive():
    sampler = MonitoredSampler()
    gc.disable()
    try:
        iterator = iter(DataLoader(range(6), sampler=sampler, num_workers=1))
        next(iterator)
        get_iterator, (worker,) = weakref.ref(iterator), iterator._workers
        del iterator
        assert get_iterator() is None
    finally:
        gc.enable()
    assert not worker.is_alive() and not sampler.monitor.delivery.is_open


@for_each_loader_type
def test_receipts_and_restart_calls_pass_between_the_monitor_and_persistent_workers(loader_type):
    loader = loader_type(ReceiptDataset(), 2, num_workers=2, persistent_workers=True, multiprocessing_context="fork")
    iterator = iter(loader)
    monitor = loader_monitor.LoaderMonitor(iterator)
    receipts = []
    monitor.receipt_listeners.append(receipts.append)
    monitor.restart_listeners.append(lambda: partial(append_restart_message, "restarted"))
    first_delivery = monitor.delivery
    assert monitor.is_iterable
    assert [batch.tolist() for batch in (*iterator, *loader)] == [[0, 0], [1, 1]] * 2
    assert receipts == [(0, []), (1, []), (0, ["restarted"]), (1, ["restarted"])]
    assert monitor.delivery is not first_delivery
    assert monitor.delivery.request_count == first_delivery.request_count == 3
    assert restart_messages == []


def test_pinning_a_batch_keeps_its_receipt():
    class Pinnable:
        def pin_memory(self):
            return "pinned"

    pinned = torch.utils.data._utils.pin_memory.pin_memory(fetcher.BatchWithReceipt([Pinnable()], "receipt"))
    assert (pinned.batch, pinned.receipt) == (["pinned"], "receipt")


@for_each_loader_type
def test_the_monitor_is_found_while_a_loader_starts_its_workers(loader_type):
    settings = []

    class PickledDataset(IterableDataset):
        def __iter__(self):
            raise NotImplementedError

        def __reduce__(self):
            settings.append(find_loader_monitor(is_starting_workers=True).settings)
            return tmd.StreamDataset, (Numbers(3).project("n"),)

    loader = loader_type(PickledDataset(), 3, num_workers=1, multiprocessing_context="forkserver")
    assert collect_numbers(loader) == [0, 1, 2]
    assert settings == [LoaderSettings(3, worker_count=1, is_stateful=loader_type is StatefulDataLoader)]


@pytest.mark.parametrize("dispatch_batches", [False, True])
def test_a_loaded_position_survives_a_peek_although_accelerate_reads_ahead(dispatch_batches, accelerate_state):
    original, stream = (Numbers(20).project("n").stream(shuffle=True) for _ in range(2))
    original.set_epoch(0)
    rows = collect_numbers(original)
    stream.load_state_dict(original.state_dict(4))
    options = {"put_on_device": True, "dispatch_batches": dispatch_batches}
    loader = prepare_data_loader(DataLoader(stream, 4), accelerate_state.device, **options)
    next(iter(loader))
    assert collect_numbers(loader) == rows[4:]


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize(("process_count", "skip_count"), [(2, 0), (1, 1)], ids=["sharding", "skipping"])
def test_a_sampler_works_in_the_batch_samplers_of_accelerate(process_count, skip_count, drop_last, accelerate_state):
    """They inherit from `BatchSampler`, but do not have all of its attributes."""
    sampler = tmd.ShardSampler(range(8), shuffle=False, world_size=1)
    loader = DataLoader(range(8), 2, sampler=sampler, drop_last=drop_last)
    loader = prepare_data_loader(loader, accelerate_state.device, process_count, 0)
    batches = skip_first_batches(loader, skip_count) if skip_count else loader
    assert [batch.tolist() for batch in batches] == [[0, 1], [2, 3], [4, 5], [6, 7]][skip_count::process_count]


@pytest.mark.parametrize("num_workers", [0, 1])
def test_dispatching_a_list_column_raises(num_workers, accelerate_state):
    def prepare_loader(data, dispatch_batches=True):
        loader = DataLoader(data.stream(), 4, num_workers=num_workers)
        options = {"put_on_device": True, "dispatch_batches": dispatch_batches}
        return prepare_data_loader(loader, accelerate_state.device, **options)

    with pytest.raises(TypeError, match=r"column 'vector' is batched as a list.*dispatch_batches=False"):
        next(iter(prepare_loader(Numbers(8))))
    assert collect_numbers(prepare_loader(Numbers(8), False)) == list(range(8))
    assert collect_numbers(prepare_loader(Numbers(8).project("n"))) == list(range(8))
