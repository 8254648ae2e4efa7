"""Copying batches to a device on a different thread from the one that uses them."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import torch

from ..core.detensor import DETensor, unwrap_tensor
from ..core.launchers import get_local_rank
from ..core.nesting import map_leaves
from ..interop.sparse import get_dense_parts


def resolve_device(device: torch.device | None) -> torch.device:
    """Return `device`, by default this rank's GPU: the one that was made current, else the one at the local rank."""
    if device is None:
        if not torch.cuda.is_available():
            return torch.device("cpu")
        return torch.device("cuda", torch.cuda.current_device() or get_local_rank() % torch.cuda.device_count())
    return torch.device("cuda", torch.cuda.current_device()) if device == torch.device("cuda") else device


def _is_movable(leaf: Any) -> bool:
    return callable(getattr(leaf, "to", None)) and not isinstance(leaf, type)


def _pin_memory(leaf: torch.Tensor | DETensor) -> torch.Tensor | DETensor:
    if _is_expanded(unwrap_tensor(leaf)):
        # `pin_memory` copies into a tensor with the same strides, and torch refuses to write to overlapping memory.
        # Unlike `contiguous`, `clone` keeps the order of the strides, such as channels_last.
        leaf = leaf.clone()
    return leaf.pin_memory()


def _is_expanded(tensor: torch.Tensor) -> bool:
    if tensor.is_nested:  # it has no single shape
        return False
    return any(stride == 0 and size > 1 for size, stride in zip(tensor.shape, tensor.stride(), strict=True))


class Transfer:
    """`send` runs on the loading thread, within `create_send_context()`. The consumer calls its result."""

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def begin_iteration(self) -> None:
        """Called by the consumer before each iteration."""

    def create_send_context(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def send(self, batch: Any, transform: Callable[[Any], Any]) -> Callable[[], Any]:
        if self.device.type != "cpu":  # MPS, for example, cannot be used from two threads
            return lambda: transform(map_leaves(self._move_leaf, batch))
        result = transform(map_leaves(self._move_leaf, batch))
        return lambda: result

    def _move_leaf(self, leaf: Any) -> Any:
        return leaf.to(self.device) if _is_movable(leaf) else leaf


class CudaTransfer(Transfer):
    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        self._stream = torch.cuda.Stream(device)

    def begin_iteration(self) -> None:
        self._stream.wait_stream(torch.cuda.current_stream(self.device))  # for the tensors that a transform holds

    def create_send_context(self) -> AbstractContextManager[Any]:
        torch.cuda.set_device(self.device)  # of this thread, which would otherwise touch GPU 0
        return torch.cuda.stream(self._stream)

    def send(self, batch: Any, transform: Callable[[Any], Any]) -> Callable[[], Any]:
        batch = transform(map_leaves(self._move_leaf, batch))
        return partial(self._receive_batch, batch, find_tensors(batch), self._stream.record_event())

    def _move_leaf(self, leaf: Any) -> Any:
        tensor = unwrap_tensor(leaf)
        if isinstance(tensor, torch.Tensor) and tensor.is_cpu and tensor.layout is torch.strided and tensor.numel():
            # torch's pinned allocator keeps a block from reuse until the copies from it have ended.
            return _pin_memory(leaf).to(self.device, non_blocking=True)
        return super()._move_leaf(leaf)

    def _receive_batch(self, batch: Any, tensors: list[torch.Tensor], ready_event: torch.cuda.Event) -> Any:
        consumer_stream = torch.cuda.current_stream(self.device)
        consumer_stream.wait_event(ready_event)
        for tensor in tensors:
            if tensor.device == self.device:
                # Otherwise the side stream could reuse its memory while the consumer reads it.
                tensor.record_stream(consumer_stream)
        return batch


def find_tensors(batch: Any) -> list[torch.Tensor]:
    """Return the dense tensors in `batch`, including those inside objects with a `to` method and sparse tensors."""
    tensors: list[torch.Tensor] = []
    pending = [batch]
    visited: dict[int, Any] = {}

    def visit_leaf(leaf: Any) -> Any:
        if id(leaf) in visited:
            return leaf
        visited[id(leaf)] = leaf
        if isinstance(leaf, torch.Tensor):
            tensors.extend(get_dense_parts(leaf))
        elif isinstance(leaf, (DETensor, tuple)):
            pending.append(leaf.tensor if isinstance(leaf, DETensor) else list(leaf))
        elif not callable(leaf):
            pending.append(getattr(leaf, "__dict__", None))
        return leaf

    while pending:
        map_leaves(visit_leaf, pending.pop())
    return tensors
