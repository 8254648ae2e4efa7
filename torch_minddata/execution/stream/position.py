"""The position of a stream whose row count is unknown, and the log of deliveries from which it is taken."""

import bisect
import json
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from .node import Position

_MAX_LOG_ENTRIES = 1024


class RankPosition(NamedTuple):
    """The position of one rank.

    Attributes:
        workers: The position of each worker. It is empty until the rows are divided among workers.
        next_worker: The worker whose batch comes next.
        row_limit: The rows that remain of a `take` after `repeat`.
        backlog: In a chunked stream, the ranges of chunks that come before the rank's part of epoch `next_repeat`.
    """

    workers: Sequence[Position] = ()
    next_worker: int = 0
    row_limit: int | None = None
    backlog: Sequence[Sequence[Any]] = ()
    next_repeat: int = 0

    def advance(self, worker_index: int, row_count: int, position: Position) -> RankPosition:
        """Return the position after a batch of `row_count` rows, which took that worker to `position`."""
        workers = list(self.workers)
        workers[worker_index] = position
        row_limit = None if self.row_limit is None else max(0, self.row_limit - row_count)
        return RankPosition(workers, (worker_index + 1) % len(workers), row_limit, self.backlog, self.next_repeat)


class Segment(NamedTuple):
    """`row_count` consumed rows, which `worker_count` workers yielded in groups of `group_row_count`.

    A short group counts as a full one, since ranks agree on their steps but not on which groups are short. With
    `drop_last`, the loader has dropped the short groups instead.
    """

    worker_count: int
    group_row_count: int
    row_count: int
    drop_last: bool = False


@dataclass(frozen=True)
class StreamPosition:
    """What a state holds of the iteration's progress.

    Attributes:
        first_world_size: The world size at which the iteration began, on which its order depends.
        gathered: The position of every rank at the last `gather_state_dict`, as JSON, which is cheap to copy.
        segments: What each rank has consumed since. Any rank finds its position by replaying them.
        current: The position of `rank` after `segments`, if it is known.
    """

    world_size: int = 1
    first_world_size: int = 1
    gathered: str | None = None
    segments: tuple[Segment, ...] = ()
    rank: int = 0
    current: RankPosition | None = None

    @property
    def has_progress(self) -> bool:
        return self.gathered is not None or bool(self.segments)

    def get_gathered(self) -> list[RankPosition]:
        return [RankPosition(*values) for values in json.loads(self.gathered or "[]")]

    def with_gathered(self, rank_positions: Sequence[RankPosition]) -> StreamPosition:
        return StreamPosition(len(rank_positions), self.first_world_size, json.dumps(rank_positions))

    def advance(self, segment: Segment, current: RankPosition | None) -> StreamPosition:
        segments = self.segments
        last_count = segments[-1].row_count if segments else 0
        if segments[-1:] == (segment._replace(row_count=last_count),) and not last_count % segment.group_row_count:
            segment = segment._replace(row_count=last_count + segment.row_count)
            segments = segments[:-1]
        return replace(self, segments=(*segments, segment), current=current)

    def to_plain(self) -> dict[str, Any]:
        """The keys are always the same, and no list holds a dict, as `torch.distributed.checkpoint` requires."""
        segments = [list(segment) for segment in self.segments]
        return {**vars(self), "segments": segments, "current": json.loads(json.dumps(self.current))}

    @classmethod
    def from_plain(cls, values: Mapping[str, Any] | None) -> StreamPosition:
        if values is None:
            return cls()
        segments = tuple(Segment(*segment) for segment in values["segments"])
        current = None if values["current"] is None else RankPosition(*values["current"])
        return cls(**{**values, "segments": segments, "current": current})


class _LogEntry(NamedTuple):
    previous_row_count: int
    previous_position: RankPosition
    worker_index: int
    row_count: int
    get_position: Callable[[int], Position | None]


class DeliveryLog:
    """Counts an iteration's rows and, if it has a `start`, keeps the positions of its latest batches.

    One thread appends. Other threads and signal handlers may read at any moment.
    """

    def __init__(self) -> None:
        self.row_count = 0
        self.start: StreamPosition | None = None
        self.group_row_count = 1
        self.latest_position: RankPosition | None = None
        self._entries: deque[_LogEntry] = deque(maxlen=_MAX_LOG_ENTRIES)
        self._paddings = [(0, 0)]  # the row count after each short group, and the rows that all up to it lack

    def set_start(self, start: StreamPosition | None, group_row_count: int) -> None:
        if self.start is None and start is not None:
            self.latest_position = start.current
            self.group_row_count = group_row_count
            self.start = start

    def append(self, worker_index: int, row_count: int, get_position: Callable[[int], Position | None]) -> None:
        """`get_position` is that of a `StreamBatch`, but may return None for a part of the rows."""
        previous = self.latest_position
        if previous is not None:
            self._entries.append(_LogEntry(self.row_count, previous, worker_index, row_count, get_position))
            self.latest_position = previous.advance(worker_index, row_count, get_position(row_count))
        self.row_count += row_count

    def end_group(self, group_row_count: int) -> None:
        """Note that the rows so far end a group, which may have fewer than `group_row_count` rows."""
        _, padding = self._paddings[-1]
        if self.start is not None and (missing_count := -(self.row_count + padding) % group_row_count):
            self._paddings.append((self.row_count, padding + missing_count))

    def count_padded_rows(self, row_count: int) -> int:
        """Return what `row_count` would be if each short group within it were full."""
        index = bisect.bisect_right(self._paddings, row_count, key=lambda entry: entry[0]) - 1
        return row_count + self._paddings[index][1]

    def find_position(self, row_count: int) -> RankPosition | None:
        """Return the position after `row_count` rows, or None if the log does not have it."""
        for entry in reversed(list(self._entries)):
            count_in_batch = row_count - entry.previous_row_count
            if 0 < count_in_batch <= entry.row_count:
                position = entry.get_position(count_in_batch)
                if position is None:
                    return None
                return entry.previous_position.advance(entry.worker_index, count_in_batch, position)
        return None
