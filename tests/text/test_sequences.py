import numpy as np
import pytest
import torch

import torch_minddata as tmd
from torch_minddata import text

from ..helpers import DEVICES, are_equal
from .samples import InMemoryDataset, map_as_batch


def generate_arrays(seed, rank):
    rng = np.random.default_rng(seed)
    min_size = 1 if rank > 1 else 0
    return [rng.integers(99, size=rng.integers(min_size, 5, rank)) for _ in range(30)]


def to_strings(array):
    return np.char.add("é", array.astype(str)).tolist()


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("rank, axis", [(1, 0), (1, -1), (2, 0), (2, 1), (3, 1), (3, -1)])
def test_windows_equal_slices_for_text_and_numbers(rank, axis, width):
    arrays = generate_arrays(rank, rank)
    window = text.SlidingWindow(width, axis)
    starts = [np.arange(array.shape[axis] - width + 1)[:, None] for array in arrays]
    expected = [array.take(start + np.arange(width), axis % rank) for array, start in zip(arrays, starts, strict=True)]
    assert are_equal(map_as_batch(window, arrays), list(map(torch.from_numpy, expected)))
    lists = list(map(to_strings, arrays))
    assert map_as_batch(window, lists) == list(map(window, lists)) == list(map(to_strings, expected))


@pytest.mark.parametrize("device", DEVICES)
def test_the_windows_of_a_tensor_are_a_view(device):
    tensor = torch.arange(1_000_000, device=device)
    windows = text.SlidingWindow(500_000)(tensor)
    assert windows.shape == (500_001, 500_000)
    assert windows.data_ptr() == tensor.data_ptr()
    assert windows[7, 3] == 10
    assert text.SlidingWindow(4)(tensor[:3]).shape == (0, 4)


def test_fixed_shape_columns_remain_tensors(data_dir):
    transforms = [text.Truncate(5), text.SlidingWindow(2, -1)]
    data = (
        InMemoryDataset(x=list(range(4)))
        .map_batch(lambda batch: {"x": torch.arange(8) + batch["x"][:, None]})
        .map(transforms)
    )
    assert data[1:3]["x"].tolist() == [[[n + i, n + i + 1] for i in range(4)] for n in (1, 2)]
    images = tmd.STL10Dataset(data_dir).map(text.SlidingWindow(90, 1), "image")
    assert images[:2]["image"].shape[1:] == images.schema["image"].shape == (3, 7, 90, 96)


@pytest.mark.parametrize("rank", [1, 2])
def test_truncate_and_add_token_work_on_the_last_axis(rank):
    arrays = generate_arrays(0, rank)
    lists = list(map(to_strings, arrays))
    for rows in (arrays, [array.tolist() for array in arrays]):
        assert are_equal(map_as_batch(text.Truncate(2), rows), [torch.from_numpy(array[..., :2]) for array in arrays])
    assert map_as_batch(text.Truncate(2), lists) == [to_strings(array[..., :2]) for array in arrays]
    for begin in (True, False):
        expected = [to_strings(np.insert(array, 0 if begin else array.shape[-1], 100, -1)) for array in arrays]
        assert map_as_batch(text.AddToken("é100", begin), lists) == expected


@pytest.mark.parametrize("max_length", range(8))
def test_pair_truncation_shortens_longer_sequence_or_second_on_tie(max_length):
    first_sequences = list(map(to_strings, generate_arrays(1, 1)))
    second_sequences = generate_arrays(2, 1)
    actual = map_as_batch(text.TruncateSequencePair(max_length), first_sequences, second_sequences)
    for first, second, result in zip(first_sequences, map(list, second_sequences), actual, strict=True):
        first = list(first)
        while len(first) + len(second) > max_length:
            longer = first if len(first) > len(second) else second
            longer.pop()
        assert (result[0], result[1].tolist()) == (first, second)


def test_ngram_pads_and_joins_tokens():
    ngram = text.Ngram([3, 1], ("<", 5), (">", 1), "-")
    assert map_as_batch(ngram, [["a", "b"], []]) == [["<-<-a", "<-a-b", "a-b->", "a", "b"], ["<-<->"]]
    assert text.Ngram(3)(["a", "b"]) == []


@pytest.mark.parametrize(
    "transform, value, message",
    [
        (text.SlidingWindow(2), "ab", "no axis 0 in a single value"),
        (text.SlidingWindow(2, 1), [1, 2], "no axis 1 in a row of rank 1"),
        (text.Truncate(2), "abc", "Truncate needs text or numbers of rank 1 or 2.*not 'abc'"),
        (text.Truncate(2), ["a", 1], r"not \['a', 1\]"),
        (text.Truncate(2), [[1], [2, 3]], "lists of equal length"),
        (text.AddToken("a"), [1], r"AddToken needs text, not \[1\]"),
        (text.Ngram(2), [["a"]], "rank 1"),
    ],
)
def test_invalid_input_error_reports_cause(transform, value, message):
    with pytest.raises(tmd.DataError, match=message):
        transform(value)


def test_mismatched_row_type_error_reports_row():
    with pytest.raises(tmd.DataError, match=r"row 2: Truncate got \[1\] after rows of another type"):
        map_as_batch(text.Truncate(1), [[], ["a"], [1]])
