"""Determining the rank and world size of this process."""

import os
from typing import Any

import torch.distributed as dist

from ..core.arguments import validate_integer
from ..core.process import get_rank_and_world_size
from ..interop.call_stack import AccelerateMode, find_accelerate_mode

_SHARDING_MODES = (AccelerateMode.SHARD, AccelerateMode.DISPATCH)


class RankResolver:
    """The rank and world size, from the arguments or else looked up at each use, which may precede DDP's start."""

    def __init__(self, rank: int | None, world_size: int | None, group: Any) -> None:
        self._world_size = None if world_size is None else validate_integer("world_size", world_size, 1)
        max_rank = None if self._world_size is None else self._world_size - 1
        self._rank = None if rank is None else validate_integer("rank", rank, 0, max_rank)
        self._group_coordinates = None if group is None else _resolve_group(group)
        self._world_sizes_used_for_length: set[int] = set()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RankResolver) and self._arguments == other._arguments

    @property
    def _arguments(self) -> tuple[Any, ...]:
        return self._rank, self._world_size, self._group_coordinates

    def resolve(self) -> tuple[int, int]:
        if self._world_size == 1:
            return 0, 1
        if self._rank is not None and self._world_size is not None:
            return self._rank, self._world_size
        rank, world_size = self._group_coordinates or get_rank_and_world_size()
        if self._world_size not in (None, world_size):
            raise ValueError(
                f"world_size={self._world_size} needs a rank or a group: this run has {world_size} rank(s)"
            )
        if self._rank is not None:
            rank = validate_integer("rank", self._rank, 0, world_size - 1)
        return rank, world_size

    def resolve_for_length(self) -> tuple[int, int]:
        rank, world_size = self.resolve()
        self._world_sizes_used_for_length.add(world_size)
        return rank, world_size

    def find_world_size(self) -> int | None:
        """Return the world size if it can be resolved already."""
        try:
            return self.resolve()[1]
        except ValueError:
            return None

    def resolve_for_iteration(self, accelerate_mode: AccelerateMode | None = None) -> tuple[int, int]:
        """`accelerate_mode` is for a loader's worker, which does not see its parent's call stack."""
        rank, world_size = self.resolve()
        if stale_world_sizes := self._world_sizes_used_for_length - {world_size}:
            raise RuntimeError(
                f"len() was called at a world size of {stale_world_sizes.pop()}, but there are now {world_size} "
                "rank(s), so any value computed from it is wrong; call it after init_process_group, or pass rank and "
                "world_size"
            )
        env_world_size = os.environ.get("WORLD_SIZE", "1")
        is_env_incomplete = env_world_size != "1" and "RANK" not in os.environ
        if self._arguments == (None, None, None) and world_size == 1 and is_env_incomplete:
            raise RuntimeError(
                f"WORLD_SIZE is {env_world_size}, but neither RANK nor a process group gives the rank; call "
                "init_process_group first, pass rank and world_size, or pass world_size=1 for all rows"
            )
        if world_size > 1 and (accelerate_mode or find_accelerate_mode()) in _SHARDING_MODES:
            raise RuntimeError(
                "Accelerate's prepare() shards a loader itself, and sharding twice would lose most rows; "
                "pass world_size=1 to this sampler or stream"
            )
        return rank, world_size


def _resolve_group(group: Any) -> tuple[int, int]:
    """Return the rank in `group` and its size, which unlike `group` can be pickled."""
    if hasattr(group, "get_local_rank"):
        if group.ndim != 1:
            raise ValueError(f'group must be one dimension of a device mesh, such as mesh["dp"], not {group.ndim}')
        return group.get_local_rank(), group.size()
    if not isinstance(group, dist.ProcessGroup) or dist.get_rank(group) < 0:
        raise ValueError(f"group must be a process group or device mesh that this process belongs to, not {group!r}")
    return dist.get_rank(group), dist.get_world_size(group)
