"""The view `devices`, and MADlib's `gpu_configuration`."""

from typing import Any

from ...modules.deep_learning.training.devices import inventory, nvidia_descriptions
from ...ports.greenplum.dispatcher import on_hosts
from ...ports.local.engine import tensorflow_gpus
from ...ports.postgres.madlib import tables
from ...values import choice
from ..common import Call
from ..common.placement import limits_of

_SOURCES = {"tensorflow": tensorflow_gpus, "nvidia": nvidia_descriptions}


def devices(call: Call) -> list[dict[str, Any]]:
    return [{"hostname": host, **row} for host, row in on_hosts(call.db, inventory)]


def gpu_configuration(call: Call, *, output_table: str | None, source: str | None) -> None:
    describe = _SOURCES[choice('argument "source"', source or "tensorflow", _SOURCES)]
    (table,) = tables.output_names(call.db, "output_table", output_table)
    if describe is tensorflow_gpus:
        # Its worker takes the place of the connection's own.
        call.pool.stop()
        call.pool.quota.acquire(1, limits_of(call.db, call.settings))
    found = on_hosts(call.db, describe)
    call.db.run(
        "CREATE TABLE {table} AS SELECT pg_catalog.unnest($1) AS hostname, pg_catalog.unnest($2) AS gpu_descr"
        "{distributed}",
        [host for host, _ in found],
        [description for _, description in found],
        table=table.sql,
    )
