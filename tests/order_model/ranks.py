"""Simulating the ranks of a job in one process."""

from unittest import mock

from torch.utils.data import DataLoader

import torch_minddata as tmd
from torch_minddata.samplers import collectives

from ..helpers import get_numbers


class _CollectiveReached(BaseException):
    pass


def get_position_state(state):
    """Return the state of the sampler or stream, which a `DeviceQueue` wraps in its own."""
    return state.get("loader", state)


def gather_states(gather_functions):
    """Run each rank's `gather_state_dict` up to its collective, and then again with the values of all ranks."""
    values = []

    def record_value(value, *arguments):
        values.append((len(values), len(values), value))
        raise _CollectiveReached

    with mock.patch.object(collectives, "_all_gather", record_value):
        for gather in gather_functions:
            try:
                gather()
            except _CollectiveReached:
                continue
    with mock.patch.object(collectives, "_all_gather", return_value=values):
        first, *others = [gather() for gather in gather_functions]
    assert all(get_position_state(state) == get_position_state(first) for state in others)
    return first


class SimulatedRank:
    """The training loop of one rank. `owner` is the sampler or stream that has the position."""

    def __init__(self, owner, loader_arguments, worker_count, uses_queue):
        self.owner = owner
        self._loader_arguments = loader_arguments
        self._worker_count = worker_count
        self.loader = self.create_loader()
        self.queue = tmd.DeviceQueue(self.loader, "cpu") if uses_queue else None
        self._iterator = None
        self.consumed = 0
        self.has_ended = False

    def create_loader(self):
        context = "fork" if self._worker_count else None
        return DataLoader(**self._loader_arguments, num_workers=self._worker_count, multiprocessing_context=context)

    def begin_iteration(self):
        self.close_iterator()
        self._iterator = iter(self.loader if self.queue is None else self.queue)
        self.consumed = 0
        self.has_ended = False

    def read_batch(self):
        """Return the numbers of the next batch, or an empty list at the end."""
        batch = None if self.has_ended else next(self._iterator, None)
        self.has_ended = batch is None
        numbers = [] if batch is None else get_numbers(batch)
        self.consumed += len(numbers)
        return numbers

    def close_iterator(self):
        iterator, self._iterator = self._iterator, None
        for method_name in ("close", "_shutdown_workers"):  # an error's traceback would keep the workers alive
            if hasattr(iterator, method_name):
                getattr(iterator, method_name)()

    def get_state(self, passes_consumed):
        if self.queue is not None:
            return self.queue.state_dict()
        return self.owner.state_dict(self.consumed if passes_consumed else None)

    def gather_state(self, passes_consumed):
        if self.queue is not None:
            return self.queue.gather_state_dict()
        return self.owner.gather_state_dict(consumed=self.consumed if passes_consumed else None)

    def load_state(self, state):
        self.close_iterator()
        (self.owner if self.queue is None else self.queue).load_state_dict(state)
        self.consumed = 0
        self.has_ended = False
