"""The default thread count under launchers and cgroups, on a simulated node with 64 CPUs."""

import os
import subprocess
import sys

import pytest

import torch_minddata as tmd
from torch_minddata.core import cgroups, launchers, process

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses affinity masks and /proc")

TORCHRUN = {"TORCHELASTIC_RUN_ID": "none", "RANK": 0, "WORLD_SIZE": 4, "LOCAL_RANK": 0, "LOCAL_WORLD_SIZE": 4}
SRUN = {"SLURM_STEP_NUM_TASKS": 8, "SLURM_STEP_TASKS_PER_NODE": 8, "SLURM_CPUS_ON_NODE": 64, "SLURM_LOCALID": 0}
SRUN_ONE_TASK = SRUN | {"SLURM_STEP_NUM_TASKS": 1, "SLURM_STEP_TASKS_PER_NODE": 1}
OPEN_MPI = {"OMPI_COMM_WORLD_SIZE": 16, "OMPI_COMM_WORLD_LOCAL_SIZE": 4, "OMPI_COMM_WORLD_LOCAL_RANK": 0}
MPICH = {"PMI_SIZE": 16, "MPI_LOCALNRANKS": 4, "MPI_LOCALRANKID": 0}


def write_files(directory, contents):
    for name, text in contents.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


@pytest.fixture
def count_threads(monkeypatch, tmp_path):
    """A function that returns the thread count of a rank that a launcher has started through a wrapper script."""

    def simulate_rank(variables, rank_cpus, launcher_cpus, quota=None):
        for name in list(os.environ):
            if name.startswith(("SLURM_", "OMPI_", "PMI_", "MPI_", "TORCHELASTIC_")):
                monkeypatch.delenv(name)
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        environment = "\0".join(f"{name}={value}" for name, value in variables.items())
        write_files(tmp_path, {"20/environ": environment, "20/stat": "20 (a) b) S 10 20", "10/environ": "A=1\0"})
        masks = {20: range(rank_cpus), 10: range(launcher_cpus)}
        monkeypatch.setattr(launchers, "_PROC_DIRECTORY", tmp_path)
        monkeypatch.setattr(os, "getppid", lambda: 20)
        monkeypatch.setattr(os, "sched_getaffinity", masks.__getitem__)
        monkeypatch.setattr(os, "process_cpu_count", lambda: rank_cpus)
        monkeypatch.setattr(process, "read_cpu_quota", lambda: quota)
        return tmd.get_num_parallel_workers()

    tmd.set_num_parallel_workers(None)
    process._count_rank_cpus.cache_clear()
    yield simulate_rank
    process._count_rank_cpus.cache_clear()


AFFINITY_CASES = {
    "one process": ({}, 8, 64, 8),
    "torchrun": (TORCHRUN, 64, 64, 16),
    "torchrun under taskset": (TORCHRUN, 16, 16, 4),
    "torchrun, bound by numactl": (TORCHRUN, 8, 64, 8),
    "torchrun, two ranks on each NUMA node": (TORCHRUN, 32, 64, 16),
    "torchrun under srun": (TORCHRUN | SRUN_ONE_TASK, 32, 32, 8),
    "mp.spawn under srun": (SRUN_ONE_TASK | {"RANK": 0, "WORLD_SIZE": 4}, 32, 32, 8),
    "srun, bound": (SRUN | {"RANK": 0, "WORLD_SIZE": 8}, 8, 1, 8),
    "srun, bound, with exported variables": (SRUN | {"LOCAL_RANK": 0, "LOCAL_WORLD_SIZE": 8}, 8, 8, 8),
    "srun, sharing an allocation": (SRUN | {"SLURM_CPUS_ON_NODE": 16}, 16, 64, 2),
    "srun, uneven nodes": (SRUN | {"SLURM_STEP_TASKS_PER_NODE": "3(x2),2", "SLURM_NODEID": 2}, 64, 64, 32),
    "srun, a rank per node": (SRUN | {"SLURM_STEP_TASKS_PER_NODE": "1(x8)", "RANK": 0, "WORLD_SIZE": 8}, 64, 64, 64),
    "sbatch without srun": ({"SLURM_NTASKS": 8, "SLURM_TASKS_PER_NODE": 8, "SLURM_LOCALID": 0}, 64, 64, 64),
    "Open MPI, bound": (OPEN_MPI | {"RANK": 0, "WORLD_SIZE": 16}, 8, 64, 8),
    "Open MPI, unbound": (OPEN_MPI, 16, 16, 4),
    "Open MPI under Slurm": (OPEN_MPI | SRUN_ONE_TASK, 64, 64, 16),
    "MPICH, bound": (MPICH, 8, 32, 8),
    "unknown launcher": ({"RANK": 0, "WORLD_SIZE": 32}, 64, 64, 8),
    "more ranks than CPUs": (TORCHRUN, 2, 2, 1),
}


@pytest.mark.parametrize(
    ("variables", "rank_cpus", "launcher_cpus", "expected"), AFFINITY_CASES.values(), ids=AFFINITY_CASES
)
def test_only_shared_cpus_are_divided(count_threads, variables, rank_cpus, launcher_cpus, expected):
    assert count_threads(variables, rank_cpus, launcher_cpus) == expected


@pytest.mark.parametrize(("rank_cpus", "quota", "expected"), [(64, 12, 3), (8, 12, 3), (8, 48, 8), (8, 1, 1)])
def test_a_quota_is_divided_among_the_ranks(count_threads, rank_cpus, quota, expected):
    assert count_threads(TORCHRUN, rank_cpus, 64, quota) == expected


def test_the_launcher_is_found_beyond_a_real_wrapper_process(monkeypatch):
    command = [sys.executable, "-c", "print(flush=True); input()"]
    with subprocess.Popen(command, env={"TEST_RANK": "0"}, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as wrapper:
        wrapper.stdout.readline()
        monkeypatch.setattr(os, "getppid", lambda: wrapper.pid)
        assert launchers._find_launcher_pid("TEST_RANK") == os.getpid()
        assert launchers._find_launcher_pid("RANK") == wrapper.pid
        wrapper.communicate(b"\n")


@pytest.fixture
def read_quota(monkeypatch, tmp_path):
    def simulate_cgroups(membership, mount_root, file_system, files):
        mounts = [
            "22 1 0:5 / /proc rw - proc proc rw",
            f"35 22 0:32 / {tmp_path}/cpuset rw - cgroup cgroup rw,cpuset",
            f"36 22 0:33 {mount_root} {tmp_path}/mount rw shared:9 - {file_system}",
        ]
        write_files(tmp_path, {"cgroup": membership, "mountinfo": "\n".join(mounts)})
        write_files(tmp_path / "mount", files)
        return cgroups.read_cpu_quota()

    monkeypatch.setattr(cgroups, "_PROCESS_DIRECTORY", tmp_path)
    return simulate_cgroups


@pytest.mark.parametrize(
    ("path", "quotas", "expected"),
    [
        ("/", {".": 250_000}, 3),
        ("/", {".": "max"}, None),
        ("/job/step/task", {"job": 400_000, "job/step": "max", "job/step/task": 800_000, "other": 100_000}, 4),
        ("/job/step/task", {"job": 400_000, "job/step": 200_000}, 2),
        ("/job", {}, None),
    ],
)
def test_the_smallest_version_2_quota_on_the_path_applies(read_quota, path, quotas, expected):
    files = {f"{directory}/cpu.max": f"{quota} 100000\n" for directory, quota in quotas.items()}
    assert read_quota(f"0::{path}\n", "/", "cgroup2 cgroup2 rw", files) == expected


@pytest.mark.parametrize(
    ("mount_root", "quotas", "expected"),
    [
        ("/", {".": -1, "docker": 300_000, "docker/id": -1}, 6),
        ("/", {".": -1, "docker/id": -1}, None),
        ("/docker/id", {".": 100_000}, 2),
    ],
)
def test_the_smallest_version_1_quota_on_the_path_applies(read_quota, mount_root, quotas, expected):
    files = {f"{directory}/cpu.cfs_quota_us": f"{quota}\n" for directory, quota in quotas.items()}
    files |= {f"{directory}/cpu.cfs_period_us": "50000\n" for directory in quotas}
    membership = "3:cpu,cpuacct:/docker/id\n2:cpuset:/other\n0::/\n"
    assert read_quota(membership, mount_root, "cgroup cgroup rw,cpu,cpuacct", files) == expected


def test_there_is_no_quota_without_proc(monkeypatch, tmp_path):
    monkeypatch.setattr(cgroups, "_PROCESS_DIRECTORY", tmp_path)
    assert cgroups.read_cpu_quota() is None
