"""`gpu_configuration` and the view `devices`."""

from collections.abc import Callable
from typing import Any, TypeVar

from ...modules.deep_learning.training.devices import inventory, nvidia_descriptions
from ...ports.greenplum.dispatcher import on_hosts
from ...ports.local.engine import tensorflow_gpus
from ...ports.postgres.bridge.sql import compose
from ...ports.postgres.madlib import tables
from ..common import arguments
from ..common.call import Call
from ..common.placement import limits_of

Item = TypeVar("Item")

_SOURCES = {"tensorflow": tensorflow_gpus, "nvidia": nvidia_descriptions}


def devices(call: Call) -> list[dict[str, Any]]:
    return [{"hostname": host, **row} for host, row in _on_hosts(call, inventory)]


def gpu_configuration(call: Call, *, output_table: str | None, source: str | None) -> None:
    describe = _SOURCES[arguments.choice('argument "source"', source or "tensorflow", _SOURCES)]
    (table,) = tables.claimed(call.db, "output_table", output_table)
    if describe is tensorflow_gpus:
        # Its worker takes the place of the connection's own.
        call.pool.stop()
        call.pool.quota.acquire(1, limits_of(call.db, call.settings))
    found = _on_hosts(call, describe)
    statement = compose(
        "CREATE TABLE {table} AS SELECT pg_catalog.unnest($1) AS hostname, pg_catalog.unnest($2) AS gpu_descr{spread}",
        spread=call.db.spread,
        table=table.sql,
    )
    call.db.run(statement, [host for host, _ in found], [description for _, description in found])


def _on_hosts(call: Call, look: Callable[[], list[Item]]) -> list[tuple[str, Item]]:
    """Returns what `look`, which pickles, finds on each of the database's hosts."""
    if call.db.greenplum:
        return on_hosts(call.db, look)
    return [("localhost", item) for item in look()]
