"""The dtypes and shapes of columns."""

from typing import NamedTuple

import torch

from .shape import TensorShape


class Field(NamedTuple):
    """The type and the shape of one row's value. `dtype` is a `torch.dtype`, or a Python type such as `str`.

    Example:
        >>> print(Field(torch.uint8, TensorShape([3, None, None])))
        uint8<3,*,*>
    """

    dtype: torch.dtype | type
    shape: TensorShape

    def __repr__(self) -> str:
        name = self.dtype.__name__ if isinstance(self.dtype, type) else str(self.dtype).removeprefix("torch.")
        return name if self.shape == TensorShape.scalar() else f"{name}{self.shape}"


type Schema = dict[str, Field]

TEXT_FIELD = Field(str, TensorShape.scalar())
INTEGER_FIELD = Field(torch.int64, TensorShape.scalar())
ENCODED_FIELD = Field(torch.uint8, TensorShape([None]))
