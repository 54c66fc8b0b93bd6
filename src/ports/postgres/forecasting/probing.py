"""Tells whether the source of a plain fit looks like bare time series."""

from collections.abc import Sequence

from ..bridge import Database, Sql, sql
from ..tables.columns import Column
from ..tables.relations import Relation

_TIME_NAMES = ("year", "yr", "quarter", "month", "week", "day", "date", "hour", "period", "time", "ds")
_MOST_KEYS, _FEWEST_TIMES, _SAMPLED_ROWS = 3, 12, 5000


def series_columns(db: Database, relation: Relation, features: Sequence[str]) -> tuple[list[str], list[str]] | None:
    """Returns the columns of the time and of the key, if a fit that has these features has no others to learn from.

    Only a table is looked into, since a query may be costly to run again. Its key must be text.
    """
    columns = [own for own in relation.columns if own.name in features]
    # A unique time is no feature, being the table's key.
    columns += [
        own
        for own in relation.columns
        if own.name in relation.identifiers - relation.hidden and own not in columns and _is_time(own)
    ]
    times, keys = [own.name for own in columns if _is_time(own)], [own for own in columns if not _is_time(own)]
    is_table = relation.kind in ("r", "p", "m")
    families = ("text", "integer", "boolean") if is_table else ("text",)
    if not times or len(keys) > _MOST_KEYS or any(own.family not in families for own in keys):
        return None
    if not is_table:
        return times, [own.name for own in keys]
    (found,) = db.run(
        """SELECT pg_catalog.count(*) AS rows, pg_catalog.count(DISTINCT ROW(time, key)::pg_catalog.text) AS pairs,
            pg_catalog.count(DISTINCT time) AS times, pg_catalog.count(DISTINCT key) AS keys
        FROM (SELECT ROW({times})::pg_catalog.text AS time, ROW({keys})::pg_catalog.text AS key
              FROM {table} LIMIT {limit}) AS sample""",
        times=sql.names(times),
        keys=sql.join([Sql("0"), *(sql.name(own.name) for own in keys)]),
        table=relation.sql,
        limit=_SAMPLED_ROWS,
    )
    is_grid = found["pairs"] >= max(0.9 * found["rows"], 0.5 * found["times"] * found["keys"])
    is_long = found["times"] >= _FEWEST_TIMES or found["rows"] == _SAMPLED_ROWS
    return (times, [own.name for own in keys]) if is_grid and is_long else None


def _is_time(column: Column) -> bool:
    return column.family == "datetime" or column.name.lower() in _TIME_NAMES
