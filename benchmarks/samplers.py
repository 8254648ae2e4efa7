"""The cost of sampling indices, compared with `DistributedSampler`: `python -m benchmarks.samplers`."""

import collections
import statistics
import time
import tracemalloc

import numpy as np
from torch.utils.data import DistributedSampler

import torch_minddata as tmd

WORLD_SIZE = 8
ROUNDS = 5


def _time_call(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def _get_first_index():
    return next(iter(tmd.ShardSampler(range(10**10), rank=3, world_size=WORLD_SIZE)))


def main():
    first_index_seconds = [_time_call(_get_first_index) for _ in range(ROUNDS)]
    tracemalloc.start()
    _get_first_index()
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    print(f"First index of 1e10 rows: {max(first_index_seconds) * 1e3:.2f} ms at worst, {peak_bytes / 1e6:.2f} MB")

    samplers = {
        "ShardSampler": tmd.ShardSampler(range(10**7), rank=3, world_size=WORLD_SIZE),
        "DistributedSampler": DistributedSampler(range(10**7), WORLD_SIZE, 3),
    }
    epoch_seconds = collections.defaultdict(list)
    for epoch in range(ROUNDS):
        for name, sampler in samplers.items():
            sampler.set_epoch(epoch)
            epoch_seconds[name].append(_time_call(lambda sampler=sampler: collections.deque(sampler, 0)))
    tmd_seconds = statistics.median(epoch_seconds["ShardSampler"])
    peer_seconds = statistics.median(epoch_seconds["DistributedSampler"])
    print(
        f"One rank's epoch of 1e7 rows on {WORLD_SIZE} ranks: "
        f"{tmd_seconds * 1e3:.0f} ms, against {peer_seconds * 1e3:.0f} ms"
    )

    lengths = np.random.default_rng(0).integers(2 * 16000, 12 * 16000, 5000)
    batch_samplers = {
        "shuffled batches of 16": tmd.ShardSampler(lengths).batch(16),
        "BucketBatchSampler, 16 rows": tmd.BucketBatchSampler(lengths, 16),
        "BucketBatchSampler, 120 s": tmd.BucketBatchSampler(lengths, max_padded=120 * 16000),
    }
    for name, batches in batch_samplers.items():
        padded_length = sum(len(batch) * lengths[batch].max() for batch in batches)
        print(f"Padding of 5,000 segments of 2 to 12 s, {name}: {1 - lengths.sum() / padded_length:.1%}")


if __name__ == "__main__":
    main()
