"""Finds the column that says when a table's rows came to be known."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ...bridge import Database, compose, sql
from ...tables.columns import Column
from ...tables.relations import Relation
from ..clock import Clock, not_a_time
from ..templates import qualified

_OVERWRITTEN = re.compile(r"(^|_)(updated?|modified|changed|edited|last|latest|final|deleted|expir[a-z]+)(_|$)")
_OF_BIRTH = re.compile(r"birth|(^|_)(born|dob)(_|$)")
_YEAR = re.compile(r"(^|_)(year|yr|season)(_?id)?$")
_TIME = re.compile(r"(^|_)(at|on|ts|date|time|timestamp|datetime|day|week|month|quarter|period)(_?(id|key|no))?$")
_YEARS = range(1500, 2200)


@dataclass(frozen=True)
class Stamp:
    """A column of times: the `share` of rows that have one, and whether it is `daily`, or a row's `first`."""

    name: str
    share: float
    daily: bool
    first: bool


def is_overwritten(name: str) -> bool:
    """Tells a name such as "updated_at" or "last_login", whose earlier values are lost."""
    return bool(_OVERWRITTEN.search(words(name)))


def is_of_birth(name: str) -> bool:
    return bool(_OF_BIRTH.search(words(name)))


def is_named_as_time(name: str) -> bool:
    return bool(_TIME.search(words(name)) or _YEAR.search(words(name)))


def words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", "_", name).lower()


def timestamps(table: Relation) -> list[Column]:
    """Returns the columns that could be the time of a row. A person's rows come long after the date of birth."""
    return [column for column in table.columns if column.family == "datetime" and not is_of_birth(column.name)]


def stamps(db: Database, table: Relation, columns: Sequence[Column], clock: Clock) -> list[Stamp]:
    if not columns:
        return []
    figures, values = [qualified("count(*) AS rows")], [sql.name("t", column.name) for column in columns]
    ends = sql.join(clock.end(column, value) for column, value in zip(columns, values, strict=True))
    for i, (column, value) in enumerate(zip(columns, values, strict=True)):
        start = clock.start(column, value)
        late = qualified("{start} > least({ends})", start=start, ends=ends) if len(columns) > 1 else sql.Sql("false")
        template = "count({v}) AS known_{i}, count(*) FILTER (WHERE {late}) AS late_{i}"
        figures.append(qualified(template, v=value, late=late, i=i))
    (row,) = db.run("SELECT {figures} FROM {table} AS t", figures=sql.join(figures), table=table.sql)
    rows = row["rows"] or 1
    return [
        Stamp(own.name, row[f"known_{i}"] / rows, _is_daily(db, table, own, clock), row[f"late_{i}"] <= rows / 100)
        for i, own in enumerate(columns)
    ]


def stated(db: Database, table: Relation, name: str, clock: Clock) -> Stamp:
    column = table.column(name)
    if column.family != "datetime" and not holds_years(db, table, column):
        raise not_a_time(column)
    return Stamp(column.name, 1.0, _is_daily(db, table, column, clock), True)


def year_column(db: Database, table: Relation, among: Sequence[str]) -> list[Stamp]:
    named = (table.column(name) for name in among if _YEAR.search(words(name)))
    return [Stamp(column.name, 1.0, False, True) for column in named if holds_years(db, table, column)]


def holds_years(db: Database, table: Relation, column: Column) -> bool:
    if column.family != "integer":
        return False
    query = qualified("SELECT min({c}) AS low, max({c}) AS high FROM {t} AS t", c=sql.name(column.name), t=table.sql)
    return all(year in _YEARS for year in db.run(query)[0].values())


def _is_daily(db: Database, table: Relation, column: Column, clock: Clock) -> bool:
    """Tells timestamps that are all at midnight, and so stand for whole days."""
    if column.family != "datetime" or column.base == "date":
        return False
    local = clock.local(clock.start(column, sql.name("t", column.name)))
    timed = qualified("{local} <> date_trunc('day', {local})", local=local)
    return not db.run(compose("SELECT 1 FROM {table} AS t WHERE {timed} LIMIT 1", table=table.sql, timed=timed))
