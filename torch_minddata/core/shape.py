"""Shapes whose dims, or whose rank, may be unknown."""

import math
import operator
from collections.abc import Iterable, Iterator, Sequence

from .arguments import validate_integer

_UNKNOWN_DIM = -1
_INT64_MAX = 2**63 - 1


class TensorShape:
    """An immutable shape. `None` or -1 denotes a dim that is unknown or varies by row.

    Example:
        >>> shape = TensorShape([2, None])
        >>> print(shape, shape.known, shape.prepend_dim(8).as_list())
        <2,*> False [8, 2, -1]
    """

    __slots__ = ("_dims", "_has_rank")

    def __init__(self, dims: Iterable[int | None]) -> None:
        self._dims: tuple[int, ...] = tuple(
            _UNKNOWN_DIM if dim is None else validate_integer("a dim", dim, _UNKNOWN_DIM, _INT64_MAX) for dim in dims
        )
        self._has_rank: bool = dims._has_rank if isinstance(dims, TensorShape) else True
        if max(self._compute_suffix_products()) > _INT64_MAX:
            raise ValueError(f"the shape {self} has more than 2^63 - 1 elements")

    @classmethod
    def scalar(cls) -> TensorShape:
        return cls(())

    @classmethod
    def unknown(cls, rank: int) -> TensorShape:
        """Return a shape with `rank` unknown dims."""
        return cls([None] * validate_integer("rank", rank, 0))

    @classmethod
    def unknown_rank(cls) -> TensorShape:
        shape = cls(())
        shape._has_rank = False
        return shape

    @property
    def rank(self) -> int:
        """The number of dims; 0 if the rank is unknown."""
        return len(self._dims)

    @property
    def known(self) -> bool:
        return self._has_rank and _UNKNOWN_DIM not in self._dims

    @property
    def empty(self) -> bool:
        """Whether there are no dims, which is not the same as no elements."""
        return not self._dims

    @property
    def num_elements(self) -> int:
        """The product of the dims; 0 if the shape is not known."""
        return math.prod(self._dims) if self.known else 0

    @property
    def strides(self) -> tuple[int, ...]:
        """Row-major strides in elements; 0 where a later dim is 0 or unknown."""
        return tuple(self._compute_suffix_products()[1:])

    def _compute_suffix_products(self) -> list[int]:
        products = [1]
        for dim in reversed(self._dims):
            products.append(products[-1] * max(dim, 0))
        return products[::-1]

    def insert_dim(self, axis: int, dim: int | None) -> TensorShape:
        """Return a shape with `dim` inserted at `axis`. A negative axis counts as in `torch.unsqueeze`."""
        if not self._has_rank:
            return self
        axis = validate_integer("axis", axis, -self.rank - 1, self.rank) % (self.rank + 1)
        return TensorShape([*self._dims[:axis], dim, *self._dims[axis:]])

    def prepend_dim(self, dim: int | None) -> TensorShape:
        return self.insert_dim(0, dim)

    def append_dim(self, dim: int | None) -> TensorShape:
        return self.insert_dim(self.rank, dim)

    def squeeze(self) -> TensorShape:
        """Return the shape without its dims of size 1."""
        return TensorShape(dim for dim in self._dims if dim != 1) if self._has_rank else self

    def is_valid_index(self, index: Sequence[int]) -> bool:
        if not self._has_rank or len(index) != self.rank:
            return False
        return all(0 <= item < dim for item, dim in zip(index, self._dims, strict=True))

    def to_flat_index(self, index: Sequence[int]) -> int:
        if not self.is_valid_index(index):
            raise IndexError(f"{list(index)} is not an index into the shape {self}")
        return sum(map(operator.mul, index, self.strides, strict=True))

    def as_list(self) -> list[int]:
        """Return the dims, with -1 for the unknown ones."""
        return list(self._dims)

    def __len__(self) -> int:
        return self.rank

    def __iter__(self) -> Iterator[int]:
        return iter(self._dims)

    def __getitem__(self, axis: int) -> int:
        return self._dims[axis]

    def __eq__(self, other: object) -> bool:
        if isinstance(other, tuple):  # also a torch.Size
            return self._has_rank and self._dims == other
        if not isinstance(other, TensorShape):
            return NotImplemented
        return (self._dims, self._has_rank) == (other._dims, other._has_rank)

    def __hash__(self) -> int:
        return hash(self._dims)

    def __repr__(self) -> str:
        if not self._has_rank:
            return "<kUnknown>"
        return "<" + ",".join("*" if dim == _UNKNOWN_DIM else str(dim) for dim in self._dims) + ">"
