"""The memory and cores that this process may use: the machine's, less what its cgroups and its affinity withhold.

Run as a program with the bytes of the shared buffers, it prints them and the default budget for `pgfit doctor`.
"""

import json
import math
import os
import re
import sys
from functools import cache, cached_property
from pathlib import Path

# What a worker and its coordinator take for a small network, with some room to grow.
WORKER_BYTES = 640 << 20
_MAX_RESERVED = 512 << 20
# For each version of cgroups: the files of its limits, that of its usage, and the prefix of its figures in memory.stat.
_MEMORY_FILES = (
    (("memory.max", "memory.high"), "memory.current", ""),
    (("memory.limit_in_bytes",), "memory.usage_in_bytes", "total_"),
)


class Resources:
    """The limits of the machine and of every cgroup above this process. `proc` is where procfs is mounted."""

    def __init__(self, proc: Path = Path("/proc")) -> None:
        self._proc = proc

    @cached_property
    def memory(self) -> int:
        """The lowest limit, in bytes."""
        return min([self._meminfo("MemTotal"), *(limit for limit, *_ in self._memory_limits)])

    @cached_property
    def cores(self) -> int:
        counts = [len(os.sched_getaffinity(0))]
        for folder in _cgroups(self._proc, "cpu"):
            quota = _numbers(folder / "cpu.max") or [
                *_numbers(folder / "cpu.cfs_quota_us"),
                *_numbers(folder / "cpu.cfs_period_us"),
            ]
            if len(quota) == 2:
                counts.append(math.ceil(quota[0] / quota[1]))
        return min(counts)

    def default_budget(self, shared_buffers: int) -> int:
        """Returns the bytes for all of pgfit's processes. A quarter stays for the backends and the file cache."""
        return max(self.memory - shared_buffers, 0) * 3 // 4

    def spare_memory(self) -> int:
        """Returns the bytes that can still be taken now, whoever has the rest, before the kernel's limit is near."""
        free = [self._meminfo("MemAvailable")]
        for limit, usage, prefix in self._memory_limits:
            figures = dict(line.split() for line in _text(usage.with_name("memory.stat")).splitlines())
            reclaimable = (f"{prefix}active_file", f"{prefix}inactive_file", "slab_reclaimable")
            free.append(limit - sum(_numbers(usage)) + sum(int(figures.get(name, 0)) for name in reclaimable))
        return min(free) - min(self.memory // 10, _MAX_RESERVED)

    def is_in_memory(self, directory: str) -> bool:
        """Tells whether the files of a directory take memory in place of disk space."""
        path = Path(directory).resolve()
        above = [(len(point), kind) for _, point, kind, _ in _mounts(self._proc) if path.is_relative_to(point)]
        # Of two mounts on one point, the later hides the earlier.
        return max(reversed(above), key=lambda mount: mount[0], default=(0, ""))[1] in ("tmpfs", "ramfs")

    @cached_property
    def _memory_limits(self) -> list[tuple[int, Path, str]]:
        machine = self._meminfo("MemTotal")
        limits = []
        for folder in _cgroups(self._proc, "memory"):
            for names, usage, prefix in _MEMORY_FILES:
                found = [number for name in names for number in _numbers(folder / name)]
                if prefix:
                    # Version 1 also tells of limits above the part of the tree that a container sees.
                    inherited = re.findall(r"hierarchical_memory_limit (\d+)", _text(folder / "memory.stat"))
                    found += map(int, inherited)
                if min(found, default=machine) < machine:
                    limits.append((min(found), folder / usage, prefix))
        return limits

    def _meminfo(self, name: str) -> int:
        return int(re.findall(rf"{name}: +(\d+)", _text(self._proc / "meminfo"))[0]) << 10


@cache
def _cgroups(proc: Path, controller: str) -> list[Path]:
    """Returns the folders of this process's cgroup and of its ancestors, as far as they are mounted."""
    folders, mounts = [], _mounts(proc)
    for line in _text(proc / "self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        for root, point, kind, options in mounts:
            first = kind == "cgroup" and controller in options and controller in controllers.split(",")
            if (first or (kind == "cgroup2" and not controllers)) and Path(path).is_relative_to(root):
                own = Path(path).relative_to(root)
                folders += [Path(point, part) for part in (own, *own.parents)]
    return folders


def _mounts(proc: Path) -> list[tuple[str, str, str, list[str]]]:
    """Returns, for each mount, its root within its file system, its mount point, its type and its options."""
    mounts = []
    for line in _text(proc / "self/mountinfo").splitlines():
        fields = line.split(" ")
        root, point = (re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), field) for field in fields[3:5])
        mounts.append((root, point, fields[-3], fields[-1].split(",")))
    return mounts


def _text(path: Path) -> str:
    """Returns "" for a missing file: a cgroup has only those of the controllers that its parent enables."""
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def _numbers(path: Path) -> list[int]:
    """Leaves out "max" and -1, which stand for no limit."""
    return [int(word) for word in _text(path).split() if word.isdigit()]


if __name__ == "__main__":
    own = Resources()
    budget = own.default_budget(int(sys.argv[1]))
    print(json.dumps({"memory": own.memory, "cores": own.cores, "budget": budget, "worker": WORKER_BYTES}))
