import pickle

import numpy as np
import pytest

from torch_minddata.formats import strings

TEXTS = ["", "é" * 6, "x" * 13, "a\0b", "长" * 40, "twelve bytes", "", "y" * 100, "z" * 11, "end", ""]


@pytest.mark.parametrize("texts", [TEXTS, ["a", "", "b"], [""], [*TEXTS, "not UTF-8: \udce9"]])
def test_strings_of_any_size_and_offset_round_trip_by_index_and_in_a_batch(texts):
    array = strings.StringArray.from_strings(texts)
    indices = np.arange(50)[::-1] % len(texts)
    assert array.take(indices) == [texts[index] for index in indices]
    copy = pickle.loads(pickle.dumps(array))
    assert [copy[index] for index in range(len(copy))] == texts


@pytest.mark.parametrize(("start", "stop", "index"), [(0, 1, 1), (0, 1, -1), (-1, 1, 0), (2, 1, 0), (0, 4, 0)])
def test_index_or_offset_out_of_bounds_raises(start, stop, index):
    array = strings.StringArray(b"abc", np.array([start]), np.array([stop]))
    with pytest.raises(IndexError):
        array.take(np.array([index]))
