import threading

import numpy as np
import pytest

import torch_minddata as tmd
from torch_minddata.execution.indexed.reader import ALL_COLUMNS, ReadContext
from torch_minddata.execution.indexed.scan import scan

from ...helpers import Numbers, collect_numbers, write_numbered_files

EXPANDED = [10 * n + offset for n in range(300) for offset in range(n % 4)]


def get_reader(stream):
    return stream._tmd_get_all_rows("test")


def read_numbers(reader):
    return [int(n) for batch, indices in scan(reader, ALL_COLUMNS) if len(indices) for n in batch["n"].to_rows("n")]


def create_expanded_stream(**order):
    return Numbers(300).stream(**order).flat_map(lambda row: [{"n": 10 * row["n"] + k} for k in range(row["n"] % 4)])


def create_duplicate_filter(calls):
    def is_first_occurrence(n):
        calls.append(n)
        return n % 50 not in {earlier % 50 for earlier in calls[:-1]}

    return is_first_occurrence


@pytest.mark.parametrize("start", [0, 1, 2, 4, 12, 200, 449, 450, 999])
@pytest.mark.parametrize("count", [0, 1, 2, 12, 101, 450, 999])
def test_both_forms_of_a_slice_give_the_same_rows(start, count):
    skipped = create_expanded_stream().skip(start)
    for stream, expected in ((skipped, EXPANDED[start:]), (skipped.take(count), EXPANDED[start:][:count])):
        assert read_numbers(get_reader(stream)) == expected
        assert read_numbers(get_reader(stream).to_sequential()) == expected


def test_a_shuffled_slice_has_the_rows_of_the_stored_order():
    numbers = collect_numbers(create_expanded_stream(shuffle=True).skip(4).take(100))
    assert numbers != sorted(numbers) == EXPANDED[4:104]


def test_the_bounds_are_found_with_a_copy_of_the_function():
    calls = []
    reader = get_reader(Numbers(200).stream().filter(create_duplicate_filter(calls), "n").take(30))
    assert len(reader) == 30
    assert calls == []
    assert read_numbers(reader) == calls == list(range(30))
    with pytest.raises(RuntimeError, match=r"row 0 gave 0 row.* but 1 .*has state"):
        read_numbers(reader)


def test_only_the_sequential_form_accepts_a_function_that_cannot_be_copied():
    lock = threading.Lock()
    reader = get_reader(Numbers(9).stream().filter(lambda n: lock and n % 2, "n").take(2))
    assert read_numbers(reader.to_sequential()) == [1, 3]
    with pytest.raises(TypeError, match=r"move take\(2\) before filter"):
        len(reader)


def test_a_sequential_slice_reads_nothing_once_it_is_done():
    source = Numbers(200)
    calls = []
    reader = get_reader(source.stream().filter(create_duplicate_filter(calls), "n").take(3)).to_sequential()
    assert len(reader) == 200
    context = ReadContext()
    assert reader.read_batch(np.arange(2), ALL_COLUMNS, context).source_indices.tolist() == [0, 1]
    assert not reader.is_exhausted(context)
    assert reader.read_batch(np.arange(2, 5), ALL_COLUMNS, context).source_indices.tolist() == [0]
    assert reader.is_exhausted(context)
    assert not reader.is_exhausted(ReadContext())
    assert reader.read_batch(np.arange(5, 9), ALL_COLUMNS, context).row_count == 0
    assert source.rows_read == calls == list(range(5))


def test_sequential_slices_under_concat():
    stream = create_expanded_stream()
    head = stream.take(5)
    joined = (head + stream.skip(447) + head + stream.take(0)).map(abs, "n")
    assert read_numbers(get_reader(joined).to_sequential()) == EXPANDED[:5] + EXPANDED[447:] + EXPANDED[:5]
    assert read_numbers(get_reader(joined.skip(4).take(2)).to_sequential()) == [EXPANDED[4], EXPANDED[447]]


def test_sequential_slices_of_text_files_under_concat(tmp_path):
    stream = tmd.TextFileDataset(write_numbered_files(tmp_path, [3000, 3000])).map(int, "text", "n")
    odd = stream.filter(lambda n: n % 2, "n")
    assert read_numbers(get_reader(odd.take(2) + odd.skip(2998)).to_sequential()) == [1, 3, 5997, 5999]
