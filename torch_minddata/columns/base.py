"""The interface of a column: one value for each row of a batch."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any

from ..core.arrays import IndexArray
from .collation import BatchValues, CollateFn, collate_as_list


class Column(ABC):
    """The values of one column of a batch, in whichever representation was cheapest to produce.

    Methods that may collate the values take the column's `name`, for error messages.
    """

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """An estimate of the size in memory."""

    @property
    def collate_fn(self) -> CollateFn:
        """The function that gives `to_batch()` from `to_rows()`."""
        return collate_as_list

    @property
    def has_python_scalars(self) -> bool:
        """Whether the rows are strings or numbers, from which PyTorch's default collate gives `to_batch()` too."""
        return False

    @abstractmethod
    def get_values(self) -> BatchValues:
        """Return the value of each row, before any padding or stacking that is still to be done."""

    def get_lazy_values(self) -> BatchValues:
        """Like `get_values`, but a `LazyArray` is not read."""
        return self.get_values()

    def to_batch(self, name: str) -> BatchValues:
        """Return the column as the user gets it in a batch."""
        return self.get_values()

    @abstractmethod
    def to_rows(self, name: str) -> list[Any]:
        """Return the column as the user gets it row by row."""

    def get_first_row(self, name: str) -> Any:
        return self.to_rows(name)[0]

    @abstractmethod
    def take_rows(self, positions: IndexArray | slice) -> Column: ...

    def materialize(self) -> Column:
        """Return the column as a tensor or a list of values, instead of a `LazyColumn`."""
        return self

    def apply_collation(self, name: str) -> Column:
        """Apply a pending collation that changes the values, such as padding, so that a transform sees its result."""
        return self

    def detach(self) -> Column:
        """Return a column that is unaffected by later edits to the tensor that this one is computed from."""
        return self

    @property
    def concat_key(self) -> Hashable:
        """Materialized columns with equal keys can be passed to `concat`."""
        return type(self), self.collate_fn

    def concat(self, others: Sequence[Column]) -> Column:
        raise NotImplementedError


class LazyColumn(Column):
    """A representation that some operations use directly. It is materialized, once, for all other uses."""

    _materialized: Column | None = None

    @abstractmethod
    def _materialize(self) -> Column: ...

    def materialize(self) -> Column:
        if self._materialized is None:
            self._materialized = self._materialize()
        return self._materialized

    def get_values(self) -> BatchValues:
        return self.materialize().get_values()

    def to_rows(self, name: str) -> list[Any]:
        return self.materialize().to_rows(name)

    def get_first_row(self, name: str) -> Any:
        return self.materialize().get_first_row(name)

    def take_rows(self, positions: IndexArray | slice) -> Column:
        return self.materialize().take_rows(positions)
