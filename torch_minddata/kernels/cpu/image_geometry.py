"""Moving the pixels of 8-bit images of any memory layout: gathering, cropping, flipping and resizing.

LLVM vectorizes neither a transposition nor a short, reversed or strided copy well, so intrinsics spell those out.
They use generic vector instructions, which it compiles for any processor.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import boolean, float32, float64, int64, types, uint8, uint16
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from .compiler import kernel, readonly, subroutine

type Bytes = NDArray[np.uint8]

_BLOCK = 16  # the bytes in a vector
_RESAMPLED_BLOCK = 32  # the pixels that are resampled at once
_STRIP_ROWS = 64  # the rows of a horizontal pass, whose buffers then stay in the cache
_VECTOR_STRIDES = (1, -1, 3, -3, 4, -4)  # planes, RGB and RGBX, each also flipped
_BICUBIC_COEFFICIENT = -0.5
_MAX_WEIGHT_PRECISION = 22


def _get_vector_pointer(context: Any, builder: Any, plane_type: Any, plane: Any, position: list[Any], size: int) -> Any:
    array = context.make_array(plane_type)(context, builder, plane)
    checks_bounds = context.enable_boundscheck
    pointer = cgutils.get_item_pointer(context, builder, plane_type, array, position, boundscheck=checks_bounds)
    return builder.bitcast(pointer, ir.VectorType(ir.IntType(8), size).as_pointer())


def _shuffle(builder: Any, first: Any, second: Any, indices: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(ir.IntType(32), len(indices)), indices))


def _load_strided_vector(builder: Any, lowest_pointer: Any, stride: int) -> Any:
    """Load 16 bytes that are `stride` apart, without reading past the last of them."""
    span = (_BLOCK - 1) * abs(stride) + 1
    offsets = list(range(span))[::stride]
    if span == _BLOCK:
        values = builder.load(lowest_pointer, align=1)
        return _shuffle(builder, values, values, offsets)
    part_size = 2 * _BLOCK  # LLVM compiles two overlapping vectors much better than one of an odd size
    byte_pointer = builder.bitcast(lowest_pointer, ir.IntType(8).as_pointer())
    part_pointer_type = ir.VectorType(ir.IntType(8), part_size).as_pointer()
    parts = []
    for start in (0, span - part_size):
        pointer = builder.gep(byte_pointer, [ir.IntType(64)(start)])
        parts.append(builder.load(builder.bitcast(pointer, part_pointer_type), align=1))
    indices = [offset if offset < span // 2 else offset + 2 * part_size - span for offset in offsets]
    return _shuffle(builder, parts[0], parts[1], indices)


@intrinsic
def _copy_row_major_plane(typing_context: Any, source: Any, target: Any) -> Any:
    """Copy `source`, which has at least 16 columns and one of `_VECTOR_STRIDES` between them."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source_plane, target_plane = arguments
        source_array = context.make_array(source)(context, builder, source_plane)
        height, width = cgutils.unpack_tuple(builder, context.make_array(target)(context, builder, target_plane).shape)
        _, column_stride = cgutils.unpack_tuple(builder, source_array.strides)
        constant = width.type
        last_start = builder.sub(width, constant(_BLOCK))

        def copy_vector(row: Any, column: Any, stride: int) -> None:
            lowest_column = column if stride > 0 else builder.add(column, constant(_BLOCK - 1))
            source_pointer = _get_vector_pointer(context, builder, source, source_plane, [row, lowest_column], _BLOCK)
            target_pointer = _get_vector_pointer(context, builder, target, target_plane, [row, column], _BLOCK)
            builder.store(_load_strided_vector(builder, source_pointer, stride), target_pointer, align=1)

        for stride in _VECTOR_STRIDES:
            has_stride = builder.icmp_signed("==", column_stride, constant(stride))
            with builder.if_then(has_stride), cgutils.for_range(builder, height) as rows:
                with cgutils.for_range_slice(builder, constant(0), last_start, constant(_BLOCK)) as (column, _):
                    copy_vector(rows.index, column, stride)
                copy_vector(rows.index, last_start, stride)

    return types.void(source, target), generate


@intrinsic
def _copy_column_major_block(typing_context: Any, source: Any, target: Any, y: Any, x: Any) -> Any:
    """Copy `source[y : y + 16, x : x + 16]`, whose columns are contiguous, to the same part of `target`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source_plane, target_plane, row, column = arguments
        vectors = []
        for offset in range(_BLOCK):
            position = [row, builder.add(column, column.type(offset))]
            pointer = _get_vector_pointer(context, builder, source, source_plane, position, _BLOCK)
            vectors.append(builder.load(pointer, align=1))
        interleaved = [index // 2 + index % 2 * _BLOCK for index in range(2 * _BLOCK)]
        halves = interleaved[:_BLOCK], interleaved[_BLOCK:]
        for _ in range(4):  # interleaving each vector with the eighth after it, four times, is a transposition
            pairs = zip(vectors[: _BLOCK // 2], vectors[_BLOCK // 2 :], strict=True)
            vectors = [_shuffle(builder, first, second, half) for first, second in pairs for half in halves]
        for offset, vector in enumerate(vectors):
            position = [builder.add(row, row.type(offset)), column]
            pointer = _get_vector_pointer(context, builder, target, target_plane, position, _BLOCK)
            builder.store(vector, pointer, align=1)

    return types.void(source, target, int64, int64), generate


@subroutine
def _copy_plane(source: Bytes, target: Bytes) -> None:
    """Copy to `target`, whose rows are contiguous. The last vector of a row or column overlaps the one before it."""
    height, width = target.shape
    row_stride, column_stride = source.strides
    if width >= _BLOCK and column_stride in _VECTOR_STRIDES:
        _copy_row_major_plane(source, target)
    elif width >= _BLOCK and height >= _BLOCK and row_stride == 1:
        for x in range(0, width, _BLOCK):
            for y in range(0, height, _BLOCK):
                _copy_column_major_block(source, target, min(y, height - _BLOCK), min(x, width - _BLOCK))
    else:
        for y in range(height):
            for x in range(width):
                target[y, x] = source[y, x]


@subroutine
def _copy_window(image: Bytes, top: int, left: int, is_flipped: bool, target: Bytes) -> None:
    """Copy the window of `image` that has the shape of `target`. Its pixels outside the image are 0."""
    channel_count, height, width = target.shape
    source = image[:, :, ::-1] if is_flipped else image[:, :, ::1]
    if is_flipped:
        left = image.shape[2] - left - width
    y_start, y_stop = max(0, top), min(image.shape[1], top + height)
    x_start, x_stop = max(0, left), min(image.shape[2], left + width)
    if y_stop - y_start < height or x_stop - x_start < width:
        target.fill(0)
    if y_start < y_stop and x_start < x_stop:
        for channel in range(channel_count):
            visible_target = target[channel, y_start - top : y_stop - top, x_start - left : x_stop - left]
            _copy_plane(source[channel, y_start:y_stop, x_start:x_stop], visible_target)


@kernel(
    readonly(uint8[:, :, :, :]),
    int64,
    readonly(int64[:, ::1]),
    types.UniTuple(int64, 2),
    readonly(float32[:, ::1]),
    readonly(uint16[:, ::1]),
    boolean,
    uint8[:, ::1],
)
def gather_windows(
    images: Bytes,
    source_index: int,
    windows: NDArray[np.int64],
    size: tuple[int, int],
    coefficients: NDArray[np.float32],
    tables: NDArray[np.uint16],
    channels_last: bool,
    output: Bytes,
) -> None:
    """Write windows of `size` of `images`, `(N, C, H, W)`, each as the bytes of one row of `output`.

    A row of `windows` is `(source index, image index, top, left, is flipped)`; those of other sources are skipped.
    If `coefficients` has a `(scale, shift)` for each channel, the output is `float32`. If `tables` has the 256 results
    for each channel, the output has 16 bits. If both are empty, it is `uint8` and `channels_last` does not apply.
    """
    channel_count = images.shape[1]
    height, width = size
    pixel_count = height * width
    value_bytes = 4 if len(coefficients) else 2 if len(tables) else 1
    if len(output) != len(windows) or output.shape[1] != channel_count * pixel_count * value_bytes:
        raise ValueError("output does not have the shape of the windows")
    if value_bytes > 1 and len(coefficients) + len(tables) != channel_count:
        raise ValueError("coefficients or tables must have a row for each channel")
    buffer = np.empty(channel_count * pixel_count if value_bytes > 1 else 0, np.uint8)
    for row in range(len(windows)):
        if windows[row, 0] != source_index:
            continue
        image_index = windows[row, 1]
        if not 0 <= image_index < len(images):
            raise IndexError("an image index is out of range")
        pixels = buffer if value_bytes > 1 else output[row]
        planes = pixels.reshape(channel_count, height, width)
        _copy_window(images[image_index], windows[row, 2], windows[row, 3], windows[row, 4] != 0, planes)
        if value_bytes == 4:
            _scale_planes(pixels, coefficients, channels_last, output[row].view(np.float32))
        elif value_bytes == 2:
            _look_up_planes(pixels, tables, channels_last, output[row].view(np.uint16))


@subroutine
def _scale_planes(
    pixels: Bytes, coefficients: NDArray[np.float32], channels_last: bool, target: NDArray[np.float32]
) -> None:
    channel_count = len(coefficients)
    pixel_count = len(pixels) // channel_count
    if channels_last and channel_count == 3:  # with a constant stride, the loop is vectorized
        red, green, blue = pixels, pixels[pixel_count:], pixels[2 * pixel_count :]
        scales = coefficients[0, 0], coefficients[1, 0], coefficients[2, 0]
        shifts = coefficients[0, 1], coefficients[1, 1], coefficients[2, 1]
        for index in range(pixel_count):
            target[np.uint64(3 * index)] = np.float32(red[index]) * scales[0] + shifts[0]
            target[np.uint64(3 * index + 1)] = np.float32(green[index]) * scales[1] + shifts[1]
            target[np.uint64(3 * index + 2)] = np.float32(blue[index]) * scales[2] + shifts[2]
        return
    for channel in range(channel_count):
        plane = pixels[channel * pixel_count :]
        scale = coefficients[channel, 0]
        shift = coefficients[channel, 1]
        if channels_last:
            for index in range(pixel_count):
                target[np.uint64(index * channel_count + channel)] = np.float32(plane[index]) * scale + shift
        else:
            target_plane = target[channel * pixel_count :]
            for index in range(pixel_count):
                target_plane[index] = np.float32(plane[index]) * scale + shift


@subroutine
def _look_up_planes(pixels: Bytes, tables: NDArray[np.uint16], channels_last: bool, target: NDArray[np.uint16]) -> None:
    channel_count = len(tables)
    pixel_count = len(pixels) // channel_count
    pixel_stride, channel_stride = (channel_count, 1) if channels_last else (1, pixel_count)
    for channel in range(channel_count):
        plane = pixels[channel * pixel_count :]
        table = tables[channel]
        for index in range(pixel_count):
            target[np.uint64(index * pixel_stride + channel * channel_stride)] = table[plane[index]]


@subroutine
def _evaluate_filter(distance: float, is_bicubic: bool) -> float:
    x = abs(distance)
    if not is_bicubic:
        return max(0.0, 1.0 - x)
    a = _BICUBIC_COEFFICIENT
    if x < 1:
        return ((a + 2) * x - (a + 3)) * x * x + 1
    return ((a * x - 5 * a) * x + 8 * a) * x - 4 * a if x < 2 else 0.0


@subroutine
def _compute_weights(
    input_size: int, step: float, output_size: int, is_bicubic: bool
) -> tuple[NDArray[np.int64], NDArray[np.int16], int]:
    """Return the range of inputs of each output, their fixed-point weights, and the weights' fractional bit count.

    The arithmetic is that of torch's antialiased `interpolate` for `uint8`, so the results are equal.
    """
    if step == 0 or input_size == output_size:
        step = input_size / output_size
    support = (2 if is_bicubic else 1) * max(step, 1.0)
    inverse_step = 1 / max(step, 1.0)
    max_tap_count = 2 * math.ceil(support) + 1
    ranges = np.empty((output_size, 2), np.int64)
    weights = np.empty((output_size, max_tap_count), np.float64)
    max_weight = 0.0
    for index in range(output_size):
        center = step * (index + 0.5)
        start = max(int(center - support + 0.5), 0)
        tap_count = min(min(int(center + support + 0.5), input_size) - start, max_tap_count)
        if tap_count < 1:
            raise ValueError("steps reach past the end of a box")
        ranges[index, 0] = start
        ranges[index, 1] = tap_count
        total = 0.0
        for tap in range(tap_count):
            weights[index, tap] = _evaluate_filter((tap + start - center + 0.5) * inverse_step, is_bicubic)
            total += weights[index, tap]
        for tap in range(tap_count):
            weights[index, tap] /= total
            max_weight = max(max_weight, weights[index, tap])
    precision = 0
    while precision < _MAX_WEIGHT_PRECISION and int(0.5 + max_weight * (2 << precision)) < 1 << 15:
        precision += 1
    integer_weights = np.empty((output_size, max_tap_count), np.int16)
    for index in range(output_size):
        for tap in range(ranges[index, 1]):
            value = weights[index, tap] * (1 << precision)
            integer_weights[index, tap] = int(value - 0.5 if value < 0 else value + 0.5)
    return ranges, integer_weights, precision


@intrinsic
def _resample_vector(
    typing_context: Any, source: Any, start: Any, weights: Any, precision: Any, target: Any, y: Any, x: Any
) -> Any:
    """Set `target[y, x : x + 32]` to the weighted sum of those columns of the rows of `source` from `start` on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source_plane, first_row, weight_values, bit_count, target_plane, row, column = arguments
        sum_type = ir.VectorType(ir.IntType(32), _RESAMPLED_BLOCK)

        def broadcast(scalar: Any) -> Any:
            vector = builder.insert_element(sum_type(None), scalar, ir.IntType(32)(0))
            return _shuffle(builder, vector, vector, [0] * _RESAMPLED_BLOCK)

        shift = builder.trunc(bit_count, sum_type.element)
        half = builder.lshr(builder.shl(shift.type(1), shift), shift.type(1))
        total = cgutils.alloca_once_value(builder, broadcast(half))
        weight_array = context.make_array(weights)(context, builder, weight_values)
        with cgutils.for_range(builder, weight_array.nitems) as loop:
            position = [builder.add(first_row, loop.index), column]
            pointer = _get_vector_pointer(context, builder, source, source_plane, position, _RESAMPLED_BLOCK)
            values = builder.zext(builder.load(pointer, align=1), sum_type)
            weight = builder.load(builder.gep(weight_array.data, [loop.index]))
            products = builder.mul(values, broadcast(builder.sext(weight, sum_type.element)))
            builder.store(builder.add(builder.load(total), products), total)
        result = builder.ashr(builder.load(total), broadcast(shift))
        for comparison, bound in (("<", 0), (">", 255)):
            bounds = sum_type([bound] * _RESAMPLED_BLOCK)
            result = builder.select(builder.icmp_signed(comparison, result, bounds), bounds, result)
        pointer = _get_vector_pointer(context, builder, target, target_plane, [row, column], _RESAMPLED_BLOCK)
        builder.store(builder.trunc(result, pointer.type.pointee), pointer, align=1)

    return types.void(source, int64, weights, int64, target, int64, int64), generate


@subroutine
def _resample_rows(
    source: Bytes, ranges: NDArray[np.int64], weights: NDArray[np.int16], precision: int, target: Bytes
) -> None:
    """Resize along the first axis. `source` starts at the first input of `ranges`; both planes have padded rows."""
    for y in range(len(ranges)):
        start = ranges[y, 0] - ranges[0, 0]
        row_weights = weights[y, : ranges[y, 1]]
        for x in range(0, target.shape[1], _RESAMPLED_BLOCK):
            _resample_vector(source, start, row_weights, precision, target, y, x)


@subroutine
def _allocate_padded_plane(height: int, width: int) -> Bytes:
    """Return a plane whose rows hold whole vectors."""
    return np.empty((height, -(-width // _RESAMPLED_BLOCK) * _RESAMPLED_BLOCK), np.uint8)


@kernel(
    readonly(uint8[:, :, :, :]),
    readonly(int64[:, ::1]),
    types.UniTuple(int64, 2),
    types.UniTuple(float64, 2),
    types.UniTuple(int64, 2),
    boolean,
    uint8[:, :, :, :],
)
def resize_boxes(
    images: Bytes,
    boxes: NDArray[np.int64],
    size: tuple[int, int],
    steps: tuple[float, float],
    origin: tuple[int, int],
    is_bicubic: bool,
    output: Bytes,
) -> None:
    """Resize each image's box, `(top, left, height, width)`, to `size` with antialiasing.

    `images` and `output` are `(N, C, H, W)`. `output` gets the part of the result that starts at `origin`, and its
    rows are contiguous. `steps` are the input pixels per output pixel; 0 selects the ratio of the sizes.
    """
    image_count, channel_count, height, width = output.shape
    if len(images) != image_count or len(boxes) != image_count or images.shape[1] < channel_count:
        raise ValueError("images, boxes and output do not match")
    if min(origin) < 0 or origin[0] + height > size[0] or origin[1] + width > size[1]:
        raise ValueError("output is not a part of the resized image")
    if height == 0 or width == 0 or (width > 1 and output.strides[3] != 1):
        raise ValueError("the rows of output are empty or not contiguous")
    for index in range(image_count):
        top, left, box_height, box_width = boxes[index, 0], boxes[index, 1], boxes[index, 2], boxes[index, 3]
        if not (0 <= top < top + box_height <= images.shape[2] and 0 <= left < left + box_width <= images.shape[3]):
            raise ValueError("a box is empty or not inside its image")
        y_ranges, y_weights, y_precision = _compute_weights(box_height, steps[0], size[0], is_bicubic)
        x_ranges, x_weights, x_precision = _compute_weights(box_width, steps[1], size[1], is_bicubic)
        y_ranges, y_weights = y_ranges[origin[0] : origin[0] + height], y_weights[origin[0] :]
        x_ranges, x_weights = x_ranges[origin[1] : origin[1] + width], x_weights[origin[1] :]
        top += y_ranges[0, 0]
        left += x_ranges[0, 0]
        input_height = y_ranges[-1, 0] + y_ranges[-1, 1] - y_ranges[0, 0]
        input_width = x_ranges[-1, 0] + x_ranges[-1, 1] - x_ranges[0, 0]
        # Resizing along the first axis is vectorizable, so the horizontal pass runs on transposed strips.
        strip = _allocate_padded_plane(_STRIP_ROWS, input_width)
        transposed_strip = _allocate_padded_plane(input_width, _STRIP_ROWS)
        resized_strip = _allocate_padded_plane(width, _STRIP_ROWS)
        narrowed = _allocate_padded_plane(input_height, width)
        resized = _allocate_padded_plane(height, width)
        for channel in range(channel_count):
            plane = images[index, channel, top : top + input_height, left : left + input_width]
            for strip_start in range(0, input_height, _STRIP_ROWS):
                strip_stop = min(strip_start + _STRIP_ROWS, input_height)
                y = max(0, min(strip_start, strip_stop - _BLOCK))  # fewer rows would be copied byte by byte
                strip_height = strip_stop - y
                _copy_plane(plane[y : y + strip_height], strip[:strip_height, :input_width])
                _copy_plane(strip[:strip_height, :input_width].T, transposed_strip[:, :strip_height])
                _resample_rows(transposed_strip, x_ranges, x_weights, x_precision, resized_strip[:, :strip_height])
                _copy_plane(resized_strip[:, :strip_height].T, narrowed[y : y + strip_height, :width])
            _resample_rows(narrowed, y_ranges, y_weights, y_precision, resized[:, :width])
            _copy_plane(resized[:, :width], output[index, channel])
