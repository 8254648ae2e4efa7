"""Compiling and loading kernels."""

import numpy as np
import pytest
from numba import uint8
from torch.utils.data import DataLoader, Subset

from torch_minddata.execution.indexed import preloading
from torch_minddata.kernels.cpu.compiler import initialize_compiler, kernel, readonly

from ..helpers import Numbers


def test_a_kernel_works_without_a_cache_and_has_one_signature():
    namespace = {}
    exec("def get_last(values): return values[-1]", namespace)  # Numba has no cache directory for it
    initialize_compiler()
    get_last = kernel(readonly(uint8[::1]))(namespace["get_last"])
    assert get_last(np.frombuffer(b"ab", np.uint8)) == get_last(np.uint8([1, 98])) == 98
    with pytest.raises(TypeError):
        get_last(np.float32([1]))


@pytest.mark.parametrize(
    ("create_dataset", "expected_count"),
    [(lambda: Numbers(2), 1), (lambda: Subset(Numbers(2), [0]), 1), (lambda: range(2), 0)],
    ids=["dataset", "subset", "foreign dataset"],
)
def test_numba_is_loaded_before_workers_of_a_dataset_are_forked(create_dataset, expected_count, monkeypatch):
    calls = []
    monkeypatch.setattr(preloading, "initialize_compiler", lambda: calls.append(None))
    list(DataLoader(create_dataset(), num_workers=1, multiprocessing_context="fork"))
    assert len(calls) == expected_count
