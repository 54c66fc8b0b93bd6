"""The one place where a source gets a version's related features."""

import uuid
from dataclasses import replace

from ....errors import UserError, shorten, suggest
from ....modules.related import Related
from ..bridge import Database, DatabaseError, Sql, compose, sql
from ..tables.columns import Column
from ..tables.relations import Relation
from .clock import NOW, Clock, by_zone
from .query import FeatureQuery
from .tables import open_tables
from .templates import number

_NUMBER = Column(name="", family="float", type="double precision", base="double precision", base_oid=701)
_TEXT = Column(name="", family="text", type="text", base="text", base_oid=25)
_NEEDED = "The model looks up related rows by it."


def with_features(db: Database, source: Relation, related: Related | None, as_of: str | None = None) -> Relation:
    """Adds a column for each related feature, unless the source has one of that name.

    `as_of` is a column or a timestamp. Without it a row's time is in the fit's column, and where that is NULL or
    absent it is now.
    """
    if related is None:
        return source
    related = related.keeping({own.name for own in related.features} - {column.name for column in source.columns})
    if not related.features:
        return source
    db.without_jit()
    query = FeatureQuery(db, related, open_tables(db, related, related.paths))
    added = [replace(_TEXT if own.name in query.texts else _NUMBER, name=own.name) for own in related.features]
    text = _features_of(db, read_once(db, source), related, query, as_of)
    columns, computed = (*source.columns, *added), source.computed.union(column.name for column in added)
    return replace(source, sql=compose("({text})", text=text), columns=columns, computed=computed, kind=None)


def feature_sql(db: Database, source: Relation, related: Related) -> Sql:
    return _features_of(db, source, related, FeatureQuery(db, related, open_tables(db, related, related.paths)), None)


def in_order(db: Database, source: Relation, *key: str) -> Relation:
    """Sorts by that key, or the primary one. The order of joined rows is the planner's whim, and would change a fit."""
    names = [name for name in key or source.primary_key if name not in source.hidden]
    query = compose("(SELECT * FROM {source} AS source ORDER BY {key})", source=source.sql, key=sql.names(names))
    return replace(source, sql=query) if names and (key or not db.greenplum) else source


def readable_columns(source: Relation) -> list[str]:
    return [column.name for column in source.columns if column.name not in source.hidden]


def read_once(db: Database, source: Relation) -> Relation:
    """Greenplum runs a CTE again for each mention of it, and a query with LIMIT may then give other rows."""
    if not db.greenplum or source.kind in ("r", "m"):
        return source
    columns = sql.names(readable_columns(source))
    query = compose("SELECT {columns} FROM {source} AS source", columns=columns, source=source.sql)
    return replace(source, sql=temporary_table(db, query), kind="r")


def temporary_table(db: Database, query: Sql) -> Sql:
    table = sql.name("pg_temp", f"pgfit_{uuid.uuid4().hex}")
    db.run("CREATE TABLE {table} AS {query}{distributed}", table=table, query=query)
    db.run("ANALYZE {table}", table=table)
    db.at_end(compose("DROP TABLE {table}", table=table))
    return table


def time_of(db: Database, source: Relation, clock: Clock, as_of: str | None) -> Sql:
    """Returns the seconds of a row of `source`, given a column's name, a timestamp, or None for now."""
    if as_of is None:
        return NOW
    if column := source.find(as_of):
        return compose("coalesce({time}, {now})", time=clock.start(column, sql.name("source", column.name)), now=NOW)
    try:
        seconds = db.run("SELECT {time} AS time", *by_zone(as_of), time=clock.of_texts(Sql("$1"), Sql("$2")))[0]["time"]
    except DatabaseError:
        seconds = None
    if seconds is None:
        raise UserError(
            f'option "as_of" is neither a column of {source.shown} nor a timestamp: "{shorten(as_of)}"',
            hint=suggest(as_of, (column.name for column in source.columns)),
        )
    return number(seconds)


def _features_of(db: Database, source: Relation, related: Related, query: FeatureQuery, as_of: str | None) -> Sql:
    clock = Clock(related.zone)
    if as_of is None and related.as_of and source.find(related.as_of):
        as_of = related.as_of
    ages = {str(age.column): source.column(str(age.column), "The model needs it.") for age in related.ages}
    times = {name: clock.end(column, sql.name("source", column.name)) for name, column in ages.items()}
    keys = {name: sql.name("source", source.column(name, _NEEDED).name) for name in related.keys}
    return query.for_source(source.sql, readable_columns(source), keys, time_of(db, source, clock, as_of), times)
