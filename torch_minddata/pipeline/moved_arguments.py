"""Errors for MindSpore's constructor arguments that are set elsewhere here."""

from collections.abc import Iterable, Mapping

_SAMPLER = "DataLoader(dataset, sampler=tmd.ShardSampler(dataset, {}))"
_MOVED_FROM_ALL = {
    "num_parallel_workers": "tmd.set_num_parallel_workers(n)",
    "cache": "the dataset as it is; the operating system caches its files",
    "padded_sample": 'remainder="keep", which gives each row exactly once',
    "num_padded": 'remainder="keep", which gives each row exactly once',
}
MOVED_FROM_MAP_STYLE = {
    "shuffle": _SAMPLER.format("shuffle=...") + " or dataset.stream(shuffle=...)",
    "num_shards": _SAMPLER.format("rank=..., world_size=..."),
    "shard_id": _SAMPLER.format("rank=..., world_size=..."),
    "num_samples": _SAMPLER.format("num_samples=...") + " or dataset.take(n)",
    "sampler": _SAMPLER.format("..."),
    **_MOVED_FROM_ALL,
}
MOVED_FROM_STREAMS = {
    "num_shards": "world_size=..., which is detected under torchrun",
    "shard_id": "rank=..., which is detected under torchrun",
    "sampler": "the stream's order keywords, or a tmd.ShardSampler on stream.indexed()",
    **_MOVED_FROM_ALL,
}


def reject_moved_arguments(names: Iterable[str], replacements: Mapping[str, str]) -> None:
    for name in names:
        if name in replacements:
            raise TypeError(f"MindSpore's argument {name!r} has moved: use {replacements[name]}")
