"""The CPU quota that Linux control groups impose on this process."""

import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_PROCESS_DIRECTORY = Path("/proc/self")


def read_cpu_quota() -> int | None:
    """Return the smallest quota of this process's cgroups and their ancestors, rounded up to CPUs, or None."""
    try:
        directories = list(_find_cgroup_directories())
    except OSError:  # not Linux
        return None
    quotas = [quota for directory in directories if (quota := _read_directory_quota(directory)) is not None]
    return min(quotas, default=None)


def _read_lines(name: str) -> list[str]:
    return os.fsdecode((_PROCESS_DIRECTORY / name).read_bytes()).splitlines()  # paths need not be valid UTF-8


def _read_cgroup_paths() -> dict[str, PurePosixPath]:
    """Return this process's cgroup in each hierarchy that can limit the CPU, by the hierarchy's file system type."""
    paths = {}
    for line in _read_lines("cgroup"):
        _, _, entry = line.partition(":")
        controllers, _, path = entry.partition(":")
        if not controllers:
            paths["cgroup2"] = PurePosixPath(path)
        elif "cpu" in controllers.split(","):
            paths["cgroup"] = PurePosixPath(path)
    return paths


def _find_cgroup_directories() -> Iterator[Path]:
    """Yield the directories of this process's cgroups and of their ancestors that are mounted."""
    paths = _read_cgroup_paths()
    for line in _read_lines("mountinfo"):
        mount_fields, _, file_system_fields = line.partition(" - ")
        file_system_type, *_, options = file_system_fields.split(" ") if file_system_fields else ("", "")
        if file_system_type not in paths:
            continue
        if file_system_type == "cgroup" and "cpu" not in options.split(","):
            continue
        # A container may have only its own subtree mounted, while its cgroup's path is that on the host.
        mount_root, mount_point = mount_fields.split(" ")[3:5]
        path = paths[file_system_type]
        is_under_mount = path.is_relative_to(mount_root) and ".." not in path.parts
        relative_path = path.relative_to(mount_root) if is_under_mount else PurePosixPath()
        for ancestor in (relative_path, *relative_path.parents):
            yield Path(mount_point, ancestor)


def _read_directory_quota(directory: Path) -> int | None:
    try:
        if (directory / "cpu.max").exists():
            quota, period = (directory / "cpu.max").read_text().split()
        else:
            quota = (directory / "cpu.cfs_quota_us").read_text().strip()
            period = (directory / "cpu.cfs_period_us").read_text().strip()
    except OSError:  # the CPU controller is not enabled for this cgroup
        return None
    if quota in ("max", "-1"):  # unlimited, in version 2 and version 1
        return None
    return math.ceil(int(quota) / int(period))
