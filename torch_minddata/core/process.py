"""The rank of this process, and the number of threads that it may use."""

import os
from dataclasses import dataclass
from functools import cache

import torch.distributed as dist
from torch.utils.data import get_worker_info

from .arguments import validate_integer
from .cgroups import read_cpu_quota
from .launchers import detect_local_ranks


@dataclass
class _Settings:
    thread_count: int | None = None
    parent_rank: tuple[int, int] | None = None


_settings = _Settings()


def set_num_parallel_workers(n: int | None) -> None:
    """Set how many threads one read uses, in this process and in loader workers started afterwards.

    `None` restores the default: this rank's share of the CPUs, divided among the loader's workers.

    Example:
        >>> set_num_parallel_workers(4)
        >>> get_num_parallel_workers()
        4
        >>> set_num_parallel_workers(None)
    """
    _settings.thread_count = None if n is None else validate_integer("n", n, 1)


def get_num_parallel_workers() -> int:
    """Return how many threads one read uses in this process."""
    if _settings.thread_count is not None:
        return _settings.thread_count
    _, world_size = get_rank_and_world_size()
    worker = get_worker_info()
    workers_per_rank = worker.num_workers if worker else 1
    return max(1, _count_rank_cpus(world_size) // workers_per_rank)


def get_rank_and_world_size() -> tuple[int, int]:
    """Return the rank and world size from `torch.distributed`, else from torchrun's environment, else (0, 1)."""
    if dist.is_available() and dist.is_initialized():
        return dist.get_rank(), dist.get_world_size()
    if _settings.parent_rank is not None and get_worker_info() is not None:
        return _settings.parent_rank
    if "RANK" in os.environ and "WORLD_SIZE" in os.environ:
        return int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    return 0, 1


@cache
def _count_rank_cpus(world_size: int) -> int:
    """Return this rank's share of the CPUs. `world_size` changes when a process group is initialized."""
    local_ranks = detect_local_ranks(world_size)
    # The affinity mask is a limit, and is not divided: if the ranks share it, it is also the launcher's mask.
    limits = [os.process_cpu_count() or 1, local_ranks.cpu_count // local_ranks.rank_count]
    if (quota := read_cpu_quota()) is not None:
        limits.append(quota // local_ranks.rank_count)
    return min(limits)


def get_inheritable_settings() -> tuple[int | None, tuple[int, int]]:
    """Return the arguments of `inherit_settings` for a worker of this process."""
    return _settings.thread_count, get_rank_and_world_size()


def inherit_settings(thread_count: int | None, parent_rank: tuple[int, int]) -> None:
    if thread_count is not None:
        _settings.thread_count = thread_count
    _settings.parent_rank = parent_rank
