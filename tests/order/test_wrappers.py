"""A user's `IterableDataset` that wraps a stream."""

import pytest
from torch.utils.data import DataLoader, IterableDataset
from torchdata.stateful_dataloader import StatefulDataLoader

from ..helpers import collect_batches, collect_numbers, save_and_load
from .loaders import ALL_ROWS, create_loader, create_stream, ignore_torchdata_warning, read_steps


class Wrapper(IterableDataset):
    def __init__(self, stream, loop_count=1):
        self.stream = stream
        self.loop_count = loop_count

    def __iter__(self):
        for _ in range(self.loop_count):
            yield from self.stream


class StatefulWrapper(Wrapper):
    def state_dict(self):
        return self.stream.state_dict()

    def load_state_dict(self, state):
        self.stream.load_state_dict(state)


@pytest.mark.parametrize(("num_workers", "persistent"), [(0, False), (2, False), (2, True)])
def test_each_loop_of_a_wrapper_has_the_order_of_the_next_iteration(num_workers, persistent):
    reference = create_stream().batch(4)
    expected = [collect_numbers(reference) for _ in range(4)]
    assert len(set(map(tuple, expected))) == 4
    wrapper = Wrapper(create_stream().batch(4), 2)
    loader = DataLoader(wrapper, None, num_workers=num_workers, persistent_workers=persistent)
    assert [collect_numbers(loader) for _ in range(2)] == [expected[0] + expected[1], expected[2] + expected[3]]


@pytest.mark.parametrize("num_workers", [0, 2])
def test_a_loaded_position_applies_only_to_the_first_loop_of_a_wrapper(num_workers):
    reference = create_stream().batch(4)
    first_rows = collect_numbers(reference)
    stream = create_stream().batch(4)
    stream.load_state_dict(reference.state_dict(8))
    loader = DataLoader(Wrapper(stream, 2), None, num_workers=num_workers)
    assert collect_numbers(loader) == first_rows[8:] + collect_numbers(reference)


def test_set_epoch_reaches_a_wrapped_stream_in_persistent_workers():
    stream, reference = create_stream(), create_stream()
    loader = DataLoader(Wrapper(stream), 4, num_workers=2, persistent_workers=True)
    for epoch in (3, 1):
        stream.set_epoch(epoch)
        reference.set_epoch(epoch)
        assert collect_numbers(loader) == collect_numbers(reference)


def test_a_stream_wrapped_in_workers_has_no_state_until_the_next_epoch():
    stream = create_stream().batch(4)
    loader = DataLoader(Wrapper(stream), None, num_workers=2)
    read_steps(loader, 2)
    with pytest.raises(RuntimeError, match="workers iterate a wrapper"):
        stream.state_dict(8)
    assert sorted(collect_numbers(loader)) == ALL_ROWS
    with pytest.raises(RuntimeError, match=r"set_epoch\(epoch \+ 1\)"):
        stream.state_dict()
    stream.set_epoch(1)
    assert stream.state_dict()["epoch"] == 1


@ignore_torchdata_warning
@pytest.mark.parametrize("num_workers", [0, 2])
@pytest.mark.parametrize("kind", ["rows", "batches", "filtered"])
def test_a_stateful_loader_resumes_a_wrapper_that_forwards_its_state(kind, num_workers):
    def create_stateful_loader():
        stream, plain_loader = create_loader(kind)
        return StatefulDataLoader(StatefulWrapper(stream), plain_loader.batch_size, num_workers=num_workers)

    loader = create_stateful_loader()
    iterator = iter(loader)
    rows = read_steps(iterator, 3)
    resumed = create_stateful_loader()
    resumed.load_state_dict(save_and_load(loader.state_dict()))
    remaining = collect_batches(resumed)
    assert remaining == collect_batches(iterator)
    assert sorted(rows + [row for batch in remaining for row in batch]) == ALL_ROWS
    assert collect_batches(resumed) == collect_batches(loader)
