"""The link between a stream and its copies in a loader's workers.

When a loader starts or restarts its workers, each stream of the process offers them its next iteration, since any of
them may be inside the loader's dataset. Workers report back through a few shared integers, and through a receipt
that comes with each batch. Neither side takes a lock or waits for the other.
"""

import ctypes
import os
import weakref
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing.sharedctypes import RawValue
from typing import Any

from ...interop.loader_monitor import LoaderMonitor, LoaderSettings, find_loader_monitor
from ...interop.pickling import is_spawning, register_shared_structure
from ...samplers.epoch_state import EpochState
from ...samplers.epoch_tracker import EpochTracker, IterationRecord
from .node import Position
from .position import DeliveryLog, StreamPosition


@register_shared_structure
class WorkerReport(ctypes.Structure):
    """What the workers of one loader iteration have done with an offer. They all write the same values."""

    _fields_ = (
        ("iteration_count", ctypes.c_int64),  # a dataset that wraps the stream may iterate it several times
        ("is_direct", ctypes.c_bool),  # whether the loader draws from the stream itself
        ("is_restored", ctypes.c_bool),  # whether they continue from their own states, which have the next three
        ("epoch", ctypes.c_int64),
        ("repetition", ctypes.c_int64),
        ("pinned", ctypes.c_bool),
    )

    def record_restored(self, start: EpochState) -> None:
        self.epoch = start.epoch
        self.repetition = start.repetition
        self.pinned = start.pinned
        self.is_restored = True


# One of a loader's batches: the stream's token, the worker's index, the row count and the position after it. A worker's
# first receipt also has the arguments of `DeliveryLog.set_start`. A plain tuple is the fastest to pickle.
type Receipt = tuple[bytes, int, int, Position, tuple[StreamPosition | None, int] | None]


@dataclass(frozen=True)
class Offer:
    tracker_state: tuple[Any, ...]
    settings: LoaderSettings
    report: WorkerReport


class WorkerRecord(IterationRecord):
    """The record of an iteration in a loader's workers."""

    def __init__(self, start: EpochState, monitor: LoaderMonitor, report: WorkerReport) -> None:
        super().__init__(start, monitor.settings, monitor.delivery)
        self.log = DeliveryLog()
        self._loader_delivery = monitor.delivery
        self._report = report
        self._has_applied_restore = False

    def detach_report(self) -> None:
        """Keep the report's current values, since persistent workers reuse it for their next iteration."""
        self._report = WorkerReport.from_buffer_copy(self._report)

    def add_receipt(self, receipt: Receipt) -> None:
        _, worker_index, row_count, position, start = receipt
        if start is not None:
            self.log.set_start(*start)
        self.log.append(worker_index, row_count, {row_count: position}.get)
        self.log.end_group(self.log.group_row_count)

    @property
    def is_direct(self) -> bool:
        return self._report.is_direct

    @property
    def drawn_count(self) -> int | None:
        return self.log.row_count if self.is_direct and not self._report.is_restored else None

    @property
    def is_exhausted(self) -> bool:
        return self.is_direct and self._loader_delivery.has_ended

    @property
    def is_in_use(self) -> bool:
        return self._report.iteration_count > 0 or self._report.is_restored

    @property
    def repetition_count(self) -> int:
        return max(1, self._report.iteration_count)

    def get_restored_start(self) -> EpochState | None:
        report = self._report
        if self._has_applied_restore or not report.is_restored:
            return None
        self._has_applied_restore = True
        return EpochState(report.epoch, report.repetition, report.pinned)


class _LoaderConnection:
    """The offers of one stream to the workers of one loader iterator."""

    def __init__(self, token: bytes, tracker: EpochTracker, monitor: LoaderMonitor) -> None:
        self._token = token
        self._tracker = tracker
        self._get_monitor = weakref.ref(monitor)
        self._report = RawValue(WorkerReport)
        self.first_offer = Offer(self._begin_iteration(monitor), monitor.settings, self._report)
        monitor.receipt_listeners.append(self._receive)
        monitor.restart_listeners.append(self._restart)

    def _begin_iteration(self, monitor: LoaderMonitor) -> tuple[Any, ...]:
        tracker_state = self._tracker.__getstate__()
        self._record = WorkerRecord(self._tracker.get_next_state(), monitor, self._report)
        self._tracker.begin(self._record)
        return tracker_state

    def _receive(self, receipt: Receipt) -> None:
        if receipt[0] == self._token:
            self._record.add_receipt(receipt)
            monitor: Any = self._get_monitor()
            monitor.reject_dispatched_lists()

    def _restart(self) -> Any:
        self._record.detach_report()
        self._report.iteration_count = 0
        self._report.is_restored = False
        monitor: Any = self._get_monitor()
        return partial(_renew_offer, self._token, self._begin_iteration(monitor))


_links: weakref.WeakValueDictionary[bytes, WorkerLink] = weakref.WeakValueDictionary()
_offers_for_fork: list[tuple[WorkerLink, Offer]] = []


class WorkerLink:
    """In a worker, `offer` is what the loader's process has sent, and `tracker` starts from it."""

    def __init__(self, tracker: EpochTracker, token: bytes | None = None, offer: Offer | None = None) -> None:
        self.tracker = tracker
        self.token = token or os.urandom(8)
        self.offer: Offer | None = None
        self.reset_worker()
        _links[self.token] = self
        if offer is not None:
            self.accept(offer)

    def reset_worker(self) -> None:
        self.iteration_count = 0
        self.restored_state: Mapping[str, Any] | None = None  # that the worker's next iteration continues from
        self.latest_iteration: Any = None

    def accept(self, offer: Offer) -> None:
        self.offer = offer
        self.tracker.__setstate__(offer.tracker_state)
        self.reset_worker()

    def create_offer(self, monitor: LoaderMonitor) -> Offer:
        if self not in monitor.attachments:
            monitor.attachments[self] = _LoaderConnection(self.token, self.tracker, monitor)
        return monitor.attachments[self].first_offer

    def __reduce__(self) -> tuple[Any, ...]:
        monitor = _find_starting_loader() if is_spawning() else None
        if monitor is None:
            return WorkerLink, (self.tracker,)
        return WorkerLink, (self.tracker, self.token, self.create_offer(monitor))


def _find_starting_loader() -> LoaderMonitor | None:
    monitor = find_loader_monitor(is_starting_workers=True)
    return monitor if monitor is not None and monitor.is_iterable else None


def _renew_offer(token: bytes, tracker_state: tuple[Any, ...]) -> None:
    link = _links.get(token)
    if link is not None and link.offer is not None:
        link.accept(replace(link.offer, tracker_state=tracker_state))


def _create_offers_for_fork() -> None:
    if _links and (monitor := _find_starting_loader()) is not None:
        _offers_for_fork[:] = [(link, link.create_offer(monitor)) for link in list(_links.values())]


def _accept_offers_after_fork() -> None:
    for link, offer in _offers_for_fork:
        link.accept(offer)
    _offers_for_fork.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_create_offers_for_fork, after_in_parent=_offers_for_fork.clear, after_in_child=_accept_offers_after_fork
    )
