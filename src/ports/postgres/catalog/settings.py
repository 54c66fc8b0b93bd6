"""The table `settings`, which only a superuser writes and which checks its own values, and the defaults.

For a database with no extension they come from the host's environment, since they hold a path and an address.
"""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...local import host
from ...local.resources import WORKER_BYTES, Resources
from ..bridge import Database, Sql

IDLE_SECONDS = 300
# What the process takes from which workers are forked.
FORK_SERVER_MB = 256
_LIMIT, _SIZE = re.compile("([a-z_]+):([0-9]+)"), re.compile("([0-9]+)(.*)")
_UNITS = {"": 1, "kB": 1 << 10, "MB": 1 << 20, "GB": 1 << 30, "TB": 1 << 40}
# A trigger on `settings` copies a database's limits to the catalog that all databases share.
_OTHER_DATABASES = Sql("""(
    SELECT string_agg(parameter, ' ') FROM pg_db_role_setting, unnest(setconfig) AS parameter
    WHERE setrole = 0 AND setdatabase NOT IN (0, d.oid) AND starts_with(parameter, 'pgfit.server_limits='))""")


@dataclass(frozen=True, kw_only=True)
class BackendInfo:
    """The server process that a call comes from. `role` and `database` are oids, and the sizes are in bytes."""

    pid: int
    role: int
    database: int
    shared_buffers: int
    temp_file_limit: int | None
    # The folder of the files that all connections share. Backups leave it out.
    folder: Path
    limits_elsewhere: list[tuple[str, int]]

    @classmethod
    def load(cls, db: Database) -> "BackendInfo":
        (row,) = db.read_catalog(
            """SELECT pg_backend_pid() AS pid, r.oid::bigint AS role, d.oid::bigint AS database,
                current_setting('shared_buffers') AS buffers, current_setting('temp_file_limit') AS files,
                {elsewhere} AS elsewhere
            FROM pg_roles r, pg_database d WHERE rolname = current_user AND datname = current_database()""",
            elsewhere=Sql("NULL::text") if db.greenplum or db.remote else _OTHER_DATABASES,
        )
        if db.remote:
            # The keeper is the process that the relay knows. No limit of the server applies to this host.
            ids = {"pid": os.getppid(), "role": row["role"], "database": row["database"]}
            return cls(**ids, shared_buffers=0, temp_file_limit=None, folder=host.folder(), limits_elsewhere=[])
        data = db.as_owner("SELECT current_setting('data_directory') AS path")[0]["path"]
        return cls(
            pid=row["pid"],
            role=row["role"],
            database=row["database"],
            shared_buffers=size_of(row["buffers"]) or 0,
            temp_file_limit=size_of(row["files"]),
            folder=Path(data, "pg_stat_tmp"),
            limits_elsewhere=[(name, int(n)) for name, n in _LIMIT.findall(row["elsewhere"] or "")],
        )


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The settings that apply to a call. Workers are `pinned` to cores only if a superuser has set `threads`."""

    backend: BackendInfo
    resources: Resources
    memory_mb: int
    worker_memory_mb: int
    shared_mb: int
    threads: int
    pinned: bool
    max_workers: int
    max_role_workers: int
    idle_seconds: int = IDLE_SECONDS
    wait_seconds: int = 600
    spool_mb: int | None = None
    spool_directory: str | None = None
    max_segments: int = 16
    ray_address: str | None = None
    ray_threads: int = 1
    ray_wait_seconds: int = 120

    @classmethod
    def load(cls, db: Database) -> "Settings":
        if db.remote:
            names = cls.__dataclass_fields__.keys() - {"backend", "resources", "pinned"}
            return cls.of(host.settings(names), BackendInfo.load(db), Resources())
        rows = db.read_catalog("SELECT name, value FROM {schema}.settings")
        configured = {row["name"]: int(row["value"]) if row["value"].isdigit() else row["value"] for row in rows}
        return cls.of(configured, BackendInfo.load(db), Resources())

    @classmethod
    def of(cls, configured: Mapping[str, Any], backend: BackendInfo, resources: Resources) -> "Settings":
        """Takes the lowest of each limit that any database sets, and fills in the defaults."""
        values = dict(configured)
        for name, value in backend.limits_elsewhere:
            if name in cls.__dataclass_fields__:
                values[name] = min(value, values.get(name, value))
        memory = values.setdefault("memory_mb", resources.default_budget(backend.shared_buffers) >> 20)
        workers = max(min(max(resources.cores + 2, 4), (memory << 20) // WORKER_BYTES), 1)
        defaults = {
            "threads": resources.cores,
            "pinned": "threads" in values,
            "max_workers": workers,
            # By default one worker, and a gigabyte for it, stay free for another role.
            "max_role_workers": values.get("max_workers", max(workers - 1, 1)),
            "worker_memory_mb": max(memory - 1024, min(memory, 2048)),
            "shared_mb": memory // 8,
        }
        return cls(backend=backend, resources=resources, **defaults | values)


def size_of(shown: str) -> int | None:
    """Returns the bytes of a parameter as SHOW gives it, or None for -1."""
    found = _SIZE.fullmatch(shown)
    return int(found[1]) * _UNITS[found[2]] if found else None


def session_placement(db: Database) -> dict[str, str]:
    """Returns the session's `pgfit.segments` and `pgfit.engine`, where they are set. Any role can set them."""
    query = "SELECT {schema}._session_setting('segments') AS segments, {schema}._session_setting('engine') AS engine"
    return {name: value for name, value in db.read_catalog(query)[0].items() if value is not None}
