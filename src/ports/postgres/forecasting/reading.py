"""Reads a history, and the rows that are known ahead, with the rows of each series together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import LiteralString

from ....errors import datatype_mismatch
from ....modules.data import Field, Rows
from ....modules.forecasting.series import history
from ....modules.forecasting.series.clock import Notation, is_zone
from ..bridge import Database, Sql, compose, sql
from ..tables import relations
from ..tables.columns import NUMBERS, Column, type_sql
from ..tables.reading import TableSource
from ..tables.relations import Relation

_NEEDED = "The forecaster needs it."
_TEXT_TIME: LiteralString = """{schema}._number('datetime', {schema}._period_start({value}::pg_catalog.text))"""


def notation_of(column: Column) -> Notation | None:
    """Returns None for numbers, whose values must tell."""
    if column.family in ("integer", "float", "numeric"):
        return None
    if column.family not in ("datetime", "text"):
        raise datatype_mismatch(
            f'column "{column.name}" is of type {column.type}, which gives no times',
            hint="Give a date, a timestamp, a year, or a number that counts the periods.",
        )
    return "instant" if column.base == "timestamp with time zone" else "local"


def session_zone(db: Database) -> str:
    name = db.read_catalog("SELECT current_setting('TimeZone') AS name")[0]["name"]
    return name if is_zone(name) and not name.endswith("UTC") else "UTC"


@dataclass(frozen=True, kw_only=True)
class SeriesSource:
    """The `Source` of a `History`. The rows of `future` come with those of their series, and have no value.

    Of the `fields`, the history must have those that are `required`. Any other that a relation lacks is NULL.
    """

    db: Database
    relation: Relation
    future: Relation | None = None
    keys: Sequence[str]
    time: str
    notation: Notation | None
    target: Field
    fields: Sequence[Field]
    required: Sequence[str] = ()

    def chunks(self) -> Iterator[Rows]:
        db, keys = self.db, [sql.name(f"key_{place}") for place in range(len(self.keys))]
        names = {Field(history.VALUE.name, self.target.reading): history.VALUE}
        for place, field in enumerate(self.fields):
            names[Field(history.numbered(place, field).name, field.reading)] = history.numbered(place, field)
        names |= {own: own for own in (history.KEY, history.TIME, *[history.PLANNED] * bool(self.future))}
        values = sql.join(db.compose("{schema}._text({key}), {schema}._json({key})", key=key) for key in keys)
        # Greenplum keeps an order only up to a LIMIT, and merges its segments' rows by that order alone.
        order = sql.join([*keys, *[Sql("place")] * db.greenplum])
        query = db.compose(
            """(SELECT *, CASE WHEN pg_catalog.int8eq(place, 1)
                THEN pg_catalog.to_json(ARRAY[{values}]::pg_catalog.text[])::pg_catalog.text END AS key
            FROM (SELECT *, pg_catalog.row_number() OVER ({partition}) AS place FROM ({rows}) AS rows {order} {limit})
                AS ordered)""",
            values=values,
            partition=compose("PARTITION BY {keys}", keys=sql.join(keys)) if keys else Sql(""),
            rows=self._rows(),
            order=compose("ORDER BY {order}", order=order) if order.text else Sql(""),
            limit=Sql("LIMIT 9223372036854775807" if db.greenplum else ""),
        )
        for rows in TableSource.of(db, relations.query(db, query.text), names).chunks():
            yield Rows(rows.count, {names[field]: column for field, column in rows.columns.items()})

    def _rows(self) -> Sql:
        relation, future = self.relation, self.future
        keys = [relation.column(name, _NEEDED) for name in self.keys]
        values = {f"key_{place}": sql.name("source", column.name) for place, column in enumerate(keys)}
        values |= {"time": self._time(relation), "value": sql.name("source", relation.column(self.target.name).name)}
        values |= {"planned": Sql("0")} if future else {}
        coming = {"time": self._time(future), "value": Sql("NULL"), "planned": Sql("1")} if future else {}
        for place, field in enumerate(self.fields):
            name = history.numbered(place, field).name
            own = relation.column(field.name, _NEEDED) if field.name in self.required else relation.find(field.name)
            ahead = future.find(field.name) if future else None
            for column in filter(None, (own, ahead)):
                _check_readable(column, field)
            missing = Sql("NULL" if ahead else "NULL::pg_catalog.int4")
            values[name] = sql.name("source", own.name) if own else missing
            coming[name] = self._like(ahead, own) if ahead else Sql("NULL")
        select = sql.join(compose("{value} AS {name}", value=own, name=sql.name(name)) for name, own in values.items())
        rows = compose("SELECT {select} FROM {source} AS source", select=select, source=relation.sql)
        return (
            compose("{rows} UNION ALL {more}", rows=rows, more=self._future_rows(future, keys, values, coming))
            if future
            else rows
        )

    def _future_rows(
        self, future: Relation, keys: Sequence[Column], values: dict[str, Sql], coming: dict[str, Sql]
    ) -> Sql:
        """A row that lacks some of the key's columns, as in a calendar, is for every series that it matches."""
        shared = {key.name: self._like(column, key) for key in keys if (column := future.find(key.name))}
        coming = coming | {
            f"key_{i}": shared.get(key.name) or sql.name("series", key.name) for i, key in enumerate(keys)
        }
        joined = Sql("")
        if len(shared) < len(keys):
            equal = (
                self.db.compose(
                    "{schema}._text({own}) OPERATOR(pg_catalog.=) {schema}._text({other})",
                    own=own,
                    other=sql.name("series", name),
                )
                for name, own in shared.items()
            )
            joined = compose(
                "JOIN (SELECT DISTINCT {keys} FROM {source} AS source) AS series ON {equal}",
                keys=sql.names(key.name for key in keys),
                source=self.relation.sql,
                equal=sql.join([Sql("true"), *equal], " AND "),
            )
        select = sql.join(coming[name] for name in values)
        return compose(
            "SELECT {select} FROM {future} AS source {joined}", select=select, future=future.sql, joined=joined
        )

    def _like(self, column: Column, model: Column | None) -> Sql:
        """Returns a column of `future` in a type that goes with that of the history's."""
        value = sql.name("source", column.name)
        if (
            model is None
            or model.base == column.base
            or {model.family, column.family} <= {"integer", "float", "numeric"}
        ):
            return value
        base = "pg_catalog.bpchar" if model.base == "character" else model.base
        return compose("{value}::{type}", value=value, type=type_sql(self.db, base))

    def _time(self, relation: Relation) -> Sql:
        column = relation.column(self.time, _NEEDED)
        value, is_number = sql.name("source", column.name), self.notation not in ("local", "instant")
        if is_number != (notation_of(column) is None):
            raise datatype_mismatch(
                f'column "{column.name}" of {relation.shown} is of type {column.type}',
                detail=f"The forecaster was fitted on {'numbers' if is_number else 'dates or timestamps'}.",
                hint="Convert it in a query, and give that query in parentheses.",
            )
        if is_number:
            return compose("{value}::pg_catalog.float8", value=value)
        if column.family == "text":
            return self.db.compose(_TEXT_TIME, value=value)
        type = Sql("pg_catalog.timestamptz" if self.notation == "instant" else "pg_catalog.timestamp")
        return compose("pg_catalog.date_part('epoch', {value}::{type})", value=value, type=type)


def _check_readable(column: Column, field: Field) -> None:
    if field.reading != "text" and column.family not in (*NUMBERS, "boolean", "text"):
        raise datatype_mismatch(
            f'column "{column.name}" is of type {column.type}, which cannot be read as a number',
            hint="Convert it in a query, and give that query in parentheses.",
        )
