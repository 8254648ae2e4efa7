import itertools
from collections import Counter

import numpy as np
import pytest

from torch_minddata.core.keys import derive_key
from torch_minddata.samplers.permutation import Permutation, make_permutation


def is_uniform(counts):
    """Run a chi-squared test, which a uniform sample fails about once in 100,000 runs."""
    counts = np.asarray(counts, float).ravel()
    statistic = ((counts - counts.mean()) ** 2 / counts.mean()).sum()
    degrees_of_freedom = len(counts) - 1
    return statistic < degrees_of_freedom + 5 * (2 * degrees_of_freedom) ** 0.5 + 10


@pytest.mark.parametrize("size", [0, 1, 2, 3, 4096, 4097, 8192, 8193, 100_003])
def test_a_permutation_is_a_bijection(size):
    assert np.array_equal(np.sort(make_permutation(size, 1)), np.arange(size))


@pytest.mark.parametrize("size", [2, 3, 4, 5])
def test_every_order_of_a_tiny_set_is_equally_likely(size):
    counts = Counter(tuple(make_permutation(size, derive_key(seed))) for seed in range(6000))
    assert is_uniform([counts[order] for order in itertools.permutations(range(size))])


@pytest.mark.parametrize("size", [100, 4097, 10**6, 2**32 + 15, 10**10, 2**62])
def test_pairs_of_positions_map_uniformly_across_keys(size):
    outputs = np.array([Permutation(size, derive_key(seed))(np.array([0, 1, size - 1])) for seed in range(2000)])
    deciles = (outputs / size * 10).astype(int)
    for other in (1, 2):
        assert is_uniform(np.bincount(deciles[:, 0] * 10 + deciles[:, other], minlength=100))


@pytest.mark.parametrize("size", [50_000, 2**20, 2**32 + 15, 10**10])
@pytest.mark.parametrize("stride", [1, 8])
def test_adjacent_positions_of_one_permutation_are_uncorrelated(size, stride):
    indices = Permutation(size, derive_key(0))(np.arange(0, 40_000, stride))
    assert len(set(indices)) == len(indices)
    assert abs(np.corrcoef(indices[:-1], indices[1:])[0, 1]) < 5 / len(indices) ** 0.5
    for digits in (indices % 16, indices * 16 // size):
        assert is_uniform(np.bincount(digits[:-1] * 16 + digits[1:], minlength=256))
