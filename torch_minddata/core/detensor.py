"""MindData's wrapper of a host or device tensor."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .arrays import NUMERIC_KINDS, as_tensor
from .nesting import map_leaves
from .nv12 import FrameLayout
from .shape import TensorShape

_SIGNED_DTYPES = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}


class DETensor:
    """A host or CUDA tensor, wrapped without a copy. Torch functions accept it and return plain tensors.

    Args:
        tensor: A `torch.Tensor`, a NumPy array or any DLPack producer. An array that torch cannot share, such as a
            read-only one, is copied.

    Example:
        >>> handle = DETensor(torch.zeros(2, 3))
        >>> handle.shape, handle.data_size, handle.is_device
        (<2,3>, 24, False)
        >>> handle.mutable_data()[0] = 1
        >>> torch.sum(handle)
        tensor(3.)
    """

    __slots__ = ("_layout", "_tensor")

    def __init__(self, tensor: Any) -> None:
        self._tensor: torch.Tensor = _to_tensor(tensor)
        self._layout: FrameLayout | None = tensor._layout if isinstance(tensor, DETensor) else None

    @classmethod
    def from_yuv420(cls, buffer: Any, width: int, width_stride: int, height: int, height_stride: int) -> DETensor:
        """Wrap an NV12 frame in a `uint8` tensor or array, or in bytes. `shape` is that of the padded luma plane."""
        layout = FrameLayout.from_arguments(width, width_stride, height, height_stride)
        if isinstance(buffer, (bytes, bytearray, memoryview)):
            buffer = np.frombuffer(buffer, np.uint8)
        data = _to_tensor(buffer)
        if data.dtype is not torch.uint8 or not data.is_contiguous():
            raise ValueError(f"buffer must be contiguous uint8, not {data.dtype} with the strides {data.stride()}")
        if data.numel() < layout.nbytes:
            raise ValueError(f"buffer has {data.numel()} bytes, but a frame with these strides needs {layout.nbytes}")
        handle = cls(data.view(-1))
        handle._layout = layout
        return handle

    def to_rgb(self, matrix: str = "bt601", color_range: str = "limited") -> torch.Tensor:
        """Return the visible region of an NV12 frame as `uint8 (3, height, width)`, on the same device.

        A batch of frames keeps its batch dimension. `matrix` is `"bt601"`, `"bt709"` or `"bt2020"`. `color_range` is
        `"limited"`, as in video, or `"full"`, as in JPEG.
        """
        if self._layout is None:
            raise TypeError("to_rgb needs an NV12 frame, which DETensor.from_yuv420 creates")
        return self._layout.to_rgb(self._tensor, matrix, color_range)

    @property
    def tensor(self) -> torch.Tensor:
        return self._tensor

    @property
    def name(self) -> str:
        return "MindDataDeviceTensor" if self.is_device else "MindDataTensor"

    @property
    def dtype(self) -> torch.dtype:
        return self._tensor.dtype

    @property
    def device(self) -> torch.device:
        return self._tensor.device

    @property
    def shape(self) -> TensorShape:
        if self._layout is None:
            return TensorShape(self._tensor.shape)
        return TensorShape([*self._tensor.shape[:-1], self._layout.height_stride, self._layout.width_stride])

    @property
    def data_size(self) -> int:
        """The size in bytes."""
        return self._tensor.nbytes

    @property
    def element_num(self) -> int:
        """The product of `shape`. For an NV12 frame, this counts only the luma samples."""
        return self.shape.num_elements

    @property
    def is_device(self) -> bool:
        return not self._tensor.is_cpu

    def data(self) -> NDArray[Any]:
        """Return a read-only array: a view of a host tensor, or a copy of a device tensor."""
        array = self.__array__().view()
        array.flags.writeable = False
        return array

    def mutable_data(self) -> torch.Tensor:
        """Return the wrapped tensor, on its device."""
        return self._tensor

    def share(self) -> DETensor:
        """Return another handle to the same memory, like MindSpore's `Clone`."""
        return self._with_tensor(self._tensor)

    def clone(self) -> DETensor:
        """Return a copy of the data, like `torch.Tensor.clone`."""
        return self._with_tensor(self._tensor.clone())

    def to(self, *args: Any, **kwargs: Any) -> DETensor:
        """Convert the device or the dtype, with the arguments of `torch.Tensor.to`."""
        moved = self._tensor.to(*args, **kwargs)
        if self._layout is not None and moved.dtype is not torch.uint8:
            raise TypeError(f"an NV12 frame cannot be converted to {moved.dtype}; call to_rgb first")
        return self._with_tensor(moved)

    def pin_memory(self) -> DETensor:
        return self.share() if self.is_device else self._with_tensor(self._tensor.pin_memory())

    def _with_tensor(self, tensor: torch.Tensor) -> DETensor:
        handle = object.__new__(type(self))
        handle._tensor = tensor
        handle._layout = self._layout
        return handle

    def __getstate__(self) -> tuple[Any, ...]:
        # torch cannot unpickle unsigned dtypes wider than uint8.
        tensor = self._tensor.view(_SIGNED_DTYPES[self.dtype]) if self.dtype in _SIGNED_DTYPES else self._tensor
        return tensor, self.dtype, self._layout

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        tensor, dtype, self._layout = state
        self._tensor = tensor.view(dtype) if dtype in _SIGNED_DTYPES else tensor

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if self.dtype is torch.bfloat16:
            raise TypeError("NumPy has no bfloat16; use .tensor, or .to(torch.float32) first")
        if self.is_device and copy is False:
            raise ValueError(f"a tensor on {self.device} cannot be converted to an array without a copy")
        return np.array(self._tensor.numpy(force=True), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return self._tensor.__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._tensor.__dlpack_device__()

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = map_leaves(unwrap_tensor, (args, kwargs or {}))
        return function(*args, **kwargs)

    def __repr__(self) -> str:
        frame_prefix = f"NV12 {self._layout.width}x{self._layout.height} in " if self._layout else ""
        dtype_name = str(self.dtype).removeprefix("torch.")
        return f"<DETensor: {frame_prefix}{dtype_name}{self.shape} on {self.device}>"


def unwrap_tensor(value: Any) -> Any:
    return value.tensor if isinstance(value, DETensor) else value


def _to_tensor(value: Any) -> torch.Tensor:
    value = unwrap_tensor(value)
    if isinstance(value, torch.Tensor):
        return value
    if isinstance(value, (np.ndarray, np.generic)):
        if value.dtype.kind in NUMERIC_KINDS:
            return as_tensor(np.asarray(value))
    elif hasattr(value, "__dlpack__"):
        return torch.from_dlpack(value)
    raise TypeError(
        f"a DETensor wraps a tensor, an array of numbers or a DLPack producer, not {value!r:.60}. torch has no string "
        "type: keep text as a str or a list of them, or convert it to ids with tmd.text.Lookup"
    )


def stack_handles(handles: Sequence[DETensor], stack: Callable[[list[torch.Tensor]], torch.Tensor]) -> DETensor:
    """Combine the handles of several rows into that of a batch, using `stack` on their tensors."""
    layouts = {handle._layout for handle in handles}
    if len(layouts) > 1:
        raise ValueError(f"frames of several layouts cannot be stacked: {layouts}; call to_rgb on each first")
    layout = handles[0]._layout
    tensors = [handle.tensor[..., : layout.nbytes] if layout else handle.tensor for handle in handles]
    return handles[0]._with_tensor(stack(tensors))
