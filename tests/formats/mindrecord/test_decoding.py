"""The decoding of blobs against plain Python. `test_binary_kernels.py` fuzzes again with bounds checks."""

import os
import random

import numpy as np
import pytest

from torch_minddata.core.errors import RowError
from torch_minddata.formats.mindrecord.decoding import split_blob_records
from torch_minddata.formats.mindrecord.integers import compress_integers, decompress_integers
from torch_minddata.formats.spans import ByteSpans
from torch_minddata.kernels.cpu.spans import scan_records

from ..test_spans import to_spans

CASE_COUNT = int(os.environ.get("FUZZ_CASES", 300))


def corrupt_randomly(rng, data):
    data = bytearray(data)
    if rng.random() < 0.5:
        data[rng.randrange(len(data))] = rng.choice([0, 1, 0xFF, rng.randrange(256)])
    return bytes(data[: rng.randrange(len(data))] if rng.random() < 0.2 else data)


def decompress_in_python(payload):
    """Return the integers, or None if `payload` is corrupt."""
    count = int.from_bytes(payload[:4], "big")
    position = 4 + (count + 3) // 4
    if position > len(payload):
        return None
    values = []
    for index in range(count):
        width = 2 ** (payload[4 + index // 4] // 4 ** (3 - index % 4) % 4)
        values.append(int.from_bytes(payload[position : position + width], "little", signed=True))
        position += width
    return values if position == len(payload) else None


@pytest.mark.parametrize("dtype", [np.dtype("int32"), np.dtype("int64")], ids=str)
def test_decompressed_integers_match_python(dtype):
    rng = random.Random(0)
    first_row = b"\0\0\0\1\0\xff"
    for _ in range(CASE_COUNT):
        max_bits = rng.choice([7, 15, 31, 63])
        limits = [1 << rng.randint(0, max_bits) for _ in range(rng.randrange(40))]
        values = np.array([rng.randrange(-limit, limit) for limit in limits], np.int64)
        payload = corrupt_randomly(rng, compress_integers(values, np.array([len(values)])).buffer)
        expected = decompress_in_python(payload)
        if expected is None:
            with pytest.raises(RowError, match="an integer array is corrupt") as raised:
                decompress_integers(to_spans(first_row, payload), dtype)
            assert raised.value.position == 1
            continue
        elements, counts, overflow_position = decompress_integers(to_spans(first_row, payload), dtype)
        if all(np.iinfo(dtype).min <= value <= np.iinfo(dtype).max for value in expected):
            assert (elements.dtype, elements.tolist(), counts.tolist()) == (dtype, [-1, *expected], [1, len(expected)])
            assert overflow_position == -1
        else:
            assert overflow_position == 1


def split_in_python(data, byte_order, max_count):
    """Return the payloads that follow their 8-byte sizes, up to one that does not fit, and the remaining bytes."""
    payloads = []
    while len(payloads) < max_count and (stop := 8 + int.from_bytes(data[:8], byte_order)) <= len(data):
        payloads.append(data[8:stop])
        data = data[stop:]
    return payloads, data


def generate_prefixed_payloads(rng, byte_order):
    sizes = [rng.randrange(12) for _ in range(3)]
    return corrupt_randomly(rng, b"".join(size.to_bytes(8, byte_order) + rng.randbytes(size) for size in sizes))


def test_blob_fields_match_python():
    rng = random.Random(0)
    names = ["a", "b", "c"]
    for _ in range(CASE_COUNT):
        blob = generate_prefixed_payloads(rng, "big")
        expected, remainder = split_in_python(blob, "big", len(names))
        records = ByteSpans({0: blob, 1: bytes(24)}, np.array([1, 0]), np.array([0, 0]), np.array([24, len(blob)]))
        if len(expected) == len(names):
            assert [spans.get_views()[1] for spans in split_blob_records(records, names, ["c"]).values()] == expected
            continue
        name = names[len(expected)]
        message = f"ends before field '{name}'" if len(remainder) < 8 else f"field '{name}' is longer than its blob"
        with pytest.raises(RowError, match=message) as raised:
            split_blob_records(records, names, ["c"])
        assert raised.value.position == 1


def test_record_offsets_match_python():
    rng = random.Random(0)
    for _ in range(CASE_COUNT):
        data = generate_prefixed_payloads(rng, "little")
        stops = np.empty(rng.randrange(5), np.int64)
        payloads, _ = split_in_python(data, "little", len(stops))
        count = scan_records(np.frombuffer(data, np.uint8), 0, 8, stops)
        assert stops[:count].tolist() == np.cumsum([8 + len(payload) for payload in payloads]).tolist()
