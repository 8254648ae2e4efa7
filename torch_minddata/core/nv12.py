"""NV12 frames: a luma plane, then a plane of interleaved U and V at half the resolution, both with padded rows."""

from typing import NamedTuple

import torch

from .arguments import validate_choice, validate_integer

_RED_AND_BLUE_WEIGHTS = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722), "bt2020": (0.2627, 0.0593)}
_COLOR_RANGES = {"limited": (16, 219, 224), "full": (0, 255, 255)}  # black level, luma span, chroma span


class FrameLayout(NamedTuple):
    width: int
    width_stride: int
    height: int
    height_stride: int

    @classmethod
    def from_arguments(cls, width: int, width_stride: int, height: int, height_stride: int) -> FrameLayout:
        layout = cls(
            validate_integer("width", width, 1),
            validate_integer("width_stride", width_stride, width),
            validate_integer("height", height, 1),
            validate_integer("height_stride", height_stride, height),
        )
        if layout.width_stride % 2 or layout.height_stride % 2:
            raise ValueError(f"the strides of an NV12 frame must be even, not {width_stride} and {height_stride}")
        return layout

    @property
    def nbytes(self) -> int:
        return self.width_stride * self.height_stride * 3 // 2

    def to_rgb(self, data: torch.Tensor, matrix: str, color_range: str) -> torch.Tensor:
        """Convert bytes `(..., n)` to `(..., 3, height, width)`. Each chroma sample applies to 2x2 pixels."""
        validate_choice("matrix", matrix, _RED_AND_BLUE_WEIGHTS)
        validate_choice("color_range", color_range, _COLOR_RANGES)
        red_weight, blue_weight = _RED_AND_BLUE_WEIGHTS[matrix]
        black_level, luma_span, chroma_span = _COLOR_RANGES[color_range]

        chroma_height = (self.height + 1) // 2
        chroma_width = (self.width + 1) // 2
        padded_planes = data[..., : self.nbytes].unflatten(-1, (-1, self.width_stride))
        planes = padded_planes[..., : 2 * chroma_width]
        luma_plane = planes[..., None, : 2 * chroma_height, :]
        chroma_plane = planes[..., self.height_stride : self.height_stride + chroma_height, :]

        chroma = chroma_plane.float().sub_(128).div_(chroma_span)
        blue_offset = chroma[..., ::2] * (510 * (1 - blue_weight))
        red_offset = chroma[..., 1::2] * (510 * (1 - red_weight))
        green_offset = (red_weight * red_offset + blue_weight * blue_offset) / (red_weight + blue_weight - 1)
        offsets = torch.stack([red_offset, green_offset, blue_offset], -3).repeat_interleave(2, -1)

        luma = luma_plane.float().sub_(black_level).mul_(255 / luma_span)
        luma_row_pairs = luma.unflatten(-2, (chroma_height, 2))
        pixels = (luma_row_pairs + offsets[..., None, :]).flatten(-3, -2)
        visible_pixels = pixels[..., : self.height, : self.width]
        return visible_pixels.round_().clamp_(0, 255).to(torch.uint8).contiguous()
