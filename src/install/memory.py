"""Checks that pgfit's budget of memory runs out before the server's own memory does."""

import json
from collections.abc import Iterator, Mapping

from psycopg2 import sql
from psycopg2.extensions import cursor as Cursor

from ..errors import shorten
from .diagnostics import Finding, Runner
from .extension import SCHEMA_AND_VERSION


def check_memory(cursor: Cursor, runner: Runner, python: str) -> Iterator[Finding]:
    """`runner` must be the server's own, whose children are in its cgroup."""
    cursor.execute(
        """SELECT setting::bigint * pg_catalog.current_setting('block_size')::bigint
        FROM pg_catalog.pg_settings WHERE name = 'shared_buffers'"""
    )
    shared_buffers = cursor.fetchall()[0][0]
    done = runner.run([python, "-I", "-B", "-m", "pgfit.ports.local.resources", str(shared_buffers)])
    if done.returncode == 0:
        yield from check_budget(json.loads(done.stdout), shared_buffers, _configured_budget(cursor))
    else:
        yield Finding("problem", f"could not read the server's limits: {shorten(done.stderr[-200:], 200)}")


def check_budget(resources: Mapping[str, int], shared_buffers: int, configured_mb: int | None) -> Iterator[Finding]:
    """`resources` are what `pgfit.ports.local.resources` prints."""
    memory, default, worker = (resources[name] >> 20 for name in ("memory", "budget", "worker"))
    budget, buffers = configured_mb or default, shared_buffers >> 20
    yield Finding("ok", f"the server may use {memory} MB of memory and {resources['cores']} cores")
    message = f"pgfit's processes may use {budget} MB together, beside {buffers} MB of shared buffers"
    if configured_mb and budget + buffers >= memory:
        yield Finding(
            "problem",
            f"{message}, which is more than the server has",
            f'Lower the setting "memory_mb" to {default}, or delete it. '
            "If the kernel ends one process, systemd or Kubernetes may stop all of PostgreSQL.",
        )
    elif budget < worker:
        yield Finding(
            "warning",
            f"{message}, and training needs about {worker} MB",
            'Give the server more memory or smaller shared buffers, or raise the setting "memory_mb".',
        )
    elif budget > default:
        yield Finding("warning", f"{message}, which leaves little for the backends", f'Lower "memory_mb" to {default}.')
    else:
        yield Finding("ok", message)


def _configured_budget(cursor: Cursor) -> int | None:
    """Returns the lowest `memory_mb` that this database or another sets."""
    cursor.execute(
        """SELECT substring(parameter FROM '^pgfit.server_limits=(?:.* )?memory_mb:([0-9]+)')
        FROM (SELECT pg_catalog.unnest(setconfig) AS parameter FROM pg_catalog.pg_db_role_setting
              WHERE setrole = 0 AND setdatabase <> 0) AS parameters"""
    )
    values = cursor.fetchall()
    cursor.execute(SCHEMA_AND_VERSION)
    for schema, _ in cursor.fetchall():
        cursor.execute(sql.SQL("SELECT value FROM {}.settings WHERE name = 'memory_mb'").format(sql.Identifier(schema)))
        values += cursor.fetchall()
    return min((int(value) for (value,) in values if value), default=None)
