"""Sources whose rows are held in memory or generated."""

import math
from collections.abc import Container, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch

from ...columns.borrowed import copy_values
from ...columns.conversion import as_column
from ...columns.dense import DenseColumn
from ...columns.lists import StringColumn
from ...columns.ragged import RaggedColumn
from ...columns.record_batch import RecordBatch
from ...core.arguments import require_columns, validate_column_names, validate_integer
from ...core.arrays import IndexArray, allocate_tensor, as_read_only, concat_ranges
from ...core.keys import derive_key
from ...core.schema import INTEGER_FIELD
from ...core.threads import map_rows
from ...samplers.permutation import hash64
from ...storage.memory_maps import MappedArray, is_memory_mapped
from ...storage.paths import PathLike
from ..base.column_readers import make_field
from ..base.declared_schema import Schema, as_schema
from ..base.source import Source


class _InMemorySource(Source):
    layout = "no files"
    _values_by_name: dict[str, Any]

    def __len__(self) -> int:
        return len(next(iter(self._values_by_name.values())))

    def _read_columns(self, indices: IndexArray, column_names: Container[str]) -> dict[str, Any]:
        return {
            name: _take_rows(values, indices) for name, values in self._values_by_name.items() if name in column_names
        }

    @cached_property
    def targets(self) -> IndexArray:
        if self.label_column is not None and self.label_column in self._values_by_name:
            labels = self.project(self.label_column)
            if labels.schema[self.label_column] == INTEGER_FIELD:
                return as_read_only(labels[:][self.label_column].numpy())
        return super().targets


def _take_rows(values: Any, indices: IndexArray) -> Any:
    """Return a copy of the rows at `indices` of `values`, which is an array, a `MappedArray` or a `Column`."""
    if isinstance(values, MappedArray):
        values = values.array
    if isinstance(values, np.ndarray):
        # `take` is faster, but would first copy the whole of an array that is not contiguous.
        array = values.take(indices, axis=0) if values.flags.c_contiguous else np.ascontiguousarray(values[indices])
        return copy_values(array.tolist()) if array.dtype.hasobject else array
    column = values.take_rows(indices)
    rows = column.get_values()
    if isinstance(rows, list) and not isinstance(column, StringColumn):
        rows[:] = copy_values(rows)  # an in-place edit must not change the dataset
    return column


class NumpySlicesDataset(_InMemorySource):
    """Row `i` is item `i` of each column. A dict or a data frame has a column for each key, and a tuple has one for
    each item; a list, array or tensor is one column. The columns are named by `column_names`, otherwise by their keys
    or `column_0` and so on.

    Example:
        >>> NumpySlicesDataset({"x": np.eye(2, dtype=np.float32), "label": [3, 4]})[1]
        {'x': tensor([0., 1.]), 'label': 4}
    """

    def __init__(self, data: Any, column_names: str | Sequence[str] | None = None) -> None:
        if hasattr(data, "keys"):
            columns = {str(key): data[key] for key in data}
        else:
            column_values = data if isinstance(data, tuple) else [data]
            columns = {f"column_{index}": values for index, values in enumerate(column_values)}
        names = list(columns) if column_names is None else validate_column_names("column_names", column_names)
        if len(names) != len(columns):
            raise ValueError(f"column_names has {len(names)} names for {len(columns)} columns")
        self._values_by_name = {
            name: _to_indexable_column(name, values) for name, values in zip(names, columns.values(), strict=True)
        }
        lengths = {name: len(values) for name, values in self._values_by_name.items()}
        if len(set(lengths.values())) != 1 or not len(self):
            raise ValueError(f"the columns must have the same nonzero length, but have the lengths {lengths}")


def _to_indexable_column(name: str, values: Any) -> Any:
    """Return `values` as an array, a `MappedArray` or a `Column`."""
    if isinstance(values, (list, tuple, range)):
        return _convert_list(name, list(values))
    values = values if isinstance(values, torch.Tensor) else np.asarray(values)
    if not values.ndim:
        raise TypeError(f"column {name!r} must have an item for each row, not {values!r:.60}")
    if isinstance(values, torch.Tensor):
        return DenseColumn(values)
    return MappedArray(values) if is_memory_mapped(values) else values


def _convert_list(name: str, rows: list[Any]) -> Any:
    """Return `rows` as an array or a `Column`. Rows that are lists of numbers become arrays of one dtype."""
    if not rows or not isinstance(rows[0], (list, tuple)):
        return as_column(name, rows, "data")
    arrays = [np.asarray(row) for row in rows]
    if not all(array.dtype.kind in "biuf" for array in arrays):
        return as_column(name, rows, "data")
    dtypes = {array.dtype for array in arrays if array.size}
    common_dtype = np.result_type(*dtypes) if dtypes else np.dtype(np.int64)
    arrays = [array.astype(np.float32 if common_dtype.kind == "f" else common_dtype) for array in arrays]
    has_one_shape = len({array.shape for array in arrays}) == 1
    return np.stack(arrays) if has_one_shape else as_column(name, arrays, "data")


class PaddedDataset(_InMemorySource):
    """A row for each dict in `padded_samples`. For exact evaluation, `remainder="keep"` needs no such padding rows.

    Example:
        >>> PaddedDataset([{"text": "", "label": -1}])[0]
        {'text': '', 'label': -1}
    """

    def __init__(self, padded_samples: Sequence[Mapping[str, Any]]) -> None:
        if isinstance(padded_samples, Mapping) or not padded_samples:
            raise ValueError("padded_samples must be a list of at least one dict")
        self._values_by_name = RecordBatch.from_rows(list(padded_samples), "padded_samples")


class FakeImageDataset(Source):
    """Random images. Columns: `image`, `uint8 (C, H, W)` for an `image_size` of (H, W, C); `label`. Row `i` depends
    only on `base_seed + i`.

    Example:
        >>> FakeImageDataset(10, (8, 6, 3)).schema
        {'image': uint8<3,8,6>, 'label': int64}
    """

    layout = "no files"

    def __init__(
        self,
        num_images: int = 1000,
        image_size: Sequence[int] = (224, 224, 3),
        num_classes: int = 10,
        base_seed: int = 0,
    ) -> None:
        if not isinstance(image_size, Sequence) or len(image_size) != 3:
            raise ValueError(f"image_size must be (height, width, channels), not {image_size!r}")
        height, width, channels = (validate_integer("a size in image_size", size, 1) for size in image_size)
        self._image_shape = channels, height, width
        self._row_count = validate_integer("num_images", num_images, 1)
        self._base_seed = validate_integer("base_seed", base_seed, 0)
        class_count = validate_integer("num_classes", num_classes, 1)
        self.classes = list(map(str, range(class_count)))
        self._fields = {"image": make_field(torch.uint8, *self._image_shape), "label": INTEGER_FIELD}
        self._repr_arguments = f"{num_images}, {tuple(image_size)}"

    def __len__(self) -> int:
        return self._row_count

    def _read_columns(self, indices: IndexArray, column_names: Container[str]) -> dict[str, Any]:
        labels = {"label": self._generate_labels(indices)}
        if "image" not in column_names:
            return labels
        images = allocate_tensor((len(indices), *self._image_shape), torch.uint8)
        image_bytes = math.prod(self._image_shape)
        word_count = -(-image_bytes // 8)
        flat_images = images.numpy().reshape(len(indices), image_bytes)

        def fill_image(position: int) -> None:
            words = np.random.SFC64(self._base_seed + indices.item(position)).random_raw(word_count)
            flat_images[position] = words.view(np.uint8)[:image_bytes]

        map_rows(fill_image, len(indices), images.nbytes)
        return {"image": images, **labels}

    def _generate_labels(self, indices: IndexArray) -> IndexArray:
        return (hash64(indices + self._base_seed, 0) % np.uint64(len(self.classes))).astype(np.int64)

    @cached_property
    def targets(self) -> IndexArray:
        return as_read_only(self._generate_labels(np.arange(len(self))))


class RandomDataset(Source):
    """Random values in the columns of a `Schema`, the same in every epoch; a size of -1 varies from 1 to 32. Without a
    schema it has one column `c0` of 32 floats, and without a row count it has 1,024 rows.

    Example:
        >>> RandomDataset(5, Schema().add_column("x", "int16", [2, -1])).schema
        {'x': int16<2,*>}
    """

    layout = "no files"

    def __init__(
        self,
        total_rows: int | None = None,
        schema: Schema | PathLike | None = None,
        columns_list: Iterable[str] | None = None,
    ) -> None:
        declared = as_schema(schema) or Schema().add_column("c0", "float32", [32])
        names = list(declared.columns) if columns_list is None else validate_column_names("columns_list", columns_list)
        require_columns(names, declared.columns)
        if total_rows is None:
            self._row_count = declared.num_rows or 1024
        else:
            self._row_count = validate_integer("total_rows", total_rows, 1)
        self._dtypes_and_shapes = {}
        for name in names:
            type_name, shape, rank = declared.columns[name]
            if type_name == "string":
                raise ValueError(f"column {name!r} has the type string; RandomDataset generates only numbers")
            self._dtypes_and_shapes[name] = np.dtype(type_name), ((-1,) * rank if shape is None else shape)
        self._fields = {name: make_field(dtype, *shape) for name, (dtype, shape) in self._dtypes_and_shapes.items()}

    def __len__(self) -> int:
        return self._row_count

    def _read_columns(self, indices: IndexArray, column_names: Container[str]) -> dict[str, Any]:
        return {name: self._generate_column(name, indices) for name in self._dtypes_and_shapes if name in column_names}

    def _generate_column(self, name: str, indices: IndexArray) -> Any:
        dtype, shape = self._dtypes_and_shapes[name]
        declared_sizes = np.array(shape, np.int64)
        row_seeds = (hash64(indices, derive_key(name)) >> np.uint64(2)).view(np.int64)
        random_sizes = 1 + (row_seeds[:, None] >> 5 * np.arange(len(shape))) % 32  # 5 bits of the seed for each axis
        shapes = np.where(declared_sizes < 0, random_sizes, declared_sizes)
        element_seeds = concat_ranges(row_seeds, shapes.prod(axis=1))
        values = _convert_random_bits(hash64(element_seeds, derive_key(name, "values")), dtype)
        if -1 in shape:
            return RaggedColumn(values, shapes)
        return torch.from_numpy(values.reshape(len(indices), *shape))


def _convert_random_bits(bits: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Convert random `uint64` values to `dtype`. Floats are multiples of 1 / 2048 in [0, 1), exact in `float16`."""
    if dtype.kind == "f":
        return ((bits >> np.uint64(53)) / 2048).astype(dtype)
    if dtype.kind == "b":
        return (bits & np.uint64(1)).astype(dtype)
    return bits.astype(dtype)
