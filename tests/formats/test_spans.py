import numpy as np
import pytest

from torch_minddata.formats.spans import ByteSpans


def to_spans(*rows):
    sizes = np.array(list(map(len, rows)))
    return ByteSpans.from_buffer(b"".join(rows), sizes.cumsum() - sizes, sizes)


@pytest.mark.parametrize("buffer_count", [1, 3])
@pytest.mark.parametrize("span_count, max_size", [(0, 1), (1, 9), (100, 70), (40, 1 << 18)])
def test_spans_are_concatenated_in_order(buffer_count, span_count, max_size):
    rng = np.random.default_rng(0)
    buffers = {index: rng.bytes(2 * max_size) for index in range(buffer_count)}
    buffer_indices = rng.integers(buffer_count, size=span_count) if buffer_count > 1 else None
    spans = ByteSpans(buffers, buffer_indices, *rng.integers(max_size + 1, size=(2, span_count)))
    assert spans.to_array().tobytes() == b"".join(spans.get_views())
    assert list(map(bytes, spans.copy_to_buffer().get_views())) == spans.get_views()


@pytest.mark.parametrize("start, size", [(-1, 1), (3, 2), (2**63 - 1, 2)])
def test_a_span_outside_its_buffer_raises(start, size):
    with pytest.raises(IndexError, match="outside its buffer of 4 bytes"):
        ByteSpans.from_buffer(b"abcd", np.array([start]), np.array([size])).to_array()
