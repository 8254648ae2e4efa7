"""`MapDataset` and `StreamDataset`. They share a module because each converts to the other."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NoReturn, Unpack

import numpy as np
from torch.utils.data import Dataset, IterableDataset

from ..core.arguments import validate_integer
from ..core.arrays import IndexArray, find_equal_runs
from ..core.schema import Schema
from ..execution.indexed.access import iter_rows, read_row, read_rows
from ..execution.indexed.adapter import DatasetAdapter, GetItemAdapter
from ..execution.indexed.concat import ConcatReader
from ..execution.indexed.reader import BatchReader
from ..execution.indexed.select import SelectReader, split_reader
from ..execution.indexed.zip import ZipReader
from ..execution.stream.controller import StreamController
from ..execution.stream.filter import FilterReader, FlatMapReader
from ..execution.stream.order import OrderKeywords, StreamOrder
from ..execution.stream.plan import StreamPlan
from ..interop.collate import LazyBatch, to_batch
from ..interop.pickling import get_dataset_state
from .dataset import ColumnNamesLike, Operations
from .moved_arguments import MOVED_FROM_MAP_STYLE, MOVED_FROM_STREAMS, reject_moved_arguments


class MapDataset(Operations, Dataset[Any]):
    """A map-style dataset that reads a batch at a time. A subclass needs only `__len__` and `read`.

    Example:
        >>> class Squares(MapDataset):
        ...     def __len__(self):
        ...         return 100
        ...
        ...     def read(self, rows, wanted):
        ...         return {"number": rows, "square": rows**2}
        >>> Squares()[7]
        {'number': 7, 'square': 49}
        >>> Squares()[[2, 3]]["square"]
        tensor([4, 9])
    """

    label_column: str | None = "label"  # the column that `targets` and `classes` describe
    length_column: str | None = "waveform"  # the column that `lengths` describes

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        _reject_unsupported_arguments(cls, kwargs)
        return super().__new__(cls)

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__")

    def read(self, rows: IndexArray, wanted: Container[str]) -> Mapping[str, Any]:
        """Return the columns of these rows, each an array, a tensor or a list.

        Args:
            rows: An `int64` array of valid row indices, in any order and possibly with duplicates.
            wanted: The names of the columns that are needed. Other columns may be left out.
        """
        raise NotImplementedError(f"{type(self).__name__} must define read(rows, wanted)")

    def locate(self, row: int) -> str:
        """Return where the row at this index is stored, for an error message."""
        return f"{self.name}, row {row}"

    @cached_property
    def name(self) -> str:
        return type(self).__name__.removesuffix("Dataset") or type(self).__name__

    @cached_property
    def files(self) -> list[str]:
        """The files that the rows come from."""
        return []

    @cached_property
    def schema(self) -> Schema:
        """Each column's dtype and shape. After a user's function, finding it calls a copy of that on one row."""
        return get_reader(self).compute_schema()

    @cached_property
    def classes(self) -> list[str]:
        """The name of each label."""
        raise AttributeError(f"{self.name} has no classes")

    @cached_property
    def class_to_idx(self) -> dict[str, int]:
        return {name: label for label, name in enumerate(self.classes)}

    @cached_property
    def targets(self) -> IndexArray:
        """Every row's label, or -1 if it has none. Nothing is decoded."""
        raise AttributeError(f"{self.name} has no targets")

    @cached_property
    def lengths(self) -> IndexArray:
        """Every row's length in frames. No audio is read."""
        raise AttributeError(f"{self.name} has no lengths")

    def class_indices(self) -> dict[int, list[int]]:
        """Return each label's row indices, in ascending order. Rows without a label are left out."""
        targets = np.asarray(self.targets)
        indices = targets.argsort(kind="stable")
        labels = targets[indices]
        runs = (run for run in find_equal_runs(labels) if labels[run.start] >= 0)
        return {int(labels[run.start]): indices[run].tolist() for run in runs}

    def __getitem__(self, index: Any) -> Any:
        """Return one row, or a batch for a slice or a sequence of row indices."""
        reader = self._tmd_get_reader()
        if type(index) is not int:
            if isinstance(index, slice):
                index = np.arange(*index.indices(len(self)))
            if isinstance(index, (list, range)) or getattr(index, "ndim", None):
                return to_batch(read_rows(reader, index), reader.row_format)
        return read_row(reader, index)

    def __getitems__(self, indices: Sequence[int]) -> Any:
        if _overrides_getitem(self):
            return [self[index] for index in indices]
        reader = self._tmd_get_reader()
        return LazyBatch(read_rows(reader, indices), reader.row_format)

    def __iter__(self) -> Iterator[Any]:
        # Python's fallback would take an IndexError inside a user's function for the end of the data.
        reader = get_reader(self)
        if reader.supports_read_ahead():
            return iter_rows(reader)
        return (self[index] for index in range(len(self)))

    def filter(self, predicate: Callable[..., Any], input_columns: ColumnNamesLike | None = None) -> MapDataset:
        """Keep the rows for which `predicate` is true. It gets the input columns' values or, without any, the row.

        The predicate runs once per row, now, and only the input columns are read.
        """
        return ReaderDataset(FilterReader(get_reader(self), predicate, input_columns).evaluate())

    def take(self, n: int) -> MapDataset:
        """Keep the first `n` rows."""
        return ReaderDataset(SelectReader(get_reader(self), slice(validate_integer("n", n, 0)), f"take({n})"))

    def skip(self, n: int) -> MapDataset:
        """Drop the first `n` rows."""
        return ReaderDataset(SelectReader(get_reader(self), slice(validate_integer("n", n, 0), None), f"skip({n})"))

    def split(self, sizes: Sequence[float], seed: int = 0) -> list[MapDataset]:
        """Return random, disjoint parts, equal on all ranks. `sizes` are row counts, or fractions that add up to 1."""
        return [ReaderDataset(reader) for reader in split_reader(get_reader(self), sizes, seed)]

    def concat(self, other: MapDataset) -> MapDataset:
        """Return these rows followed by those of `other`, which must have the same columns."""
        return ReaderDataset(ConcatReader([get_reader(self), _get_operand_reader("concat", other)]))

    def __add__(self, other: Any) -> Any:
        is_torch_dataset = isinstance(other, Dataset) and not isinstance(other, (MapDataset, IterableDataset))
        return super().__add__(other) if is_torch_dataset else self.concat(other)

    def zip(self, other: MapDataset) -> MapDataset:
        """Return the columns of both datasets, which must be equally long and share no column name."""
        return ReaderDataset(ZipReader(get_reader(self), _get_operand_reader("zip", other)))

    def stream(self, **order: Unpack[OrderKeywords]) -> StreamDataset:
        """Return the same rows as an `IterableDataset` that shards itself."""
        return StreamDataset(self, **order)

    def __repr__(self) -> str:
        reader = get_reader(self)
        return f"<{reader.describe()}: {len(self):,} rows{_format_columns(reader)}>"

    def __getstate__(self) -> dict[str, Any]:
        return get_dataset_state(self)

    def _tmd_get_reader(self) -> BatchReader:
        """Return the reader behind `MapDataset.__getitem__`. Others call `get_reader`, which honors an override."""
        return DatasetAdapter(self)

    def _tmd_append_operation(self, create_reader: Callable[[BatchReader], BatchReader]) -> MapDataset:
        return ReaderDataset(create_reader(get_reader(self)))

    def _tmd_get_all_rows(self, operation: str) -> BatchReader:
        return get_reader(self)

    def _tmd_get_fingerprint(self) -> str:
        return get_reader(self).get_fingerprint()


class _ReaderAttribute:
    """Forwards an attribute to the reader, so that datasets derived later also see an assigned value."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, dataset: ReaderDataset | None, owner: type | None = None) -> Any:
        return self if dataset is None else getattr(dataset._tmd_reader, self._name)

    def __set__(self, dataset: ReaderDataset, value: Any) -> None:
        setattr(dataset._tmd_reader, self._name, value)


class ReaderDataset(MapDataset):
    """The facade of a reader, which is what the operations return."""

    name: Any = _ReaderAttribute()
    files: Any = _ReaderAttribute()
    schema: Any = _ReaderAttribute()
    classes: Any = _ReaderAttribute()
    targets: Any = _ReaderAttribute()
    lengths: Any = _ReaderAttribute()
    label_column: Any = _ReaderAttribute()
    length_column: Any = _ReaderAttribute()

    def __init__(self, reader: BatchReader) -> None:
        self._tmd_reader = reader

    def __len__(self) -> int:
        return len(self._tmd_reader)

    def locate(self, row: int) -> str:
        return self._tmd_reader.locate(row)

    def _tmd_get_reader(self) -> BatchReader:
        return self._tmd_reader


class StreamDataset(Operations, IterableDataset[Any]):
    """An `IterableDataset` that partitions its rows over ranks and loader workers.

    The order keywords are `shuffle` (`False`, `True`, or `"files"` to shuffle only the files), `seed`, `rank`,
    `world_size`, `group`, `num_samples` and `remainder`, as on `ShardSampler`. They apply last: `take`, `skip` and
    `concat` choose among the rows in their stored order, before shuffling and sharding.

    Example:
        >>> from torch_minddata import NumpySlicesDataset
        >>> numbers = NumpySlicesDataset({"n": range(10)})
        >>> list(numbers.stream(rank=1, world_size=2).batch(3))
        [{'n': tensor([5, 6, 7])}, {'n': tensor([8, 9])}]
    """

    def __init__(self, dataset: MapDataset, **order: Unpack[OrderKeywords]) -> None:
        reject_moved_arguments(order, MOVED_FROM_STREAMS)
        self._tmd_controller = StreamController(
            StreamPlan.create(get_reader(dataset), StreamOrder.from_keywords(order))
        )

    def __iter__(self) -> Iterator[Any]:
        return self._tmd_controller.create_iterator()

    def __len__(self) -> int:
        """Return this rank's row count in one iteration or, after `batch`, its batch count."""
        return self._tmd_plan.get_length()

    def __getitem__(self, index: Any) -> NoReturn:
        raise TypeError("a stream cannot be indexed; use its .indexed()")

    def __bool__(self) -> bool:
        return True  # otherwise a truth test would call `__len__`, which can raise

    @property
    def num_real(self) -> int:
        """How many of this rank's rows in an epoch come before the duplicates that `remainder="wrap"` adds."""
        return self._tmd_plan.count_real_rows()

    @property
    def name(self) -> str:
        return self._tmd_rows.name

    @property
    def files(self) -> list[str]:
        return self._tmd_rows.files

    @property
    def schema(self) -> Schema:
        """The schema of a row, also after `batch`."""
        return self._tmd_rows.schema

    @property
    def classes(self) -> list[str]:
        return self._tmd_rows.classes

    @property
    def class_to_idx(self) -> dict[str, int]:
        return self._tmd_rows.class_to_idx

    @property
    def targets(self) -> IndexArray:
        """Like `lengths` and `class_indices()`, it describes all rows in their stored order."""
        return self._tmd_rows.targets

    @property
    def lengths(self) -> IndexArray:
        return self._tmd_rows.lengths

    def class_indices(self) -> dict[int, list[int]]:
        return self._tmd_rows.class_indices()

    def filter(
        self, predicate: Callable[..., Any], input_columns: ColumnNamesLike | None = None, *, stateless: bool = False
    ) -> StreamDataset:
        """Keep the rows for which `predicate` is true. It gets the input columns' values or, without any, the row.

        `stateless=True` declares that the result for a row does not depend on earlier calls. The stream then resumes
        without replay, and at any world size.
        """
        plan = self._tmd_plan
        reader = FilterReader(plan.get_unbatched("filter"), predicate, input_columns, stateless)
        return self._tmd_derive(plan.with_reader(reader))

    def flat_map(
        self, function: Callable[[Any], Iterable[Mapping[str, Any]]], *, stateless: bool = False
    ) -> StreamDataset:
        """Replace each row with any number of rows, which `function` returns. `stateless` is as on `filter`."""
        plan = self._tmd_plan
        return self._tmd_derive(plan.with_reader(FlatMapReader(plan.get_unbatched("flat_map"), function, stateless)))

    def take(self, n: int) -> StreamDataset:
        """Keep the first `n` rows or, after `batch`, the rows of `n` batches, counted over all ranks."""
        return self._tmd_derive(self._tmd_plan.slice_rows(0, validate_integer("n", n, 0), f"take({n})"))

    def skip(self, n: int) -> StreamDataset:
        """Drop the rows that `take(n)` keeps."""
        return self._tmd_derive(self._tmd_plan.slice_rows(validate_integer("n", n, 0), None, f"skip({n})"))

    def concat(self, other: StreamDataset) -> StreamDataset:
        """Return the rows of both streams, which need the same columns and order keywords. A shuffle mixes them."""
        if not isinstance(other, StreamDataset):
            raise TypeError(f"concat needs another stream, not {type(other).__name__}; a dataset has .stream()")
        return self._tmd_derive(self._tmd_plan.concat(other._tmd_plan), other)

    def __add__(self, other: Any) -> Any:
        return self.concat(other)

    def repeat(self, count: int | None = None) -> StreamDataset:
        """Run `count` epochs, or endless ones, in one iteration. Each epoch is shuffled and partitioned anew."""
        return self._tmd_derive(self._tmd_plan.repeat(count))

    def batch(self, size: int, drop_remainder: bool = False) -> StreamDataset:
        """Yield batches for `DataLoader(stream, batch_size=None)`, in an order that is independent of `num_workers`."""
        return self._tmd_derive(self._tmd_plan.batch(size, drop_remainder))

    def indexed(self) -> MapDataset:
        """Return all rows as a map-style dataset, on any rank and whatever the order keywords."""
        self._tmd_plan.require_single_epoch("indexed")
        return to_dataset(self._tmd_plan.get_unbatched("indexed").to_indexed())

    def set_epoch(self, epoch: int) -> None:
        """Use the order of `epoch` in every iteration from now on, in the loader's workers too."""
        self._tmd_controller.set_epoch(validate_integer("epoch", epoch, 0))

    @property
    def epoch(self) -> int:
        """The epoch of the current iteration; after `load_state_dict`, the epoch to continue from."""
        return self._tmd_controller.checkpointer.get_epoch()

    def state_dict(self, consumed: int | None = None) -> dict[str, Any]:
        """As on `ShardSampler`. Call it on the stream that the loader has; `consumed` counts rows, not batches."""
        return self._tmd_controller.get_state(consumed)

    def gather_state_dict(self, group: Any = None, *, consumed: int | None = None) -> dict[str, Any]:
        """Like `state_dict`, with the position of every rank. It is a collective: all ranks must call it."""
        checkpointer = self._tmd_controller.checkpointer
        return checkpointer.gather_state(lambda: checkpointer.find_position(consumed), group)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next iteration continue from `state`."""
        self._tmd_controller.load_state(state)

    def verify(self, group: Any = None) -> None:
        """Raise on every rank if the ranks disagree on the rows, the seed or the epoch. All ranks must call it."""
        self._tmd_controller.checkpointer.verify(group)

    def __repr__(self) -> str:
        plan = self._tmd_plan
        return f"<{plan.reader.describe()}: a stream{_format_columns(plan.reader)}; {plan.describe_order()}>"

    @property
    def _tmd_plan(self) -> StreamPlan:
        return self._tmd_controller.plan

    @cached_property
    def _tmd_rows(self) -> MapDataset:
        return to_dataset(self._tmd_plan.reader)

    def _tmd_append_operation(self, create_reader: Callable[[BatchReader], BatchReader]) -> StreamDataset:
        plan = self._tmd_plan
        return self._tmd_derive(plan.append_operation(create_reader(plan.reader)))

    def _tmd_get_all_rows(self, operation: str) -> BatchReader:
        self._tmd_plan.require_single_epoch(operation)
        _reject_iter_override(self)
        self._tmd_plan.reader.require_all_rows(operation)
        return self._tmd_plan.reader

    def _tmd_derive(self, plan: StreamPlan, *other_parents: StreamDataset) -> StreamDataset:
        _reject_iter_override(self)
        stream = object.__new__(StreamDataset)
        stream._tmd_controller = StreamController(plan, [parent._tmd_controller for parent in (self, *other_parents)])
        return stream


def get_reader(dataset: MapDataset) -> BatchReader:
    """Return the reader that gives the rows of `dataset`."""
    reader = dataset._tmd_get_reader()
    return GetItemAdapter(dataset, reader) if _overrides_getitem(dataset) else reader


def get_stream_controller(stream: StreamDataset) -> StreamController:
    return stream._tmd_controller


def to_dataset(reader: BatchReader) -> MapDataset:
    """The inverse of `get_reader`."""
    if isinstance(reader, DatasetAdapter) and isinstance(reader.dataset, MapDataset):
        return reader.dataset
    return ReaderDataset(reader)


def _overrides_getitem(dataset: MapDataset) -> bool:
    return type(dataset).__getitem__ is not MapDataset.__getitem__


def _reject_iter_override(stream: StreamDataset) -> None:
    if type(stream).__iter__ is not StreamDataset.__iter__:
        raise TypeError(f"operations would bypass {type(stream).__name__}.__iter__; write it as a map or a flat_map")


def _get_operand_reader(operation: str, other: Any) -> BatchReader:
    if not isinstance(other, MapDataset):
        hint = "; use its .indexed(), or this dataset's .stream()" if isinstance(other, StreamDataset) else ""
        raise TypeError(f"{operation} needs another map-style tmd dataset, not {type(other).__name__}{hint}")
    return get_reader(other)


def _format_columns(reader: BatchReader) -> str:
    schema = reader.get_known_schema()
    return " of " + ", ".join(f"{name}: {field}" for name, field in schema.items()) if schema else ""


def _reject_unsupported_arguments(dataset_type: type[MapDataset], keywords: Mapping[str, Any]) -> None:
    """Explain an argument that MindSpore or torchvision accepts, where Python would only call it unexpected."""
    if "download" not in keywords and MOVED_FROM_MAP_STYLE.keys().isdisjoint(keywords):
        return
    parameters = inspect.signature(dataset_type.__init__, annotation_format=Format.FORWARDREF).parameters
    unknown_names = [name for name in keywords if name not in parameters]
    if "download" in unknown_names and (layout := getattr(dataset_type, "layout", None)) is not None:
        raise TypeError(
            f"{dataset_type.__name__} has no address to download from; get the corpus from its publisher, or through "
            f"torchvision or torchaudio if they have it. Expected layout: {layout}"
        )
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        reject_moved_arguments(unknown_names, MOVED_FROM_MAP_STYLE)
