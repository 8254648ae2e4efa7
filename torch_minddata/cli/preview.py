"""`torch-minddata preview`: a self-contained HTML page without scripts."""

import base64
import io
import os
import wave
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from ..core.errors import DataError
from ..execution.indexed.reader import BatchReader
from ..storage.files import open_file
from ..vision.decode import Decode
from .sampling import get_class_name, sample_rows

_MAX_IMAGE_SIDE = 448
_MIN_IMAGE_SIDE = 8
_MAX_TEXT_LENGTH = 3000
_HTML_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="generator" content="torch-minddata">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; media-src data:; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; font: 14px/1.45 system-ui, sans-serif }
body { margin: 24px } h1 { margin: 0; font-size: 22px } header p { margin: 4px 0 20px; overflow-wrap: anywhere }
main { display: grid; grid-template-columns: repeat(auto-fill, minmax(250px, 1fr)); gap: 14px }
article { border: 1px solid #8885; border-radius: 8px; padding: 12px; min-width: 0 }
h2 { margin: 0; font-size: 14px } dl, dd { margin: 0 }
dt, header p { opacity: .7 } dt { margin-top: 8px; font-size: 12px }
dd { white-space: pre-wrap; overflow-wrap: anywhere; max-height: 260px; overflow: auto }
img { display: block; width: 100%; max-height: 250px; object-fit: contain; object-position: left }
audio { width: 100% } .token { background: #8882; border-radius: 4px; padding: 0 4px }
</style>
"""


def is_preview_file(path: Path) -> bool:
    signature = _HTML_HEAD[:100].encode()
    with open_file(path) as file:
        return file.read(len(signature)) == signature


def render_page(reader: BatchReader, row_count: int) -> str:
    cards = [_render_row(reader, index, row) for index, row in sample_rows(reader, row_count)]
    name = escape(reader.name)
    description = escape(_strip_working_directory(reader.describe()))
    header = f"<title>{name}</title><header><h1>{name}</h1><p>{len(cards)} rows of {description}</p></header>"
    return "\n".join([_HTML_HEAD, header, "<main>", *cards, "</main></html>"])


def _strip_working_directory(text: str) -> str:
    """Make the paths in `text` relative where possible, because the page may be shared with others."""
    return text.replace(f"{Path.cwd()}{os.sep}", "")


def _render_row(reader: BatchReader, index: int, row: dict[str, Any]) -> str:
    location = escape(_strip_working_directory(reader.locate(index)))
    columns = "".join(_render_column(reader, row, column_name) for column_name in row)
    return f'<article><h2 title="{location}">Row {index:,}</h2><dl>{columns}</dl></article>'


def _render_column(reader: BatchReader, row: dict[str, Any], column_name: str) -> str:
    value = row[column_name]
    title = escape(column_name)
    if isinstance(value, Image.Image):
        body = _render_image(value.convert("RGB"))
    elif isinstance(value, (torch.Tensor, np.ndarray)):
        tensor = torch.as_tensor(value).detach()
        title += f" {str(tensor.dtype).removeprefix('torch.')} {list(tensor.shape)}"
        body = _render_as_audio(tensor, row.get("sample_rate")) or _render_as_image(tensor) or _render_text(str(tensor))
    elif isinstance(value, list) and all(isinstance(token, str) for token in value):
        body = " ".join(f'<span class="token">{_render_text(token)}</span>' for token in value[:_MAX_TEXT_LENGTH])
    else:
        class_name = get_class_name(reader, column_name, value)
        body = _render_text(f"{value} ({class_name})" if class_name else str(value))
    return f'<dt>{title}</dt><dd dir="auto">{body}</dd>'


def _render_text(text: str) -> str:
    if len(text) > _MAX_TEXT_LENGTH:
        return f"{escape(text[:_MAX_TEXT_LENGTH])} … ({len(text):,} characters)"
    return escape(text)


def _render_as_audio(tensor: torch.Tensor, sample_rate: Any) -> str | None:
    """Return an `<audio>` element, or None if `tensor` is not a mono or stereo waveform."""
    is_waveform = tensor.is_floating_point() and tensor.ndim in (1, 2) and tensor.numel() > 0
    if type(sample_rate) is not int or not is_waveform:
        return None
    channels = torch.atleast_2d(tensor.float())
    if len(channels) > 2:
        return None
    pcm_frames = (channels.T.nan_to_num().clamp(-1, 1) * 32767).short()
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setparams((len(channels), pcm_frames.element_size(), sample_rate, 0, "NONE", ""))
        file.writeframes(pcm_frames.numpy().tobytes())
    return f'<audio controls src="{_to_data_url("audio/wav", buffer)}"></audio>'


def _render_as_image(tensor: torch.Tensor) -> str | None:
    """Return an `<img>` element for an encoded or decoded image, or a 2-D tensor such as a mask or a spectrogram."""
    if tensor.ndim == 1 and tensor.dtype is torch.uint8:
        try:
            tensor = Decode()(tensor)
        except DataError:
            return None
    channels = tensor[None] if tensor.ndim == 2 else tensor
    has_image_shape = channels.ndim == 3 and len(channels) in (1, 3, 4) and min(channels.shape[1:]) >= _MIN_IMAGE_SIDE
    if not has_image_shape or channels.is_complex():
        return None
    if tensor.dtype is not torch.uint8 or tensor.ndim == 2:
        channels = _scale_to_unit_range(channels) * 255
    rgb_channels = channels[:3].expand(3, -1, -1).byte()
    return _render_image(Image.fromarray(rgb_channels.permute(1, 2, 0).numpy()))


def _scale_to_unit_range(tensor: torch.Tensor) -> torch.Tensor:
    """Apply min-max scaling, unless all values are already in [0, 1]. Non-finite values count as 0."""
    values = tensor.double().nan_to_num(0, 0, 0)
    minimum = values.min()
    maximum = values.max()
    if minimum >= 0 and maximum <= 1:
        return values
    return (values - minimum) / (maximum - minimum + 1e-12)


def _render_image(image: Image.Image) -> str:
    image.thumbnail((_MAX_IMAGE_SIDE, _MAX_IMAGE_SIDE))
    buffer = io.BytesIO()
    image.save(buffer, "PNG")
    return f'<img alt="" src="{_to_data_url("image/png", buffer)}">'


def _to_data_url(media_type: str, buffer: io.BytesIO) -> str:
    return f"data:{media_type};base64,{base64.b64encode(buffer.getvalue()).decode()}"
