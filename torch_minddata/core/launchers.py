"""What torchrun, Slurm and mpirun report about the ranks on this node."""

import os
import re
from pathlib import Path
from typing import NamedTuple

_PROC_DIRECTORY = Path("/proc")
_TYPICAL_RANKS_PER_NODE = 8

# The variables that hold the world size, the local world size and the local rank.
_MPI_VARIABLES = (
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"),  # Open MPI
    ("PMI_SIZE", "MPI_LOCALNRANKS", "MPI_LOCALRANKID"),  # MPICH and Intel MPI
)


class LocalRanks(NamedTuple):
    """The number of ranks on this node, and the number of CPUs that they have together."""

    rank_count: int
    cpu_count: int


def get_local_rank() -> int:
    """Return `LOCAL_RANK`, else `SLURM_LOCALID`, else 0."""
    return int(os.environ.get("LOCAL_RANK") or os.environ.get("SLURM_LOCALID") or 0)


def detect_local_ranks(world_size: int) -> LocalRanks:
    """Describe the ranks on this node, without communicating with them."""
    rank_count = _get_count("LOCAL_WORLD_SIZE")
    # torchrun may itself be the task of srun or mpirun, and mpirun may start its daemons with srun.
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        local_ranks = _detect_mpi_tasks(world_size) or _detect_slurm_tasks(world_size)
        if local_ranks is not None and rank_count in (None, local_ranks.rank_count):
            return local_ranks
    rank_count = rank_count or min(world_size, _TYPICAL_RANKS_PER_NODE)
    return LocalRanks(rank_count, _count_launcher_cpus("LOCAL_RANK"))


def _get_count(variable: str) -> int | None:
    return int(os.environ.get(variable) or 0) or None


def _are_tasks_ranks(task_count_variable: str, world_size: int) -> bool:
    """Return whether a launcher is in use, and its tasks have not started further ranks themselves."""
    task_count = _get_count(task_count_variable)
    return task_count is not None and task_count >= world_size


def _detect_mpi_tasks(world_size: int) -> LocalRanks | None:
    for size_variable, local_size_variable, local_rank_variable in _MPI_VARIABLES:
        rank_count = _get_count(local_size_variable)
        if rank_count is not None and _are_tasks_ranks(size_variable, world_size):
            return LocalRanks(rank_count, _count_launcher_cpus(local_rank_variable))
    return None


def _detect_slurm_tasks(world_size: int) -> LocalRanks | None:
    # Only srun sets the step's variables. Those of the job are also set in a batch script, which is a single process.
    if not _are_tasks_ranks("SLURM_STEP_NUM_TASKS", world_size):
        return None
    task_counts = _parse_slurm_counts(os.environ.get("SLURM_STEP_TASKS_PER_NODE", ""))
    node_index = int(os.environ.get("SLURM_NODEID") or 0)
    if node_index >= len(task_counts):
        return None
    cpu_count = _get_count("SLURM_CPUS_ON_NODE") or _count_launcher_cpus("SLURM_LOCALID")
    return LocalRanks(task_counts[node_index], cpu_count)


def _parse_slurm_counts(text: str) -> list[int]:
    """Expand Slurm's run-length notation, in which "4(x2),3" is [4, 4, 3]."""
    counts = []
    for count, repetitions in re.findall(r"(\d+)(?:\(x(\d+)\))?", text):
        counts += [int(count)] * int(repetitions or 1)
    return counts


def _count_launcher_cpus(rank_variable: str) -> int:
    """Return the size of the launcher's affinity mask, which its ranks either inherit or are bound to parts of."""
    own_cpu_count = os.process_cpu_count() or 1
    if not hasattr(os, "sched_getaffinity"):
        return own_cpu_count
    try:
        launcher_cpus = os.sched_getaffinity(_find_launcher_pid(rank_variable))
    except OSError:  # it has exited
        return own_cpu_count
    return max(own_cpu_count, len(launcher_cpus))


def _find_launcher_pid(rank_variable: str) -> int:
    """Return the nearest ancestor that was started without `rank_variable`, which skips a rank's wrapper scripts.

    The result is 0, which system calls take for this process, if that ancestor is outside the PID namespace.
    """
    pid = os.getppid()
    while pid and _has_variable(pid, rank_variable):
        status = (_PROC_DIRECTORY / str(pid) / "stat").read_bytes()
        _, _, fields = status.rpartition(b")")  # the command's name may contain spaces and parentheses
        pid = int(fields.split()[1])
    return pid


def _has_variable(pid: int, variable: str) -> bool:
    try:
        entries = (_PROC_DIRECTORY / str(pid) / "environ").read_bytes().split(b"\0")
    except OSError:  # another user's process, such as a scheduler's daemon
        return False
    prefix = f"{variable}=".encode()
    return any(entry.startswith(prefix) for entry in entries)
