"""What a server may use, read from stand-ins for procfs and the cgroup file systems, and the defaults that follow."""

import os
from pathlib import Path

import pytest

from pgfit.ports.local.resources import WORKER_BYTES, Resources
from pgfit.ports.postgres.catalog.settings import BackendInfo, Settings, size_of

MB, GB = 1 << 20, 1 << 30
SECOND = ["/ {}/cg rw shared:4 - cgroup2 cgroup2 rw"]
FIRST = ["/ {}/memory rw - cgroup cgroup rw,memory", "/ {}/cpu rw - cgroup cgroup rw,cpu,cpuacct"]
NO_LIMIT = 9223372036854771712


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Makes a machine of 64 GB and 32 cores, in a folder whose name mountinfo has to escape."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(32)))
    root = tmp_path / "a b"

    def make(membership, mounts, files):
        escaped = str(root).replace(" ", "\\040")
        files = files | {
            "proc/meminfo": f"MemTotal:  {64 << 20} kB\nMemAvailable:  {60 << 20} kB\n",
            "proc/self/cgroup": membership,
            "proc/self/mountinfo": "".join(f"1 2 0:3 {mount.format(escaped)}\n" for mount in mounts),
        }
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(f"{text}".rstrip("\n") + "\n")
        return Resources(root / "proc")

    return make


@pytest.mark.parametrize(
    ("membership", "mounts", "files", "memory", "cores"),
    [
        ("0::/", ["/ / rw - ext4 /dev/a rw"], {}, 64 * GB, 32),
        ("0::/", SECOND, {"cg/memory.max": 2 * GB, "cg/memory.high": "max", "cg/cpu.max": "150000 100000"}, 2 * GB, 2),
        ("0::/a", SECOND, {"cg/a/memory.max": 99 * GB, "cg/a/cpu.max": "6400000 100000"}, 64 * GB, 32),
        ("0::/a", SECOND, {"cg/a/memory.max": 8 * GB, "cg/a/memory.high": 3 * GB, "cg/b/memory.max": GB}, 3 * GB, 32),
        (
            "0::/a/b/c",
            SECOND,
            {"cg/a/memory.max": GB, "cg/a/b/c/memory.max": "max", "cg/a/b/cpu.max": "100 1000", "cg/cpu.max": "max 9"},
            GB,
            1,
        ),
        (
            "4:memory:/a/b\n3:cpu,cpuacct:/c\n0::/",
            FIRST + SECOND,
            {
                "memory/a/b/memory.limit_in_bytes": NO_LIMIT,
                "memory/a/memory.limit_in_bytes": 4 * GB,
                **{"cpu/c/cpu.cfs_quota_us": 300000, "cpu/c/cpu.cfs_period_us": 100000},
                **{"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000},
            },
            4 * GB,
            3,
        ),
        (
            "4:memory:/pod/app",
            ["/pod/app {}/memory ro - cgroup cgroup rw,memory"],
            {"memory/memory.limit_in_bytes": NO_LIMIT, "memory/memory.stat": f"hierarchical_memory_limit {5 * GB}"},
            5 * GB,
            32,
        ),
    ],
    ids=["none", "container", "above the machine", "high", "nested", "version 1", "hidden parent"],
)
def test_the_lowest_limit_counts(machine, membership, mounts, files, memory, cores):
    resources = machine(membership, mounts, files)

    assert (resources.memory, resources.cores) == (memory, cores)


@pytest.mark.parametrize(
    ("membership", "mounts", "limit", "usage", "prefix"),
    [
        ("0::/a", SECOND, "cg/memory.max", "cg/memory.current", ""),
        ("4:memory:/a", FIRST, "memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes", "total_"),
    ],
)
def test_the_file_cache_is_spare_and_shared_memory_is_not(machine, membership, mounts, limit, usage, prefix):
    stat = f"{prefix}shmem {GB}\n{prefix}active_file {GB}\n{prefix}inactive_file {2 * GB}"
    files = {limit: 8 * GB, usage: 7 * GB, str(Path(limit).with_name("memory.stat")): stat}

    assert machine(membership, mounts, files).spare_memory() == 4 * GB - 512 * MB


def test_a_directory_on_tmpfs_is_in_memory(machine):
    mounts = ["/ / rw - ext4 /dev/a rw", "/ /scratch rw - tmpfs tmpfs rw", "/ /scratch/disk rw - xfs /dev/b rw"]
    resources = machine("0::/", mounts, {})

    found = [resources.is_in_memory(path) for path in ("/scratch", "/scratch/a", "/scratch/disk/a", "/scratchy")]

    assert found == [True, True, False, False]


def backend(shared_buffers, elsewhere=()):
    facts = {"pid": 1, "role": 1, "database": 1, "temp_file_limit": None, "folder": Path()}
    return BackendInfo(shared_buffers=shared_buffers, limits_elsewhere=list(elsewhere), **facts)


@pytest.mark.parametrize(
    ("memory", "shared_buffers", "workers"),
    [(GB, 128 * MB, 1), (2 * GB, 128 * MB, 2), (2 * GB, 512 * MB, 1), (4 * GB, GB, 3), (32 * GB, 8 * GB, 6)],
)
def test_the_defaults_fit_beside_the_shared_buffers(machine, memory, shared_buffers, workers):
    resources = machine("0::/", SECOND, {"cg/memory.max": memory, "cg/cpu.max": "400000 100000"})

    settings = Settings.of({}, backend(shared_buffers), resources)

    assert WORKER_BYTES <= settings.worker_memory_mb * MB <= settings.memory_mb * MB < memory - shared_buffers
    assert (settings.max_workers, settings.max_role_workers) == (workers, max(workers - 1, 1))
    assert (settings.threads, settings.pinned) == (4, False)


def test_the_lowest_value_of_any_database_applies(machine):
    elsewhere = [("spool_mb", 9), ("spool_mb", 7), ("max_workers", 50), ("threads", 3), ("of_a_later_release", 1)]

    settings = Settings.of({"spool_mb": 8, "threads": 2}, backend(GB, elsewhere), machine("0::/", SECOND, {}))

    assert (settings.spool_mb, settings.threads, settings.max_workers, settings.max_role_workers) == (7, 2, 50, 50)


def test_sizes_are_read_as_postgres_shows_them():
    assert list(map(size_of, ["-1", "0", "100kB", "10MB", "2GB", "1TB"])) == [
        None,
        0,
        102400,
        10 * MB,
        2 * GB,
        GB << 10,
    ]
