"""The random numbers of transforms.

By default, each built-in transform has its own generator. Where a read must be repeatable, under a `DeviceQueue` and in
a stream of unknown length, all transforms use a `KeyedRandomState` instead. Neither depends on the global rank, so
model-parallel peers get equal results. Data-parallel ranks differ because the indices of their rows do.
"""

import os
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import get_worker_info

from ..core.arrays import IndexArray
from ..core.keys import derive_key
from ..interop.pickling import WorkerSettings
from ..interop.torch_generator import GeneratorMode

_GOLDEN_RATIO_64 = np.uint64(0x9E3779B97F4A7C15)

_is_probing = ContextVar("is_probing", default=False)
keyed_random_state: ContextVar[KeyedRandomState | None] = ContextVar("keyed_random_state", default=None)
_indices_being_read: ContextVar[IndexArray | None] = ContextVar("indices_being_read", default=None)

if hasattr(os, "register_at_fork"):  # a loader's workers must not all continue the generators of their parent
    os.register_at_fork(after_in_child=lambda: keyed_random_state.set(None))


def call_for_indices[T](indices: IndexArray, function: Callable[..., T], *arguments: Any) -> T:
    """Call `function`, with `indices` as a part of the key of the built-in transforms' random numbers."""
    token = _indices_being_read.set(indices)
    try:
        return function(*arguments)
    finally:
        _indices_being_read.reset(token)


@contextmanager
def preserve_random_state() -> Iterator[None]:
    """Leave every random generator unchanged, for a read that only inspects columns and shapes."""
    token = _is_probing.set(True)
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    keyed_state = keyed_random_state.get()
    try:
        # Another thread may be using torch's global generator, so under a keyed state it is not restored but avoided.
        with torch.random.fork_rng(devices=[]) if keyed_state is None else use_random_state(KeyedRandomState("probe")):
            yield
    finally:
        _is_probing.reset(token)
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def generate_seed_from_torch() -> int:
    return int(torch.randint(1 << 62, (), device="cpu"))


class KeyedRandomState:
    """Generators that depend only on `key`."""

    def __init__(self, *key: int | str) -> None:
        self._key = key
        self._torch_generators: dict[torch.device, torch.Generator] = {}

    @cached_property
    def seed(self) -> int:
        return derive_key(*self._key)

    @cached_property
    def generator(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def get_torch_generator(self, device: torch.device) -> torch.Generator:
        if device not in self._torch_generators:
            self._torch_generators[device] = torch.Generator(device).manual_seed(self.seed)
        return self._torch_generators[device]


class TransformRandomState:
    """The generator of one transform. It is seeded from torch's at construction, and differs by loader worker."""

    def __init__(self, seed: int | None = None) -> None:
        self._seed = generate_seed_from_torch() if seed is None else seed
        self._worker_settings = WorkerSettings()
        self._copy_count = 0
        self._process_key: int | str | None = None
        self._generator: np.random.Generator

    def sample_uniform(self, row_count: int, values_per_row: int) -> NDArray[np.float64]:
        """Return random numbers in [0, 1), with shape (row_count, values_per_row)."""
        shape = (row_count, values_per_row)
        if _is_probing.get():
            return np.full(shape, 0.5)
        keyed_state = keyed_random_state.get()
        generator = self._get_process_generator() if keyed_state is None else keyed_state.generator
        numbers = generator.random(shape)
        indices = _indices_being_read.get()
        if indices is None or not len(indices):
            return numbers
        # Each row's numbers are rotated by a hash of its index, so they do not depend on the other rows of its batch.
        row_indices = indices if len(indices) == row_count else indices[:1]
        numbers += (row_indices.astype(np.uint64) * _GOLDEN_RATIO_64)[:, None] * 2.0**-64
        return numbers - np.floor(numbers)

    def _get_process_generator(self) -> np.random.Generator:
        worker_info = get_worker_info()  # a loader gives its workers new seeds in each epoch, or else keeps them alive
        process_key = worker_info.seed if worker_info else "main"
        if process_key != self._process_key:
            self._process_key = process_key
            self._generator = np.random.default_rng(derive_key(self._seed, process_key))
        return self._generator

    def __deepcopy__(self, memo: object) -> TransformRandomState:
        self._copy_count += 1
        return TransformRandomState(derive_key(self._seed, "copy", self._copy_count))


def set_worker_random_state(state: KeyedRandomState | None) -> None:
    """Set the random state of the batch that a loader's worker is about to read."""
    keyed_random_state.set(state)
    if state is not None:
        torch.default_generator.manual_seed(state.seed)  # no model shares it in a worker


def _get_keyed_torch_generator(device: torch.device) -> torch.Generator | None:
    state = keyed_random_state.get()
    return None if state is None else state.get_torch_generator(device)


@contextmanager
def use_random_state(state: KeyedRandomState) -> Iterator[None]:
    """Make the built-in transforms, and torch's random functions on this thread, draw from `state`."""
    token = keyed_random_state.set(state)
    try:
        with GeneratorMode(_get_keyed_torch_generator):
            yield
    finally:
        keyed_random_state.reset(token)


def iter_with_random_state[T](items: Iterator[T], state: KeyedRandomState) -> Iterator[T]:
    """Produce each of `items` under `state`, but not the work that the consumer does between them."""
    while True:
        with use_random_state(state):
            try:
                item = next(items)
            except StopIteration:
                return
        yield item
