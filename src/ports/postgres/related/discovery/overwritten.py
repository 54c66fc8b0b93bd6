"""Finds the columns that are overwritten after their row's time, whose values of today would tell of the future."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .....modules.data import Array
from .....modules.related import overwriting
from ...bridge import Database, Row, Sql, sql
from ...tables.columns import Column
from ...tables.relations import Relation
from ..clock import NOW, Clock
from ..rows import AS_NUMBER, equal
from ..templates import aliased, all_of, numbered, qualified
from . import times
from .links import Link, Schema
from .routes import Route
from .updates import Updates

_SAMPLE_ROWS, _PARENT_ROWS, _MOST_SUMMED, _LONGEST_TEXT = 8000, 500, 12, 100
# A row is often written twice as it is made.
_GRACE_SECONDS = 60
_STATE = re.compile(
    r"(?<!marital_)(?<!http_)(?<![a-z])status(?!_code)(_|$)|(^|_)(order|payment|account|ticket|workflow|delivery)_state$"
    r"|(^|_)(stage|active|inactive|cancell?ed|refunded|returned|churned|closed|resolved|deleted|archived|banned)(_|$)"
    r"|(^|_)(lifetime|ltv|clv|ytd|to_date|so_far|final)(_|$)|^(current|latest|last)_(?!name)"
    r"|(^|_)total_(spent|spend|orders|purchases|visits)(_|$)"
)
_TALLY = re.compile(
    r"(^|_)(total|count|num|n|sum|avg|average|balance|points|score|rating|tier|level|segment|plan|stock)(_|$)"
)
_HISTORY = re.compile(
    r"(^|_)(history|histories|logs?|events?|audit|snapshots?|changes|versions)(_|$)|^(as_of|valid_from)$"
)


@dataclass(frozen=True)
class _Children:
    """A table with several rows for a row of a parent, whose columns `to` equal its `columns`."""

    table: Relation
    columns: tuple[str, ...]
    to: tuple[str, ...]


class Overwritten:
    """Judges the columns of a source and of its related tables. `time` is the source's column of times, if any.

    `immutable` are the OID and the name of each column that the user vouches for.
    """

    def __init__(
        self,
        db: Database,
        schema: Schema,
        clock: Clock,
        source: Relation,
        time: str | None,
        links: Sequence[Link],
        routes: Sequence[Route],
        immutable: Collection[tuple[int | None, str]],
    ) -> None:
        self._db, self._schema, self._clock, self._immutable = db, schema, clock, immutable
        self._links = [
            *((source, link) for link in links),
            *((link.table, own) for link in links for own in link.further),
        ]
        # For each table, its column of times, and the tables that its rows take their time from.
        self._times: dict[int | None, str | None] = {source.oid: time}
        self._timed_by: dict[int | None, set[int | None]] = {source.oid: {source.oid}}
        for route in routes:
            clocks = {route.links[place].table.oid for place, *_ in route.path.times} or {source.oid}
            for join, link in zip(route.path.joins, route.links, strict=True):
                self._times[link.table.oid] = self._times.get(link.table.oid) or join.time
                self._timed_by.setdefault(link.table.oid, {link.table.oid} if join.time else clocks)
        self._judged: dict[tuple[int | None, str], str | None] = {}

    def among(self, table: Relation, names: Collection[str]) -> dict[str, str]:
        """Returns the reason to leave out each of those columns that is overwritten."""
        wanted = [name for name in names if (table.oid, name) not in self._immutable]
        columns = [table.column(name) for name in wanted if (table.oid, name) not in self._judged]
        if columns:
            found = self._judge(table, columns)
            self._judged |= {(table.oid, column.name): found.get(column.name) for column in columns}
        return {
            name: f'it seems to be overwritten later, since {evidence}; the option "immutable" can name it'
            for name in wanted
            if (evidence := self._judged[table.oid, name])
        }

    def _judge(self, table: Relation, columns: Sequence[Column]) -> dict[str, str]:
        time, (children, parts) = self._times.get(table.oid), self._children(table)
        updates = Updates.of(self._db, self._schema.origins(table), parts)
        # A month or a year goes with the time by its nature.
        read = [own for own in columns if own.family in ("text", *AS_NUMBER) and not times.is_named_as_time(own.name)]
        values, marks = self._sample(table, read, time, updates.counted)
        is_history = times.is_overwritten(time or "") or any(
            _HISTORY.search(times.words(name)) for name in (table.text if table.oid else "", time or "")
        )
        edits = [marked.mean() > 0.01 for name, marked in marks.items() if times.is_overwritten(name) and marked.size]
        is_updated = any(edits) or updates.counted or updates.expects
        # A row has long settled by the end of its year, and the years differ for other reasons.
        is_dated = time and table.column(time).family == "datetime"
        found = {own.name: updates.columns[own.name] for own in columns if own.name in updates.columns}
        for name, column in values.items():
            if tied := [
                own for own, marked in marks.items() if not is_history and overwriting.goes_with(column, marked)
            ]:
                found.setdefault(
                    name, f'its values go with a later "{tied[0]}"' if tied[0] else "updated rows differ in it"
                )
            elif is_dated and overwriting.is_unsettled(column):
                found.setdefault(name, "the newest rows differ in it from all earlier ones")
        for own in children:
            for name in self._totals(table, [column for column in read if column.name not in found], own):
                found[name] = f"it follows all of a row's rows in {own.table.shown}"
        # A table whose "updated_at" has never moved is one that is only added to.
        if not is_history and (is_updated or not (edits and time)):
            for name in (own.name for own in columns):
                words = times.words(name)
                if _STATE.search(words) or (children and _TALLY.search(words) and (is_updated or "balance" in words)):
                    found.setdefault(name, "its name says so" + ", and its table is updated" * is_updated)
        return found

    def _children(self, table: Relation) -> tuple[list[_Children], set[int]]:
        """Returns the children that come after their parent's time, and the OIDs of those that come with it."""
        found = {
            (own.table.oid, own.columns): own
            for origin, link in self._links
            if (link.table if link.single else origin).oid == table.oid
            for own in [
                _Children(origin, link.to, link.columns)
                if link.single
                else _Children(link.table, link.columns, link.to)
            ]
            if own.table.oid in self._timed_by and own.table.oid != table.oid
        }
        parts = {oid for oid, _ in found if self._timed_by[oid] == {table.oid}}
        return [own for own in found.values() if own.table.oid not in parts], set(filter(None, parts))

    def _sample(
        self, table: Relation, columns: Sequence[Column], time: str | None, counted: bool
    ) -> tuple[dict[str, Array], dict[str, Array]]:
        """Returns the values of some rows, in the order of their times, and marks the rows that were written again.

        Each other column of times gives marks under its name, and the rows' transactions give them under "".
        """
        db, clock = self._db, self._clock
        stamps = [own for own in times.timestamps(table) if own.name not in (time, *table.hidden)]
        began = clock.end(table.column(time), sql.name("t", time)) if time else qualified("0::float8")
        ages = counted and time and not db.greenplum and table.kind in ("r", "p") and self._may_read_all(table)
        read = [*map(_value, columns), *(clock.start(own, sql.name("t", own.name)) for own in stamps)]
        count = db.run(qualified("SELECT count(*) AS rows FROM {table} AS t", table=table.sql))[0]["rows"]
        query = qualified(
            """SELECT {read} FROM {table} AS t WHERE ({draw} % {stride}) = 0 AND {began} <= {now}
            ORDER BY time DESC, {draw} LIMIT {most}""",
            read=sql.join(
                aliased(
                    [began, qualified("age(t.xmin)") if ages else Sql("0"), *read],
                    [Sql("time"), Sql("age"), *numbered("value", len(read))],
                )
            ),
            table=table.sql,
            draw=_draw(table, began),
            stride=count // _SAMPLE_ROWS + 1,
            began=began,
            now=NOW,
            most=2 * _SAMPLE_ROWS,
        )
        rows = db.run(query)[::-1]
        found, moments = _arrays(rows, [*columns, *stamps]), np.array([row["time"] for row in rows], float)
        marks = {"": overwriting.rewritten(-np.array([row["age"] for row in rows], float), moments)} if ages else {}
        for own in stamps:
            later = found.pop(own.name)
            marked = later > (moments if time else np.nanmin(later, initial=np.inf)) + _GRACE_SECONDS
            # A time that is NULL until its event has come marks every row that has it.
            marks[own.name] = ~np.isnan(later) if marked.any() and np.isnan(later).any() else marked
        return found, marks

    def _may_read_all(self, table: Relation) -> bool:
        """A system column is not among those that can be granted one by one."""
        return bool(self._db.read_catalog("SELECT 1 WHERE has_table_privilege($1::oid, 'SELECT')", table.oid))

    def _totals(self, table: Relation, columns: Sequence[Column], children: _Children) -> Iterator[str]:
        """Yields the columns that follow an aggregate of all the children, the later ones included."""
        if not (columns := [own for own in columns if own.name not in children.to]):
            return
        child, time = children.table, self._times.get(children.table.oid)
        skipped = {*children.columns, *child.hidden, *child.identifiers, *child.primary_key, time}
        summed = [own for own in child.columns if own.family in AS_NUMBER and own.name not in skipped][:_MOST_SUMMED]
        when = self._clock.start(child.column(time), sql.name("t", time)) if time else qualified("0::float8")
        figures = [qualified("count(*)"), qualified("max(time)")]
        for value in (values := numbered("value", len(summed))):
            figures += [qualified("sum({v})", v=value), qualified("avg({v})", v=value), qualified("max({v})", v=value)]
        keys, own_values = numbered("key", len(children.to)), numbered("value", len(columns))
        key_columns, theirs = [child.column(n) for n in children.columns], [sql.name("t", n) for n in children.columns]
        parents, found = ([Sql(f"{side}.{key.text}") for key in keys] for side in ("parents", "found"))
        halves = (qualified("{figure} FILTER (WHERE half)", figure=own) for own in figures)
        query = qualified(
            """WITH parents AS (SELECT {own} FROM {table} AS t ORDER BY {draw} LIMIT {most})
            SELECT {own_values}, {names} FROM parents JOIN (
                SELECT {keys}, {figures}
                FROM (SELECT {read}, {when} AS time, ({child_draw} % 2) = 0 AS half
                    FROM {child} AS t JOIN (SELECT DISTINCT {keys} FROM parents) AS parents ON {linked}
                    OFFSET 0) AS rows
                GROUP BY {keys}) AS found ON {matched}""",
            own=sql.join(
                aliased([*(sql.name("t", n) for n in children.to), *map(_value, columns)], [*keys, *own_values])
            ),
            table=table.sql,
            draw=_draw(table, Sql("0")),
            most=_PARENT_ROWS,
            own_values=sql.join(own_values),
            names=sql.join(names := [*numbered("whole", len(figures)), *numbered("half", len(figures))]),
            keys=sql.join(keys),
            figures=sql.join(aliased([*figures, *halves], names)),
            read=sql.join(aliased([*theirs, *map(_value, summed)], [*keys, *values])),
            when=when,
            child_draw=_draw(child, when),
            child=child.sql,
            linked=all_of(equal(self._db, key_columns, theirs, parents)),
            matched=all_of(equal(self._db, key_columns, parents, found)),
        )
        rows = self._db.run(query)
        aggregates = [
            (np.array([row[f"whole_{i}"] for row in rows], float), np.array([row[f"half_{i}"] for row in rows], float))
            for i in range(len(figures))
        ]
        # With one child each, as an order has a payment, the child may just as well repeat the parent.
        if rows and aggregates[0][0].mean() >= 1.5:
            yield from (name for name, own in _arrays(rows, columns).items() if overwriting.follows(own, aggregates))


def _value(column: Column) -> Sql:
    value = sql.name("t", column.name)
    if column.family == "text":
        return qualified("left({value}::text, {most})", value=value, most=_LONGEST_TEXT)
    return qualified(AS_NUMBER[column.family], value=value)


def _draw(table: Relation, time: Sql) -> Sql:
    """Returns a hash of a row, which depends neither on the rows' order nor on the session's settings."""
    plain = [own.name for own in table.columns if own.family in ("integer", "numeric", "text")]
    names = [name for name in plain if name in table.primary_key] or plain
    values = [sql.name("t", name) for name in names if name not in table.hidden][:4]
    return qualified(
        "hashint4(hashtext(concat({values})) # hashfloat8(coalesce({time}, 0)))",
        values=sql.join(values or [Sql("1")]),
        time=time,
    )


def _arrays(rows: Sequence[Row], columns: Sequence[Column]) -> dict[str, Array]:
    return {
        own.name: np.array([row[f"value_{i}"] for row in rows], object if own.family == "text" else float)
        for i, own in enumerate(columns)
    }
