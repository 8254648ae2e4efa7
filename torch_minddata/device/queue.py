"""Loading and copying to the device while the model trains."""

import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from time import perf_counter
from typing import Any

import torch
from torch.utils.data import DistributedSampler

from ..core.arguments import validate_callable, validate_integer
from ..core.process import get_rank_and_world_size
from ..execution.random_state import (
    KeyedRandomState,
    generate_seed_from_torch,
    set_worker_random_state,
    use_random_state,
)
from ..interop.dataloader_hooks import is_stock_loader, iter_with_listener, shutdown_workers
from .loader_position import LoaderProgress, create_loader_position, find_checkpointer
from .prefetch import Prefetcher
from .transfer import CudaTransfer, Transfer, resolve_device

STATE_VERSION = 2
_READABLE_VERSIONS = (1, 2)
_FORWARDED_ATTRIBUTES = ("dataset", "sampler", "batch_sampler", "batch_size")


@dataclass
class QueueStats:
    """The time that an iteration has spent, in seconds: `waiting` for batches, and `stepping` in the body of the loop.

    Example:
        >>> print(QueueStats(batches=40, waiting=1.0, stepping=3.0))
        40 batches: 1.00 s waiting for data (25%), 3.00 s in steps
    """

    batches: int = 0
    waiting: float = 0.0
    stepping: float = 0.0

    @property
    def waiting_share(self) -> float:
        return self.waiting / (self.waiting + self.stepping) if self.waiting else 0.0

    def __str__(self) -> str:
        waiting = f"{self.waiting:.2f} s waiting for data ({self.waiting_share:.0%})"
        return f"{self.batches} batches: {waiting}, {self.stepping:.2f} s in steps"


class DeviceQueue:
    """Iterates a loader on a thread, and yields its batches on the device.

    Args:
        loader: Any iterable of batches.
        device: By default this rank's GPU, or the CPU if there is none.
        prefetch: How many batches it loads ahead.
        transform: A function from a batch on the device to the batch that is yielded.

    Example:
        >>> from torch.utils.data import DataLoader
        >>> from torch_minddata import ShardSampler
        >>> queue = DeviceQueue(DataLoader(range(6), 2, sampler=ShardSampler(range(6), shuffle=False)), "cpu")
        >>> next(iter(queue))
        tensor([0, 1])
        >>> queue.load_state_dict(queue.state_dict())
        >>> list(queue)
        [tensor([2, 3]), tensor([4, 5])]
    """

    def __init__(
        self,
        loader: Iterable[Any],
        device: torch.device | str | int | None = None,
        prefetch: int = 2,
        transform: Callable[[Any], Any] | None = None,
    ) -> None:
        if not isinstance(loader, Iterable):
            raise TypeError(f"loader must be an iterable of batches, such as a DataLoader, not {loader!r:.80}")
        self.loader = loader
        self.prefetch = validate_integer("prefetch", prefetch, 1)
        self.transform = None if transform is None else validate_callable("transform", transform)
        self.stats = QueueStats()
        self._requested_device = None if device is None else torch.device(device)
        requests_cuda = self._requested_device is not None and self._requested_device.type == "cuda"
        if requests_cuda and not torch.cuda.is_available():
            raise ValueError(
                f"device is {device!r}, but torch finds no GPU; omit device to use a GPU only if available"
            )
        self._position = create_loader_position(loader)
        self._seeds = [generate_seed_from_torch()]  # after loading a gathered state, one for each rank of that run
        self._yielded_count = 0  # batches, over all iterations
        self._prefetcher: Prefetcher[Any] | None = None

    @cached_property
    def device(self) -> torch.device:
        return resolve_device(self._requested_device)

    @cached_property
    def _transfer(self) -> Transfer:
        return CudaTransfer(self.device) if self.device.type == "cuda" else Transfer(self.device)

    def __len__(self) -> int:
        return len(self.loader)  # type: ignore[arg-type]

    def __bool__(self) -> bool:
        return True  # without this, a truth test would need a len

    def __getattr__(self, name: str) -> Any:
        if name in _FORWARDED_ATTRIBUTES:  # trainers look for these
            return getattr(self.loader, name)
        return object.__getattribute__(self, name)

    def __iter__(self) -> Iterator[Any]:
        self._end_iteration()
        self.stats = stats = QueueStats()
        wait_start = perf_counter()
        self._transfer.begin_iteration()
        random_key = self._get_seed(), self._find_data_parallel_rank()
        progress = self._position.begin_iteration()
        with progress.claim():
            batches = self._create_loader_iterator(progress, random_key)
        loaded_batches = self._load_batches(batches, progress, random_key, self._yielded_count)
        del batches  # the loading thread alone keeps the loader's workers alive
        self._prefetcher = prefetcher = Prefetcher(loaded_batches, self.prefetch)
        try:
            for receive_batch, marker in prefetcher:
                batch = receive_batch()
                progress.advance(marker)
                self._yielded_count += 1
                stats.batches += 1
                step_start = perf_counter()
                stats.waiting += step_start - wait_start
                yield batch
                wait_start = perf_counter()
                stats.stepping += wait_start - step_start
            progress.end()
        finally:
            progress.close()
            prefetcher.stop()

    def set_epoch(self, epoch: int) -> None:
        """Call `set_epoch` on the loader, or else on its sampler and its dataset."""
        for component in self._find_components_with("set_epoch"):
            component.set_epoch(epoch)

    @property
    def epoch(self) -> int:
        """The epoch of the loader's sampler or stream: after `load_state_dict`, the one to continue from."""
        components = self._find_components_with("epoch")
        if not components:
            raise AttributeError("neither the loader nor its sampler or dataset has an epoch")
        return components[0].epoch

    def state_dict(self) -> dict[str, Any]:
        """Return the position after the last yielded batch, and the random state of the transforms."""
        return self._format_state(self._position.state_dict(), self._get_seed(), self._yielded_count)

    def gather_state_dict(self, group: Any = None) -> dict[str, Any]:
        """Like `state_dict`, with the position of every rank. It is a collective: all ranks must call it."""
        loader_state, rank_values = self._position.gather_state_dict(group, (self._get_seed(), self._yielded_count))
        seeds, yielded_counts = zip(*rank_values, strict=True)
        return self._format_state(loader_state, list(seeds), max(yielded_counts))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next iteration continue from `state`."""
        if not isinstance(state, Mapping) or state.get("queue_version") not in _READABLE_VERSIONS:
            raise ValueError(f"this is not the state of a DeviceQueue in format 1 to {STATE_VERSION}: {state!r:.200}")
        self._end_iteration()
        self._position.load_state_dict(state["loader"])
        self._seeds = state["seed"] if isinstance(state["seed"], list) else [state["seed"]]
        self._yielded_count = state["batches"]

    def _format_state(self, loader_state: Any, seed: int | list[int], batch_count: int) -> dict[str, Any]:
        return {"queue_version": STATE_VERSION, "loader": loader_state, "seed": seed, "batches": batch_count}

    def _get_seed(self) -> int:
        return self._seeds[self._find_data_parallel_rank() % len(self._seeds)]

    def _find_data_parallel_rank(self) -> int:
        """Model-parallel peers have the same one. Without a sampler or stream that tells it, all ranks must differ."""
        for component in self._find_components_with("epoch"):
            if (checkpointer := find_checkpointer(component)) is not None:
                return checkpointer.rank_resolver.resolve()[0]
            if isinstance(component, DistributedSampler):
                return component.rank
        return get_rank_and_world_size()[0]

    def _find_components_with(self, attribute: str) -> list[Any]:
        """Return the loader if it has `attribute`, or else each of its samplers and its dataset that has it."""
        if hasattr(self.loader, attribute):
            return [self.loader]
        components_by_id = {}
        for name in ("batch_sampler", "sampler", "dataset"):
            component = getattr(self.loader, name, None)
            if not hasattr(component, attribute):
                component = getattr(component, "sampler", None)
            if hasattr(component, attribute):
                components_by_id[id(component)] = component
        return list(components_by_id.values())

    def _end_iteration(self) -> None:
        if self._prefetcher is not None:
            self._prefetcher.stop()
            self._prefetcher.join()  # two threads must not share the loader
            self._prefetcher = None

    def _create_loader_iterator(self, progress: LoaderProgress, random_key: tuple[int, int]) -> Iterator[Any]:
        """This runs on the consumer's thread, since a loader uses torch's generator here and starts processes."""
        # The loader keeps the listener. If that referenced the queue, only the garbage collector would end its workers.
        first_batch_index = self._yielded_count

        def handle_request(request_index: int, indices: Any) -> KeyedRandomState:
            progress.record_request(indices)
            return KeyedRandomState(*random_key, "batch", first_batch_index + request_index)

        loader: Any = self.loader
        if is_stock_loader(loader):
            return iter_with_listener(loader, handle_request, set_worker_random_state)
        return iter(loader)

    def _load_batches(
        self, batches: Iterator[Any], progress: LoaderProgress, random_key: tuple[int, int], first_batch_index: int
    ) -> Generator[tuple[Any, Any]]:
        try:
            with self._transfer.create_send_context(), progress.claim():
                for batch_index in itertools.count(first_batch_index):
                    with use_random_state(KeyedRandomState(*random_key, "batch", batch_index)):
                        try:
                            batch = next(batches)
                        except StopIteration:
                            return
                    marker = progress.create_marker()
                    transform = partial(self._apply_transform, KeyedRandomState(*random_key, "transform", batch_index))
                    yield self._transfer.send(batch, transform), marker
        finally:
            shutdown_workers(batches)

    def _apply_transform(self, random_state: KeyedRandomState, batch: Any) -> Any:
        if self.transform is None:
            return batch
        with use_random_state(random_state):
            result = self.transform(batch)
        if result is None:
            raise TypeError("transform returned None; it must return the batch")
        return result
