"""The rows of a path, as the parts of a query."""

from collections.abc import Sequence
from typing import LiteralString

from ....errors import datatype_mismatch
from ....modules.related import DAY, Path
from ..bridge import Database, Sql, compose, sql
from ..tables.columns import Column, equality, type_sql
from .clock import Clock
from .tables import Tables
from .templates import all_of, known, qualified

AS_NUMBER: dict[str, LiteralString] = {
    **dict.fromkeys(("integer", "float", "numeric"), "{value}::float8"),
    "money": "{value}::numeric::float8",
    "boolean": "{value}::int4::float8",
    "interval": "(date_part('epoch', {value}) / 86400)",
}
# Reading a value of such a type from text may run the constraints of another role's domain.
NO_KEYS = ("other", "array", "vector")


def equal(db: Database, columns: Sequence[Column], left: Sequence[Sql], right: Sequence[Sql]) -> list[Sql]:
    """Compares two keys by the operators of the columns' types."""
    return [
        compose("{a} {equals} {b}", a=a, equals=equality(db, column), b=b)
        for column, a, b in zip(columns, left, right, strict=True)
    ]


class PathRows:
    """Gives the FROM item of a path's joins, and the expressions for a row's key, time and values."""

    def __init__(self, db: Database, path: Path, tables: Tables, clock: Clock) -> None:
        self._db, self.path, self.clock = db, path, clock
        self.tables = [tables[join.schema, join.table] for join in path.joins]
        self.key_columns = [self.column(0, name) for name in path.joins[0].columns]
        self.key = [self.value(0, name) for name in path.joins[0].columns]

    def column(self, join: int, name: str) -> Column:
        return self.tables[join].column(name)

    def value(self, join: int, name: str) -> Sql:
        return sql.name(f"t{join}", name)

    def same_key(self, left: Sequence[Sql], right: Sequence[Sql]) -> list[Sql]:
        return equal(self._db, self.key_columns, left, right)

    def key_types(self) -> list[Sql]:
        """Returns the types to read a key's text as. They have no length, which would cut a longer value short."""
        if odd := next((column for column in self.key_columns if column.family in NO_KEYS), None):
            raise datatype_mismatch(
                f'column "{odd.name}" of {self.tables[0].shown} is of type {odd.type}, which cannot link tables',
                hint="Give the column its old type, or fit the model again.",
            )
        wide = {"smallint": "bigint", "integer": "bigint", "character": "bpchar", "bit": "varbit"}
        return [type_sql(self._db, wide.get(column.base, column.base)) for column in self.key_columns]

    def joined(self) -> Sql:
        items = [compose("{table} AS t0", table=self.tables[0].sql)]
        for i, join in sorted(enumerate(self.path.joins), key=lambda pair: pair[1].optional)[1:]:
            own, theirs = [self.value(i, n) for n in join.columns], [self.value(join.origin, n) for n in join.to]
            conditions = equal(self._db, [self.column(i, name) for name in join.columns], own, theirs)
            if join.optional and join.time:
                then = self._end(i, join.time, join.daily)
                conditions.append(qualified("{then} <= {time}", then=then, time=self.time()))
            template: LiteralString = (
                "LEFT JOIN {table} AS t{i} ON {on}" if join.optional else "JOIN {table} AS t{i} ON {on}"
            )
            items.append(compose(template, table=self.tables[i].sql, i=i, on=all_of(conditions)))
        return sql.join(items, " ")

    def time(self) -> Sql:
        """Returns the seconds from which a row is known, which are NULL if it never is."""
        times = [self._end(*time) for time in self.path.times]
        if len(times) < 2:
            return times[0] if times else qualified("NULL::float8")
        return compose("CASE WHEN {all} THEN greatest({times}) END", all=all_of(known(times)), times=sql.join(times))

    def within(self, earliest: Sql | None, latest: Sql) -> list[Sql]:
        """Returns conditions that an index can serve. They let through a little more than those times."""
        conditions, times = [], self.path.times
        for join, name, daily in times:
            column, value = self.column(join, name), self.value(join, name)
            bound = self.clock.bound(column, latest, 1, daily)
            conditions.append(qualified("{value} <= {bound}", value=value, bound=bound))
            if earliest and len({time[:2] for time in times}) == 1:
                bound = self.clock.bound(column, earliest, -1, daily)
                conditions.append(qualified("{value} >= {bound}", value=value, bound=bound))
        return conditions

    def number(self, join: int, name: str) -> Sql:
        """A time gives its seconds or, where there are many rows, the days from the row's first time to it."""
        column, value, path = self.column(join, name), self.value(join, name), self.path
        if column.family == "datetime" and path.single:
            return self.clock.end(column, value)
        if column.family == "datetime" and name == path.later and (first := path.times[0]):
            first = next((time for time in path.times[:-1] if time[0] == path.main), first)
            began = self.clock.start(self.column(*first[:2]), self.value(*first[:2]))
            return qualified("(({a} - {b}) / {day})", a=self.clock.start(column, value), b=began, day=DAY)
        if column.family not in AS_NUMBER:
            raise datatype_mismatch(
                f'column "{name}" of {self.tables[join].shown} is of type {column.type}, and no longer a number',
                hint="Give the column its old type, or fit the model again.",
            )
        return qualified(AS_NUMBER[column.family], value=value)

    def text(self, join: int, name: str) -> Sql:
        return qualified('{value}::text COLLATE pg_catalog."C"', value=self.value(join, name))

    def _end(self, join: int, name: str, daily: bool) -> Sql:
        return self.clock.end(self.column(join, name), self.value(join, name), daily)
