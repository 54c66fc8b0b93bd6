"""The table `settings`, which only a superuser writes and which checks its own values."""

import os
from dataclasses import dataclass, field
from typing import Any

from .database import Database


def _cores() -> int:
    return len(os.sched_getaffinity(0))


@dataclass(frozen=True, kw_only=True)
class Settings:
    idle_seconds: int = 300
    threads: int = field(default_factory=_cores)
    max_workers: int = field(default_factory=lambda: max(_cores() + 2, 4))
    wait_seconds: int = 600
    worker_memory_mb: int = field(default_factory=lambda: os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") >> 21)
    spool_mb: int | None = None
    spool_directory: str | None = None
    max_segments: int = 16
    ray_address: str | None = None
    ray_threads: int = 1
    ray_wait_seconds: int = 120

    @classmethod
    def load(cls, db: Database) -> "Settings":
        rows = db.look_up("SELECT name, value FROM {schema}.settings")
        values: dict[str, Any] = {r["name"]: int(r["value"]) if r["value"].isdigit() else r["value"] for r in rows}
        return cls(**values)


def wishes(db: Database) -> dict[str, str]:
    """Returns the session's `pgfit.segments` and `pgfit.engine`, where they are set. Any role can set them."""
    row = db.look_up("SELECT {schema}._wish('segments') AS segments, {schema}._wish('engine') AS engine")[0]
    return {name: value for name, value in row.items() if value is not None}
