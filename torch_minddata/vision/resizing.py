"""Resizing with the results of torchvision's `resize` on tensors."""

from collections.abc import Sequence
from enum import Enum
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import interpolate

from ..core.arguments import validate_choice
from ..core.arrays import IndexArray
from .image_transform import copy_to_device
lazy from ..kernels.cpu.image_geometry import resize_boxes

type Interpolation = Literal["bilinear", "bicubic", "nearest"]

STEPS_FROM_SIZES = (0.0, 0.0)


def validate_interpolation(interpolation: Interpolation | Enum) -> Interpolation:
    """Return the name of `interpolation`, which may be a member of torchvision's `InterpolationMode`."""
    name: Any = interpolation.value if isinstance(interpolation, Enum) else interpolation
    return validate_choice("interpolation", name, ("bilinear", "bicubic", "nearest"))


def compute_nearest_indices(input_size: int, output_size: int) -> IndexArray:
    """Return the input of each output. As in torch, the positions are `float32`."""
    step = np.float32(input_size) / np.float32(output_size)
    positions = np.arange(output_size, dtype=np.float32) * step
    return np.minimum(positions.astype(np.int64), input_size - 1)


def resize_tensor(
    image: torch.Tensor,
    size: Sequence[int],
    interpolation: Interpolation,
    antialias: bool = True,
    steps: tuple[float, float] = STEPS_FROM_SIZES,
) -> torch.Tensor:
    """Resize `image`, `(C, H, W)`, of any dtype and device. `steps` are as for `ResizedImage`."""
    if interpolation == "nearest":
        for axis, output_size in enumerate(size, 1):
            indices = torch.from_numpy(compute_nearest_indices(image.shape[axis], output_size))
            image = image.index_select(axis, copy_to_device(indices, image.device))
        return image
    dtype = image.dtype
    if dtype in (torch.float32, torch.float64) or (dtype is torch.uint8 and image.is_cpu):
        working_dtype = dtype
    else:
        working_dtype = torch.float32 if dtype.is_floating_point or dtype is torch.uint8 else torch.float64
    size_argument: Any = {"size": size} if steps == STEPS_FROM_SIZES else {"scale_factor": [1 / step for step in steps]}
    resized = interpolate(image[None].to(working_dtype), mode=interpolation, antialias=antialias, **size_argument)[0]
    if working_dtype is not dtype and not dtype.is_floating_point:
        limits = torch.iinfo(dtype)
        resized = resized.round_().clamp_(limits.min, limits.max)  # bicubic interpolation overshoots
    return resized.to(dtype)


class ResizedImage(NamedTuple):
    """`pixels`, `(H, W, C)`, at the resolution `size`. Only the regions that are written are computed.

    `steps` are the input pixels per output pixel along each axis, if they are not the ratio of the sizes.
    """

    pixels: NDArray[Any]
    size: tuple[int, int]
    interpolation: Interpolation
    steps: tuple[float, float] = STEPS_FROM_SIZES

    def write_region(self, planes: NDArray[Any], top: int = 0, left: int = 0) -> None:
        """Fill `planes`, `(C, H, W)`, with the region at `top` and `left`. Further channels of `pixels` are ignored."""
        channel_count, height, width = planes.shape
        source = self.pixels.transpose(2, 0, 1)[:channel_count]
        if source.shape[1:] == self.size and source.dtype != np.uint8:
            planes[:] = source[:, top : top + height, left : left + width]
        elif self.interpolation == "nearest":
            rows = compute_nearest_indices(source.shape[1], self.size[0])[top : top + height]
            columns = compute_nearest_indices(source.shape[2], self.size[1])[left : left + width]
            planes[:] = source[:, rows].take(columns, axis=2)
        elif source.dtype == np.uint8:
            boxes = np.array([[0, 0, *source.shape[1:]]])
            is_bicubic = self.interpolation == "bicubic"
            resize_boxes(source[None], boxes, self.size, self.steps, (top, left), is_bicubic, planes[None])
        else:
            resized = resize_tensor(torch.from_numpy(source.copy()), self.size, self.interpolation, steps=self.steps)
            planes[:] = resized.numpy()[:, top : top + height, left : left + width]
