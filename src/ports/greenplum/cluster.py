"""The primary segments, and the keys that place a row on one of them."""

from collections.abc import Sequence
from typing import NamedTuple

from ..postgres.bridge import Database, Sql, compose, sql

# The chance that this many keys per segment all miss one is below 1e-20.
_KEYS_PER_SEGMENT = 50


class Primary(NamedTuple):
    content: int
    dbid: int
    host: str


def primaries(db: Database) -> list[Primary]:
    query = "SELECT content, dbid, hostname FROM gp_segment_configuration WHERE role = 'p' AND content >= 0 ORDER BY 1"
    return [Primary(row["content"], row["dbid"], row["hostname"]) for row in db.read_catalog(query)]


def distribution_keys(db: Database, contents: Sequence[int]) -> list[int]:
    """Returns for each of those segments an integer that a table distributed by it stores there."""
    # No SQL function gives Greenplum's hash, which also depends on the session's settings.
    db.run(
        "CREATE TEMPORARY TABLE pgfit_keys AS SELECT key FROM pg_catalog.generate_series(0, {most}) AS key "
        "DISTRIBUTED BY (key)",
        most=_KEYS_PER_SEGMENT * len(primaries(db)),
    )
    rows = db.read_catalog("SELECT gp_segment_id AS content, min(key) AS key FROM pg_temp.pgfit_keys GROUP BY 1")
    db.run("DROP TABLE pg_temp.pgfit_keys")
    keys = {row["content"]: row["key"] for row in rows}
    return [keys[content] for content in contents]


def round_robin_key(keys: Sequence[int], number: Sql) -> Sql:
    """Returns the expression that picks the key at an integer modulo their number."""
    template = "(ARRAY[{keys}])[pg_catalog.int4pl(pg_catalog.int4mod({number}, {count}), 1)]"
    return compose(template, keys=sql.join(compose("{key}", key=key) for key in keys), number=number, count=len(keys))


def random_index(count: int) -> Sql:
    """Returns the expression that draws an integer below `count`."""
    return compose("pg_catalog.floor(pg_catalog.float8mul(pg_catalog.random(), {count}))::pg_catalog.int4", count=count)
