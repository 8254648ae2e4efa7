"""The collectives that compare or combine the positions of all ranks."""

from collections.abc import Callable
from typing import Any

import torch.distributed as dist

from .epoch_state import describe_differences
from .rank_resolver import RankResolver


def _all_gather(value: Any, rank_resolver: RankResolver, group: Any, caller: str) -> list[tuple[int, int, Any]]:
    """Return the global rank, the data-parallel rank and the `value` of each process in `group`."""
    rank, world_size = rank_resolver.resolve()
    if not (dist.is_available() and dist.is_initialized()):
        if world_size > 1:
            raise RuntimeError(f"{caller}() communicates with the other ranks, so it needs init_process_group first")
        return [(0, rank, value)]
    if hasattr(group, "get_group"):
        group = group.get_group()
    gathered: list[Any] = [None] * dist.get_world_size(group)
    dist.all_gather_object(gathered, (dist.get_rank(), rank, value), group)
    return gathered


def gather_by_rank[T](compute: Callable[[], T], rank_resolver: RankResolver, group: Any) -> list[T]:
    """Return the result of `compute` on each data-parallel rank. If it raises on any, it raises on all."""
    try:
        outcome: Any = compute()
    except Exception as error:  # finding a position may call a user's function
        outcome = error  # raising now would leave the other ranks waiting
    gathered = _all_gather(outcome, rank_resolver, group, "gather_state_dict")
    results: dict[int, T] = {}
    for global_rank, rank, result in gathered:
        if isinstance(result, Exception):
            result.add_note(f"raised on rank {global_rank}")
            raise result
        results.setdefault(rank, result)  # model-parallel peers share a rank
    _, world_size = rank_resolver.resolve()
    if missing := set(range(world_size)) - results.keys():
        raise RuntimeError(f"no process in the group reads shard {min(missing)} of {world_size}; pass the whole group")
    return [results[rank] for rank in range(world_size)]


def verify_across_ranks(state: dict[str, Any], rank_resolver: RankResolver, group: Any) -> None:
    _, world_size = rank_resolver.resolve()
    comparable = {**state, "world_size": world_size}
    del comparable["repetition"], comparable["pinned"]  # ranks need not agree on the iteration count
    # Of a stream's position, only the count of consumed rows is the same on all ranks.
    comparable["position"] = state["position"] and state["position"]["segments"]
    gathered = _all_gather(comparable, rank_resolver, group, "verify")
    first_rank, _, first_state = gathered[0]
    for global_rank, _, other in gathered[1:]:
        if differences := describe_differences(first_state, other, f"on rank {first_rank}", f"on rank {global_rank}"):
            raise RuntimeError(f"the ranks disagree, so their shards would overlap: {differences}")
    shards = [shard for _, shard, _ in gathered]
    unread = set(range(world_size)) - set(shards)
    if len(gathered) >= world_size and unread:
        raise RuntimeError(f"no process reads shard {min(unread)} of {world_size}: the processes have ranks {shards}")
