"""`gpu_configuration`."""

from ...modules.deep_learning.training.devices import nvidia_descriptions
from ...ports.greenplum.dispatcher import on_hosts
from ...ports.local.engine import tensorflow_gpus
from ...ports.postgres.bridge import compose
from ...ports.postgres.madlib import tables
from ...values import choice
from ..common import Call
from ..common.placement import limits_of

_SOURCES = {"tensorflow": tensorflow_gpus, "nvidia": nvidia_descriptions}


def gpu_configuration(call: Call, *, output_table: str | None, source: str | None) -> None:
    describe = _SOURCES[choice('argument "source"', source or "tensorflow", _SOURCES)]
    (table,) = tables.output_names(call.db, "output_table", output_table)
    if describe is tensorflow_gpus:
        # Its worker takes the place of the connection's own.
        call.pool.stop()
        call.pool.quota.acquire(1, limits_of(call.db, call.settings))
    found = on_hosts(call.db, describe) if call.db.greenplum else [("localhost", gpu) for gpu in describe()]
    statement = compose(
        "CREATE TABLE {table} AS SELECT pg_catalog.unnest($1) AS hostname, pg_catalog.unnest($2) AS gpu_descr{spread}",
        spread=call.db.spread,
        table=table.sql,
    )
    call.db.run(statement, [host for host, _ in found], [description for _, description in found])
