"""One iteration over a stream, in one process."""

from collections.abc import Iterator, Mapping
from typing import Any

from torch.utils.data import get_worker_info

from ...interop.collate import LazyBatch, to_prebatched, to_rows
from ...interop.fetcher import intercept_fetching
from ...interop.loader_monitor import LoaderSettings, find_loader_monitor
from ...samplers.iterator import ResumableIteration
from .checkpointing import LocalStreamRecord, StreamCheckpointer
from .executor import WorkerProgress, WorkerStart
from .node import Position, ShardSpec, StreamBatch, group_rows
from .position import DeliveryLog
from .workers import Receipt, WorkerLink


class _StreamIteration(ResumableIteration):
    """It yields rows or, after `batch`, batches. A loader that batches the rows gets a batch's rows at once."""

    def __init__(self, checkpointer: StreamCheckpointer) -> None:
        super().__init__()
        self._checkpointer = checkpointer
        self._plan = checkpointer.plan
        self.is_direct = False  # whether a loader draws from this iteration, and not from a dataset that wraps it
        self._loader_batch_size: int | None = None

    def _start_worker(self, shard: ShardSpec, progress: WorkerProgress) -> WorkerStart:
        epoch_state = shard.epoch_state
        self._plan.validate_iteration(shard.world_size, shard.worker_count)
        if epoch_state.pinned:
            self._plan.reader.set_epoch(epoch_state.epoch)
        return self._checkpointer.get_executor(epoch_state.order_version).start_worker(shard, progress)

    def is_unread(self, iterator: object) -> bool:
        return iterator is self.get_iterator() and not self.counter.yielded_count

    def prepare_direct_fetch(self, batch_size: int | None) -> bool:
        self.is_direct = True
        if self._plan.batching:
            return batch_size is None
        self._loader_batch_size = batch_size
        return batch_size is not None

    def _iter_items(self, batches: Iterator[StreamBatch]) -> Iterator[tuple[StreamBatch, list[Any]]]:
        row_format = self._plan.reader.row_format
        if self._plan.batching:
            return ((batch, [to_prebatched(batch.rows, row_format)]) for batch in batches)
        if self._loader_batch_size is None:
            return ((batch, to_rows(batch.rows, row_format)) for batch in batches)
        groups = map(StreamBatch.concat, group_rows(batches, self._loader_batch_size))
        return ((batch, [LazyBatch(batch.rows, row_format)]) for batch in groups)

    @property
    def _yields_rows(self) -> bool:
        return self._plan.batching is None and self._loader_batch_size is None


class LocalIteration(_StreamIteration):
    """An iteration in the process of the training loop."""

    def __init__(self, checkpointer: StreamCheckpointer) -> None:
        super().__init__(checkpointer)
        self._monitor = find_loader_monitor()  # before the first request, so that the monitor sees all of them
        self._record: LocalStreamRecord | None = None
        intercept_fetching(self)

    def iter_lists(self) -> Iterator[list[Any]]:
        checkpointer = self._checkpointer
        monitor = self._monitor or find_loader_monitor()
        rank, world_size = checkpointer.rank_resolver.resolve_for_iteration()
        if monitor is not None:
            checkpointer.tracker.end_exhausted_iterations(monitor.delivery)
        start = checkpointer.get_next_state()
        record = LocalStreamRecord(start, monitor, self.get_iterator(), self.counter)
        record.is_direct = monitor is not None and self.is_direct
        if monitor is not None and record.is_direct:
            monitor.reject_dispatched_lists()
        shard = ShardSpec(start, rank, world_size, group_size=record.settings.batch_size)
        batches, _, stream_position = self._start_worker(shard, WorkerProgress())

        record.log = log = DeliveryLog()
        log.set_start(stream_position, self._plan.item_row_count)
        if not self._yields_rows:
            record.count_samples = lambda batch_count: log.row_count
        record.sample_count = checkpointer.get_executor(start.order_version).count_rows(start)
        self._record = record
        checkpointer.tracker.begin(record)
        for batch, items in self._iter_items(batches):
            log.append(0, batch.row_count, batch.get_position)
            log.end_group(log.group_row_count)
            yield items
        if record.is_direct:
            log.end_group(shard.group_size * log.group_row_count)

    def state_dict(self) -> dict[str, Any]:
        return self._checkpointer.get_drawn_state(self._record)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._checkpointer.load_state(state)


class WorkerIteration(_StreamIteration):
    """An iteration in a loader's worker. Its state, which a `StatefulDataLoader` saves, is that of this worker."""

    def __init__(self, checkpointer: StreamCheckpointer, link: WorkerLink) -> None:
        super().__init__(checkpointer)
        self._link = link
        self._shard: ShardSpec | None = None
        self._progress = WorkerProgress()  # at the start
        self._latest_batch: StreamBatch | None = None
        self._produced_row_count = 0
        self._reported_row_count = 0
        intercept_fetching(self, None if link.offer is None else self._create_receipt)

    def _resolve_start(self) -> tuple[ShardSpec, WorkerProgress]:
        link = self._link
        worker_info: Any = get_worker_info()
        settings = LoaderSettings() if link.offer is None else link.offer.settings
        rank, world_size = self._checkpointer.rank_resolver.resolve_for_iteration(settings.accelerate_mode)
        state = link.restored_state
        if state is None:
            start = self._checkpointer.get_next_state()
            group_size = settings.batch_size
            progress = WorkerProgress()
        else:
            start = self._checkpointer.tracker.pin_if_selected(self._checkpointer.parse_state(state))
            group_size = state.get("group_size", 1)
            progress = WorkerProgress(
                state["delivered"], state["worker_position"] if state.get("rank") == rank else None
            )
        return ShardSpec(start, rank, world_size, worker_info.id, worker_info.num_workers, group_size), progress

    def iter_lists(self) -> Iterator[list[Any]]:
        link = self._link
        self._shard, self._progress = shard, progress = self._resolve_start()
        batches, self._worker_index, stream_position = self._start_worker(shard, progress)
        self._log_start = stream_position, shard.group_size * self._plan.item_row_count
        link.tracker.begin(LocalStreamRecord(shard.epoch_state, None, self.get_iterator(), self.counter))
        link.restored_state = None
        link.latest_iteration = self
        link.iteration_count += 1
        if link.offer is not None:
            report = link.offer.report
            report.is_direct = self.is_direct
            report.iteration_count = max(report.iteration_count, link.iteration_count)
        for batch, items in self._iter_items(batches):
            self._latest_batch = batch
            self._produced_row_count += batch.row_count
            yield items

    def _count_yielded_rows(self) -> int:
        return self.counter.yielded_count if self._yields_rows else self._produced_row_count

    def _get_position(self) -> Position:
        batch = self._latest_batch
        if batch is None:
            return self._progress.position
        return batch.get_position(batch.row_count - self._produced_row_count + self._count_yielded_rows())

    def _create_receipt(self) -> Receipt:
        """Describe the rows that were yielded since the previous call."""
        row_count = self._count_yielded_rows() - self._reported_row_count
        start = None if self._reported_row_count else self._log_start
        self._reported_row_count += row_count
        return self._link.token, self._worker_index, row_count, self._get_position(), start

    def state_dict(self) -> dict[str, Any]:
        shard, progress = self._resolve_start() if self._shard is None else (self._shard, self._progress)
        item_count = self.counter.yielded_count if self._plan.batching else self._count_yielded_rows()
        return {
            **self._checkpointer.format_state(shard.epoch_state),
            "world_size": shard.world_size,
            "rank": shard.rank,
            "group_size": shard.group_size,
            "delivered": progress.item_count + item_count,
            "worker_position": progress.position if self._shard is None else self._get_position(),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        restore_worker_state(self._checkpointer, self._link, state)


def restore_worker_state(checkpointer: StreamCheckpointer, link: WorkerLink, state: Mapping[str, Any]) -> None:
    """Make this worker's next iteration continue from a `WorkerIteration.state_dict`."""
    epoch_state = checkpointer.parse_state(state)
    _, world_size = checkpointer.rank_resolver.resolve()
    if state["world_size"] != world_size:
        raise ValueError(
            f"a loader worker's state is for a world size of {state['world_size']}, not {world_size}; to change "
            "it, use a standard DataLoader and save the state of a tmd.DeviceQueue"
        )
    if link.tracker.is_later_epoch_selected(epoch_state.epoch):
        return
    link.restored_state = state
    if link.offer is not None:
        link.offer.report.record_restored(link.tracker.pin_if_selected(epoch_state))
