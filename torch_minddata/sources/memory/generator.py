"""Wrappers that give third-party datasets and iterables the operations of `tmd`."""

from collections.abc import Container, Iterable, Iterator, Sequence, Sized
from functools import cached_property
from typing import Any, Literal, Unpack

from torch.utils.data import IterableDataset

from ...columns.record_batch import RecordBatch
from ...core.arguments import validate_choice, validate_column_names, validate_integer
from ...core.arrays import IndexArray
from ...core.schema import Schema
from ...execution.indexed.partial_schema import PartialSchema
from ...execution.indexed.probing import probe_schema
from ...execution.indexed.reader import BatchReader
from ...execution.stream.order import OrderKeywords
from ...pipeline.facades import ReaderDataset, StreamDataset, get_reader
from ...pipeline.moved_arguments import MOVED_FROM_MAP_STYLE, reject_moved_arguments
from ...storage.memory_maps import MappedArray, is_memory_mapped
from ..base.source import Source
from .items import convert_items, create_item_schema, get_source_name
from .iterable import CountedIterableReader, SelfShardingIterableReader


def _is_map_style(source: Any) -> bool:
    return hasattr(source, "__getitem__") and hasattr(source, "__len__") and not isinstance(source, IterableDataset)


def _validate_optional_names(column_names: str | Sequence[str] | None) -> tuple[str, ...] | None:
    return None if column_names is None else validate_column_names("column_names", column_names)


def _create_indexed_reader(items: list[Any], column_names: tuple[str, ...] | None) -> BatchReader:
    return get_reader(GeneratorDataset(items, column_names))


def _create_iterable_reader(
    source: Any, column_names: tuple[str, ...] | None, length: int | None, sharding: Any, world_size: int | None
) -> BatchReader:
    if isinstance(source, Iterator) or not (isinstance(source, Iterable) or callable(source)):
        raise TypeError(
            f"source must be readable in every epoch: pass a function that creates the iterator, not {source!r:.60}"
        )
    if validate_choice("sharding", sharding, (None, "split", "source")) == "source":
        if length is not None:
            raise TypeError(f'length={length} cannot be used with sharding="source", which reads each shard to its end')
        return SelfShardingIterableReader(source, column_names, _create_indexed_reader, world_size)
    if length is None and isinstance(source, Sized):
        length = len(source)
    length = None if length is None else validate_integer("length", length, 0)
    return CountedIterableReader(source, column_names, _create_indexed_reader, length, sharding)


class GeneratorDataset(Source):
    """Wraps any PyTorch or Hugging Face dataset, or a sequence. A dict or tuple item has a value for each column, and
    Pillow images become `uint8 (C, H, W)`. An iterable, or a function that returns one, becomes a stream in iteration
    order, whose rows are counted first unless it has a `len` or you pass `length`. With several ranks or workers it
    needs `sharding`: `"split"` if every copy yields the same rows in the same order, or `"source"` if it shards itself.

    Example:
        >>> GeneratorDataset([("a", 1), ("b", 0)], ["text", "label"])[1]
        {'text': 'b', 'label': 0}
        >>> list(GeneratorDataset(lambda: iter("abc"), "letter").batch(2))
        [{'letter': ['a', 'b']}, {'letter': ['c']}]
    """

    layout = "no files"

    def __new__(
        cls,
        source: Any = (),
        column_names: str | Sequence[str] | None = None,
        *,
        length: int | None = None,
        sharding: Literal["split", "source"] | None = None,
        **order: Unpack[OrderKeywords],
    ) -> Any:
        if _is_map_style(source):
            reject_moved_arguments(order, MOVED_FROM_MAP_STYLE)
            if order or length is not None or sharding is not None:
                argument_name = min(order, default="sharding" if length is None else "length")
                raise TypeError(f"{argument_name} is for an iterable source; use .stream() or a sampler")
            return super().__new__(cls)
        names = _validate_optional_names(column_names)
        reader = _create_iterable_reader(source, names, length, sharding, order.get("world_size"))
        return StreamDataset(ReaderDataset(reader), **order)

    def __init__(
        self,
        source: Any,
        column_names: str | Sequence[str] | None = None,
        *,
        length: int | None = None,
        sharding: Literal["split", "source"] | None = None,
        **order: Unpack[OrderKeywords],
    ) -> None:
        self._source = MappedArray(source) if is_memory_mapped(source) else source
        self._item_column_names = _validate_optional_names(column_names)
        self._repr_arguments = get_source_name(source)
        if classes := getattr(source, "classes", None):
            self.classes = list(classes)

    def __len__(self) -> int:
        return len(self._source)

    @cached_property
    def schema(self) -> Schema:
        return probe_schema(get_reader(self), fixed_shape=False)

    def _get_partial_schema(self) -> PartialSchema:
        return create_item_schema(self._item_column_names)

    def _read_columns(self, indices: IndexArray, column_names: Container[str]) -> RecordBatch:
        index_list = indices.tolist()
        get_items = getattr(self._source, "__getitems__", None)
        items = get_items(index_list) if get_items and index_list else [self._source[index] for index in index_list]
        return convert_items(items, self._item_column_names)
