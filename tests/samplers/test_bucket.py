import numpy as np
import pytest
from torch.utils.data import DataLoader

import torch_minddata as tmd
from torch_minddata import BucketBatchSampler

LENGTHS = np.random.default_rng(0).integers(2 * 16000, 12 * 16000, 1001)
BATCH_LIMITS = [{"batch_size": 16}, {"max_padded": 100 * 16000}, {"batch_size": 20, "max_padded": 100 * 16000}]


@pytest.mark.parametrize("limits", BATCH_LIMITS)
def test_batches_respect_the_limits_have_little_padding_and_change_by_epoch(limits):
    sampler = BucketBatchSampler(LENGTHS, **limits)
    epochs = []
    for epoch in range(2):
        sampler.set_epoch(epoch)
        epochs.append(list(sampler))
        padded_sizes = [len(batch) * LENGTHS[batch].max() for batch in epochs[-1]]
        assert sorted(row for batch in epochs[-1] for row in batch) == list(range(1001))
        assert len(epochs[-1]) == len(sampler)
        assert max(map(len, epochs[-1])) <= limits.get("batch_size", 1001)
        assert max(padded_sizes) <= limits.get("max_padded", np.inf)
        assert 1 - LENGTHS.sum() / sum(padded_sizes) < 0.05
    assert len(set(map(frozenset, epochs[0])) & set(map(frozenset, epochs[1]))) < len(sampler) / 3
    first_lengths = [LENGTHS[batch[0]] for batch in epochs[0]]
    assert abs(np.corrcoef(first_lengths, range(len(sampler)))[0, 1]) < 0.4


@pytest.mark.parametrize("remainder", ["wrap", "drop", "keep"])
@pytest.mark.parametrize("world_size", [2, 5, 8])
def test_ranks_take_equally_many_steps(remainder, world_size):
    samplers = [
        BucketBatchSampler(LENGTHS, 16, rank=rank, world_size=world_size, remainder=remainder)
        for rank in range(world_size)
    ]
    for _ in range(2):
        rank_batches = [list(sampler) for sampler in samplers]
        assert set(map(len, rank_batches)) == set(map(len, samplers)) == {len(rank_batches[0])}
        rows = [
            row
            for sampler, batches in zip(samplers, rank_batches, strict=True)
            for batch in batches[: sampler.num_real]
            for row in batch
        ]
        assert len(set(rows)) == len(rows) > (1001 - 16 * world_size if remainder == "drop" else 1000)


def test_loader_batches_stay_within_max_padded(data_dir):
    data = tmd.TedliumDataset(data_dir, "release3").pad("waveform")
    batches = list(DataLoader(data, batch_sampler=BucketBatchSampler(data.lengths, max_padded=80_000)))
    assert sum(len(batch["transcript"]) for batch in batches) == len(data)
    assert max(batch["waveform"].numel() for batch in batches) <= 80_000


def test_invalid_arguments_are_rejected():
    with pytest.raises(ValueError, match="row 1 has length 9, beyond max_padded=8"):
        BucketBatchSampler([1, 9], max_padded=8)
    with pytest.raises(ValueError, match="batch_size, max_padded or both"):
        BucketBatchSampler([1])
    with pytest.raises(ValueError, match="consumed is 3"):
        BucketBatchSampler([1] * 8, 2).state_dict(3)
