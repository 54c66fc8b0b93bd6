"""Measures the pace of a path and looks at its columns, to propose features that suit them."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .....modules.related import DAY, Path, candidates
from .....modules.related.candidates import Attribute, Pace
from ...bridge import Database, Row, Sql, sql
from ...tables.columns import Column
from ...tables.relations import Relation
from ..clock import Clock
from ..rows import AS_NUMBER, PathRows
from ..templates import aliased, all_of, number, numbered, qualified
from . import times
from .links import Schema
from .routes import Route

_SAMPLE_ROWS, _MOST_COLUMNS, _MOST_LATER = 5000, 100, 2
_MOST_COMMON, _RAREST, _LONGEST_CATEGORY = 6, 0.02, 100
_IDENTIFIER = re.compile(r"(^|_)(id|key|code|sku|upc|no|number)$")


@dataclass(frozen=True, kw_only=True)
class Profiler:
    """Looks only at rows from before `last`, the time of the latest training row.

    `sample` is a table of rows of the source, which has `source_rows`, and whose earliest time is `first`.
    `withheld` gives the reason why a column of a route's join must not be read, if there is one.
    `overwritten` gives the reason to leave out each of a table's columns whose earlier values are lost.
    """

    db: Database
    schema: Schema
    clock: Clock
    sample: Sql
    source_rows: int
    first: float
    last: float
    horizon: float
    withheld: Callable[[Route, int, str], str | None]
    overwritten: Callable[[Relation, Collection[str]], Mapping[str, str]]
    left_out: dict[str, str]
    # For each proposed path, the moments that a row is paired with.
    pairs: list[float] = field(default_factory=list)

    def proposals(self, route: Route) -> Iterator[Path]:
        """Yields the path with its candidates, and one more for each later time that its rows have."""
        path = route.path
        count, pace = self._pace(route)
        if not count:
            self.schema.left_out[route.links[path.main].table.text] = "none of its rows is known to a training row"
            return
        columns = list(self._columns(route))[:_MOST_COLUMNS]
        sample = self._sample(route, columns, count)
        moments = np.array([row["time"] for row in sample], np.float64)
        if path.times and not path.single and sample:
            pace = replace(pace, span=float(np.ptp(np.quantile(moments, [0.005, 0.995]))), grain=self._grain(route))
            if pace.lookback(self.source_rows) and self.horizon >= DAY > pace.grain:
                # Cut-offs are at midnight, so whole days lose nothing, and reach further back.
                daily = replace(path, joins=tuple(replace(join, daily=bool(join.time)) for join in path.joins))
                yield from self.proposals(replace(route, path=daily))
                return
            path = replace(path, lookback=pace.lookback(self.source_rows))
        values = {}
        for i, column in enumerate(columns):
            if attribute := self._attribute(route, *column, own := [row[f"value_{i}"] for row in sample], moments):
                values[attribute] = own
        for later, attributes in self._by_time(route, values).items():
            self.pairs.append(pace.pairs(path.lookback))
            lasting = attributes if later else list(self._lasting(route, attributes))
            yield candidates.propose(replace(path, later=later), lasting, pace, self.horizon, route.via)

    def _lasting(self, route: Route, attributes: Sequence[Attribute]) -> Iterator[Attribute]:
        """Leaves out the columns that are overwritten. A time is safe, since it is hidden until it has passed."""
        for join, link in enumerate(route.links):
            own = [attribute for attribute in attributes if attribute.join == join]
            lost = self.overwritten(link.table, [attribute.column for attribute in own if attribute.kind != "time"])
            self.left_out.update({f"{route.path.joins[join].table}.{name}": reason for name, reason in lost.items()})
            yield from (attribute for attribute in own if attribute.column not in lost)

    def _by_time(self, route: Route, values: Mapping[Attribute, Sequence[Any]]) -> dict[str | None, list[Attribute]]:
        """Groups the columns by the later time from which they are known, or under None if that is the row's own.

        One that is NULL wherever a later time is, as a rating is until the delivery, is filled in at that time.
        """
        path, link = route.path, route.links[route.path.main]
        known_at = link.table.column(link.stated.known_at).name if link.stated and link.stated.known_at else None
        absent = {own: np.array([value is None for value in column], bool) for own, column in values.items()}
        delays = [own for own in values if own.kind == "delay"]
        groups: dict[str | None, list[Attribute]] = {None: [], **{own.column: [own] for own in delays[:_MOST_LATER]}}
        # What is overwritten has its last value once the row is known in full.
        plain = [own.column for own in values if own.join == path.main and own.kind not in ("delay", "time")]
        lost = self.overwritten(link.table, plain) if known_at else {}
        for own in (own for own in values if own.kind != "delay"):
            waits = [other for other in delays if absent[other].sum() > 2 and absent[own][absent[other]].all()]
            later = (
                max(waits, key=lambda other: absent[other].sum()).column if waits and own.join == path.main else None
            )
            if self.withheld(route, own.join, own.column) or (
                not later and own.join == path.main and own.column in lost
            ):
                later = None if known_at == path.joins[path.main].time else known_at
            groups.setdefault(later, []).append(own)
        return groups

    def _rows(self, route: Route) -> PathRows:
        tables = {
            (join.schema, join.table): link.table for join, link in zip(route.path.joins, route.links, strict=True)
        }
        return PathRows(self.db, route.path, tables, self.clock)

    def _grain(self, route: Route) -> int:
        rows = self._rows(route)
        columns = [(rows.column(join, name), daily) for join, name, daily in route.path.times]
        return max(
            365 * DAY if c.family == "integer" else DAY if daily or c.base == "date" else 1 for c, daily in columns
        )

    def _pace(self, route: Route) -> tuple[int, Pace]:
        """Also returns the number of rows, which is 0 if none belongs to the sample."""
        rows = self._rows(route)
        keys, theirs = numbered("key", len(rows.key)), [sql.name("source", name) for name in route.path.joins[0].to]
        query = qualified(
            """SELECT sum(rows)::float8 AS rows, (sum(rows) / sum(moments))::float8 AS per_moment,
                (sum(weight * moments) / sum(weight))::float8 AS moments,
                exp(sum(weight * ln(gap)) / sum(weight) FILTER (WHERE gap IS NOT NULL)) AS gap
            FROM (SELECT {keys}, sum(rows) AS rows, count(*) AS moments,
                    CASE WHEN count(*) > 1 THEN (max(time) - min(time)) / (count(*) - 1) END AS gap
                FROM (SELECT {keys}, time, count(*) AS rows FROM ({found}) AS found
                    WHERE {known} GROUP BY {keys}, time) AS moments
                GROUP BY {keys}) AS own
            FULL JOIN (SELECT {theirs}, count(*) AS weight FROM {sample} AS source GROUP BY {their_key}) AS wanted
            ON {on}""",
            keys=sql.join(keys),
            found=self._found(rows, aliased(rows.key, keys)),
            known=self._known(route.path),
            theirs=sql.join(aliased(theirs, keys)),
            sample=self.sample,
            their_key=sql.join(theirs),
            on=all_of(rows.same_key(*([Sql(f"{side}.{key.text}") for key in keys] for side in ("own", "wanted")))),
        )
        (row,) = self.db.run(query)
        if not row["moments"]:
            return 0, Pace()
        return int(row["rows"]), Pace(rows_per_moment=row["per_moment"], moments=row["moments"], gap=row["gap"] or 0.0)

    def _found(self, rows: PathRows, values: Sequence[Sql]) -> Sql:
        values = [*values, *aliased([rows.time()], [Sql("time")])]
        # Without OFFSET, Greenplum 6 misplans a grouping by an expression over two tables, and its segments crash.
        return qualified("SELECT {values} FROM {rows} OFFSET 0", values=sql.join(values), rows=rows.joined())

    def _known(self, path: Path) -> Sql:
        return qualified("time < {last}", last=number(self.last)) if path.times else Sql("true")

    def _columns(self, route: Route) -> Iterator[tuple[int, Column, bool]]:
        """Yields the join of each column that could make features, and whether it identifies something."""
        path = route.path
        for i in range(path.main, len(path.joins)):
            table, join, stated = route.links[i].table, path.joins[i], route.links[i].stated
            keys = {name for link in self.schema.foreign_keys(table) if link.is_parent for name in link.to}
            keys |= {name for link in route.links[i].further for name in link.to}
            skipped = {*join.columns, *table.identifiers, *table.hidden, None if path.single else join.time}
            for column in (column for column in table.columns if column.name not in skipped):
                reason = self.withheld(route, i, column.name)
                if column.family == "datetime" and reason != "excluded":
                    if i == path.main and (path.single or path.times) and not times.is_overwritten(column.name):
                        yield i, column, False
                elif reason and (reason == "excluded" or not (stated and stated.known_at and i == path.main)):
                    self.left_out[f"{join.table}.{column.name}"] = reason
                elif column.family == "text" or column.family in AS_NUMBER:
                    named = column.name in keys or bool(_IDENTIFIER.search(times.words(column.name)))
                    if not (named and path.single and column.family != "text"):
                        yield i, column, named and column.family in ("text", "integer", "numeric")

    def _sample(self, route: Route, columns: Sequence[tuple[int, Column, bool]], count: int) -> list[Row]:
        """Takes rows by a hash of their values, so that their order does not matter."""
        rows, values = self._rows(route), []
        for join, column, identifies in columns:
            if column.family == "datetime":
                values.append(self.clock.start(column, rows.value(join, column.name)))
            elif identifies or column.family == "text":
                values.append(qualified("left({v}, {n})", v=rows.text(join, column.name), n=_LONGEST_CATEGORY + 1))
            else:
                values.append(rows.number(join, column.name))
        main = route.links[route.path.main].table
        identity = [*rows.key, *(rows.value(route.path.main, n) for n in main.primary_key if n not in main.hidden)]
        draw = qualified("hashtext(concat({identity})) AS draw", identity=sql.join(identity))
        query = qualified(
            """SELECT * FROM ({found}) AS found
            WHERE {known} AND ((draw # hashfloat8(coalesce(time, 0))) % {stride}) = 0
            ORDER BY draw # hashfloat8(coalesce(time, 0)) LIMIT {most}""",
            found=self._found(rows, [draw, *aliased(values, numbered("value", len(values)))]),
            known=self._known(route.path),
            stride=max(count // _SAMPLE_ROWS, 1) if route.path.times else 1,
            most=2 * _SAMPLE_ROWS,
        )
        return self.db.run(query)

    def _attribute(
        self, route: Route, join: int, column: Column, identifies: bool, values: Sequence[Any], moments: np.ndarray
    ) -> Attribute | None:
        counts, path = Counter(value for value in values if value is not None), route.path
        attribute = Attribute(join=join, column=column.name, kind="flag" if column.family == "boolean" else "number")
        if len(counts) + (None in values) < 2:
            return None
        if column.family == "datetime":
            later = np.array(values, np.float64) > (moments if path.times else self.first)
            if not path.single:
                return replace(attribute, kind="delay") if later.any() else None
            if later.mean() <= 0.01 or times.is_of_birth(column.name):
                return replace(attribute, kind="time")
            self.left_out[f"{path.joins[join].table}.{column.name}"] = LATER
            return None
        if not (identifies or column.family == "text"):
            numbers = np.array(list(counts.elements()), np.float64)
            is_amount = attribute.kind == "number" and np.isfinite(numbers).all() and numbers.min() >= 0
            return replace(attribute, size=float((numbers / len(numbers)).sum())) if is_amount else attribute
        if path.single:
            return replace(attribute, kind="category") if len(counts) <= max(len(values) / 4, 24) else None
        ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:_MOST_COMMON]
        common = [
            value for value, n in ranked if n >= max(_RAREST * len(values), 10) and len(value) <= _LONGEST_CATEGORY
        ]
        many = len(counts) > 3 and (identifies or len(counts) < 0.9 * counts.total())
        return replace(attribute, kind="category", common=tuple(common), many_values=many)


LATER = "it is often later than the row's time"
