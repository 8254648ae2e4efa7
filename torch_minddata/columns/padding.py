"""Stacking rows of different sizes into one padded tensor."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ..core.arrays import allocate_tensor, as_tensor
from ..core.errors import RowError
from ..core.threads import map_rows
from .lazy_array import LazyArray


def as_paddable(name: str, value: Any, position: int) -> Any:
    """Return the value at `position` of column `name` as a tensor, an array or a `LazyArray` with at least one axis."""
    array: Any = value
    if not isinstance(value, (torch.Tensor, LazyArray)):
        array = np.asarray(value)
        if array.dtype.kind not in "biuf":
            raise RowError(f"pad needs numbers, but column {name!r} holds {value!r:.60}", position)
        if array.dtype.kind == "f" and not isinstance(value, np.ndarray):
            array = array.astype(np.float32 if array.size else np.int64)
    if not array.shape:
        raise RowError(f"column {name!r} holds single numbers, which have no axis to pad", position)
    return array


@dataclass(frozen=True)
class Padder:
    """A `CollateFn` that pads each row with `value` along `axes`, to `length` or, without one, to the longest row."""

    value: float
    length: int | None
    axes: tuple[int, ...]

    def __call__(self, name: str, values: list[Any]) -> torch.Tensor:
        rows = [as_paddable(name, value, position) for position, value in enumerate(values)]
        shape = self._compute_padded_shape(name, rows)
        dtype = _find_common_dtype(rows)
        self.validate_value(name, dtype)
        batch = allocate_tensor([len(rows), *shape], dtype)
        uses_numpy = all(isinstance(row, (LazyArray, np.ndarray)) for row in rows)
        target: Any = batch.numpy() if uses_numpy else batch  # slicing costs a tenth as much in NumPy as in torch

        def write_row(position: int) -> None:
            row = rows[position]
            region: Any = (position, *map(slice, row.shape))
            for axis in self.axes:
                target[(*region[: axis + 1], slice(row.shape[axis], None))] = self.value
            if isinstance(row, LazyArray):
                row.write(batch.numpy()[region])
            else:
                target[region] = row if uses_numpy or isinstance(row, torch.Tensor) else as_tensor(row)

        map_rows(write_row, len(rows), batch.nbytes)
        return batch

    def validate_value(self, name: str, dtype: torch.dtype) -> None:
        if dtype.is_floating_point or dtype.is_complex:
            return
        low, high = (0, 1) if dtype is torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)
        if not low <= self.value <= high or self.value % 1:
            raise ValueError(f"the pad value {self.value} does not fit column {name!r}, which holds {dtype}")

    def _compute_padded_shape(self, name: str, rows: list[Any]) -> list[int]:
        shape = [max(sizes) for sizes in zip(*(row.shape for row in rows), strict=True)]
        for axis, size in enumerate(shape):
            if axis in self.axes:
                shape[axis] = max(size, self.length or 0)
            elif any(row.shape[axis] != size for row in rows):
                raise ValueError(f"the rows of {name!r} also differ along axis {axis}; give pad the `axis` to pad")
        return shape


def _find_common_dtype(rows: list[Any]) -> torch.dtype:
    # Empty rows are ignored, because an empty Python list has no dtype.
    row_dtypes = {row.dtype for row in rows if all(row.shape)} or {rows[0].dtype}
    common, *others = (
        dtype if isinstance(dtype, torch.dtype) else as_tensor(np.empty(0, dtype)).dtype for dtype in row_dtypes
    )
    for other in others:
        common = torch.promote_types(common, other)
    return common
