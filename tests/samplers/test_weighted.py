import numpy as np
import pytest
import torch

from torch_minddata import WeightedRandomSampler


@pytest.mark.parametrize("replacement", [True, False])
def test_ranks_partition_one_sample(replacement):
    weights = torch.arange(100.0)
    all_indices = list(WeightedRandomSampler(weights, 60, replacement))
    shards = [list(WeightedRandomSampler(weights, 60, replacement, rank=rank, world_size=3)) for rank in range(3)]
    assert shards == [all_indices[rank::3] for rank in range(3)]
    assert 0 not in all_indices
    assert replacement or len(set(all_indices)) == 60


def test_rows_are_sampled_in_proportion_to_their_weights():
    frequencies = np.bincount(list(WeightedRandomSampler([1, 0, 3, 6, 0], 50_000)), minlength=5) / 50_000
    assert np.allclose(frequencies, [0.1, 0, 0.3, 0.6, 0], atol=0.01)
    assert frequencies[1] == frequencies[4] == 0
    first_rows = [next(iter(WeightedRandomSampler([1, 0, 3], replacement=False, seed=seed))) for seed in range(2000)]
    assert first_rows.count(2) / 2000 == pytest.approx(0.75, abs=0.04)


def test_it_accepts_more_weights_than_torch_multinomial():
    weights = np.zeros(2**24 + 1, np.float32)
    weights[[5, -1]] = 1
    assert set(WeightedRandomSampler(weights, 100)) == {5, 2**24}


def test_each_iteration_takes_a_new_sample():
    sampler = WeightedRandomSampler(np.ones(1000), 40, rank=0, world_size=2)
    assert len(set(sampler) & set(sampler)) < 5


@pytest.mark.parametrize("arguments", [([0, 0],), ([1, -1],), ([np.nan],), ([[1]],), ([1, 0], 2, False)])
def test_invalid_arguments_are_rejected(arguments):
    with pytest.raises(ValueError, match=r"weights|num_samples"):
        WeightedRandomSampler(*arguments)
