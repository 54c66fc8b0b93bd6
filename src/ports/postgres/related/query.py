"""Generates the SQL of related features, for a whole source or for one row.

Both take two steps. The rows of a path are first summed up by key and time, into moments. Then each row of the source
is paired with the moments before its own time, and the features are aggregates of those pairs.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import LiteralString

from ....modules.related import DAY, Aggregate, Related
from ..bridge import Database, Sql, compose, sql
from .clock import Clock
from .rows import PathRows
from .tables import Tables
from .templates import aliased, all_of, known, literal, numbered, qualified

AS_OF = sql.name("pgfit as of")
_ZERO_WITHOUT_ROWS = ("count", "moments", "sum", "distinct")
# What a moment holds, of a column's `value` or of the rows that `match` a category.
_MEASURES: dict[str, LiteralString] = {
    "rows": "count(*)::float8",
    "sum": "sum({value})",
    "known": "count({value})::float8",
    "min": "min({value})",
    "max": "max({value})",
    "matches": "(count(*) FILTER (WHERE {value}))::float8",
}
# Each function, and the measures that it takes as `a` and `b`. `age` is the seconds from a moment to the row's time.
_FUNCTIONS: dict[str, tuple[LiteralString, str]] = {
    "count": ("sum({a}){window}", "rows"),
    "moments": ("count(age){window}", ""),
    "recency": ("(min(age) / 86400)", ""),
    "tenure": ("(max(age) / 86400)", ""),
    "gap": ("((max(age) / 86400) / greatest(count(age), 1))", ""),
    "sum": ("sum({a}){window}", "sum"),
    "rate": ("(sum({a}) / greatest(max(age) / 86400, 1))", "sum"),
    "ratio": ("(CASE WHEN sum({b}){window} > 1e-9::float8 THEN sum({a}){window} / sum({b}){window} END)", "sum per"),
    "mean": ("(sum({a}){window} / greatest(sum({b}){window}, 1))", "sum known"),
    "min": ("min({a}){window}", "min"),
    "max": ("max({a}){window}", "max"),
    "latest": ("(min(ARRAY[age, {a} / greatest({b}, 1)]) FILTER (WHERE {a} IS NOT NULL))[2]", "sum known"),
    "distinct": ("count(DISTINCT item){window}", ""),
    "value": ("max({a})", "max"),
    "age": ("(min(CASE WHEN {a} < as_of THEN as_of - {a} END) / 86400)", "max"),
}
_OF_MATCHES = {"sum": "matches", "known": "rows"}


class _Block:
    """Some features of a path, which one subquery computes: all the distinct counts of a column, or all the others."""

    def __init__(self, rows: PathRows, features: Sequence[Aggregate], place: int) -> None:
        self.rows, self.features, self.name = rows, features, Sql(f"related_{place}")
        path = rows.path
        self._timed = bool(path.times)
        self.needs_time = self._timed or any(feature.function == "age" for feature in features)
        self.keys = numbered("key", len(rows.key))
        windows = [feature.window or path.lookback or 0 for feature in features]
        self._reach = min(max(windows), path.lookback or max(windows)) if all(windows) else None
        self._values: dict[Sql, Sql] = {}
        self._measures: dict[Sql, Sql] = {}
        self._items: list[Sql] = []
        self._aggregates = aliased(map(self._aggregate, features), (sql.name(own.name) for own in features))

    def for_source(self, theirs: Sequence[Sql], join: Sql) -> Sql:
        """Returns the subquery with a row for each key and time of the CTE `source`."""
        rows, keys, lookback = self.rows, self.keys, self.rows.path.lookback
        time = [Sql("as_of")] * self.needs_time
        wanted = compose(
            "SELECT DISTINCT {columns} FROM source WHERE {known}",
            columns=sql.join(aliased([*theirs, *[AS_OF] * self.needs_time], [*keys, *time])),
            known=all_of(known([*theirs, *[AS_OF] * self.needs_time])),
        )
        span = [qualified("min({t}) AS first, max({t}) AS last", t=AS_OF)] * self._timed
        spans = compose(
            "(SELECT {columns} FROM source GROUP BY {key}) AS span",
            columns=sql.join([*aliased(theirs, keys), *span]),
            key=sql.join(theirs),
        )
        moments = self._moments(_of("span", keys), Sql("span.first"), Sql("span.last"), spans)
        paired = [*rows.same_key(_of("wanted", keys), _of("moment", keys)), *self._visible()]
        if lookback:
            # A key has very many moments, and a row need only meet those of its own stretch of time and the last.
            wanted = qualified(
                "SELECT keys.*, floor(as_of / {size}) - back AS stretch "
                "FROM ({wanted}) AS keys, (VALUES (0), (1)) AS steps (back)",
                wanted=wanted,
                size=lookback,
            )
            paired.append(qualified("wanted.stretch = floor(moment.time / {size})", size=lookback))
        return qualified(
            """(
    SELECT {columns}
    FROM (SELECT {pair} FROM ({wanted}) AS wanted
        {join} ({moments}) AS moment
        ON {paired}) AS pairs
    GROUP BY {groups} HAVING count(key_0) > 0) AS {name}""",
            columns=sql.join([*keys, *time, *self._aggregates], ",\n        "),
            pair=sql.join([*_of("wanted", [*keys, *time]), *self._pair()]),
            wanted=wanted,
            join=join,
            moments=moments,
            paired=all_of(paired),
            groups=sql.join([*keys, *time]),
            name=self.name,
        )

    def for_row(self, key: Sequence[Sql]) -> Sql:
        """Returns the subquery with the one row for that key, at the time in the CTE `wanted`."""
        time = Sql("(SELECT as_of FROM wanted)")
        return compose(
            "(SELECT {columns} "
            "FROM (SELECT {pair} FROM wanted, ({moments}) AS moment WHERE {seen}) AS pairs) AS {name}",
            columns=sql.join(self._aggregates),
            pair=sql.join([Sql("wanted.as_of"), *self._pair()]),
            moments=self._moments(key, time, time, None),
            seen=all_of(self._visible()),
            name=self.name,
        )

    def _moments(self, key: Sequence[Sql], first: Sql, last: Sql, spans: Sql | None) -> Sql:
        rows, keys = self.rows, self.keys if spans else []
        earliest = qualified("({first} - {reach})", first=first, reach=self._reach) if self._reach else None
        time = [Sql("time")] * self._timed
        own = aliased([*rows.key[: len(keys)], *[rows.time()] * self._timed], [*keys, *time])
        groups = [*keys, *time, *[Sql("item")] * len(self._items)]
        # OFFSET keeps each value from being converted again for every measure.
        return compose(
            """SELECT {columns}
            FROM (SELECT {values}
                FROM {tables}
                WHERE {conditions} OFFSET 0) AS found{grouped}""",
            columns=sql.join([*groups, *aliased(self._measures, self._measures.values())]),
            values=sql.join([*own, *self._items, *aliased(self._values, self._values.values())] or [Sql("1")]),
            tables=sql.join([rows.joined(), *filter(None, [spans])]),
            conditions=all_of([*rows.same_key(rows.key, key), *rows.within(earliest, last)]),
            grouped=compose(" GROUP BY {groups}", groups=sql.join(groups)) if groups else Sql(""),
        )

    def _visible(self) -> list[Sql]:
        recent = qualified("moment.time >= (wanted.as_of - {reach})", reach=self._reach or 0)
        return [qualified("moment.time < wanted.as_of"), *[recent] * bool(self._reach)] if self._timed else []

    def _pair(self) -> list[Sql]:
        age = [qualified("wanted.as_of - moment.time AS age")] * self._timed
        return [*age, *_of("moment", [*[Sql("item")] * len(self._items), *self._measures.values()])]

    def _aggregate(self, feature: Aggregate) -> Sql:
        template, measures = _FUNCTIONS[feature.function]
        if feature.function == "distinct":
            self._items = aliased([self.rows.text(feature.join, str(feature.column))], [Sql("item")])
        taken = {name: self._measure(kind, feature) for name, kind in zip("ab", measures.split(), strict=False)}
        filtered = feature.window and (not self._reach or feature.window < self._reach)
        window = qualified(" FILTER (WHERE age <= {w}::float8)", w=feature.window or 0) if filtered else Sql("")
        return qualified(template, window=window, **taken)

    def _measure(self, kind: str, feature: Aggregate) -> Sql:
        if kind == "per":
            return self._measure("sum", replace(feature, column=feature.per))
        kind, value = kind if feature.value is None else _OF_MATCHES.get(kind, kind), Sql("")
        if kind != "rows" and feature.column:
            read = self.rows.text if feature.value is not None or is_text(self.rows, feature) else self.rows.number
            value = read(feature.join, feature.column)
            if feature.hashed:
                value = qualified("md5(convert_to({value}, 'UTF8'))", value=value)
            value = self._values.setdefault(value, Sql(f"value_{len(self._values)}"))
            if feature.value is not None:
                value = qualified("{value} = {category}::text", value=value, category=literal(feature.value))
        measure = qualified(_MEASURES[kind], value=value)
        return self._measures.setdefault(measure, Sql(f"{kind}_{len(self._measures)}"))


def is_text(rows: PathRows, feature: Aggregate) -> bool:
    return feature.function == "value" and rows.column(feature.join, str(feature.column)).family == "text"


def _of(relation: LiteralString, columns: Sequence[Sql]) -> list[Sql]:
    return [Sql(f"{relation}.{column.text}") for column in columns]


class FeatureQuery:
    """The SQL of a description. Its columns are the description's `features`, of which `texts` are no numbers."""

    def __init__(self, db: Database, related: Related, tables: Tables) -> None:
        self._db, self._related, self._blocks = db, related, list[_Block]()
        for path in related.paths:
            groups: dict[tuple[int, str | None] | None, list[Aggregate]] = {}
            for own in path.features:
                groups.setdefault((own.join, own.column) if own.function == "distinct" else None, []).append(own)
            for features in groups.values():
                part = path.with_features(tuple(features))
                rows = PathRows(db, part, tables, Clock(related.zone))
                self._blocks.append(_Block(rows, part.features, len(self._blocks)))
        self.texts = {own.name for block in self._blocks for own in block.features if is_text(block.rows, own)}

    def for_source(
        self, source: Sql, columns: Sequence[str], keys: Mapping[str, Sql], as_of: Sql, times: Mapping[str, Sql]
    ) -> Sql:
        """Adds the features to those columns. `keys`, `as_of` and the ages' `times` are expressions over `source`."""
        # Every row finds its match, so this is a left join. But PostgreSQL never runs it as a nested loop, which
        # takes quadratic time if it has misjudged a subquery.
        join, joined = Sql("LEFT JOIN" if self._db.greenplum else "FULL JOIN"), []
        for block in self._blocks:
            theirs = [keys[name] for name in block.rows.path.joins[0].to]
            on = block.rows.same_key(theirs, [compose("{b}.{k}", b=block.name, k=key) for key in block.keys])
            on += [qualified("source.{t} = {block}.as_of", t=AS_OF, block=block.name)] * block.needs_time
            joined.append(
                compose("\n{join} {block}\n    ON {on}", join=join, block=block.for_source(theirs, join), on=all_of(on))
            )
        own = [sql.name("source", name) for name in columns]
        return compose(
            "WITH source AS (SELECT {own} FROM {source} AS source OFFSET 0)\nSELECT {columns}\nFROM source{joined}",
            own=sql.join([*own, *aliased([as_of], [AS_OF])]),
            source=source,
            columns=sql.join([*own, *self._features(compose("source.{t}", t=AS_OF), times)], ",\n    "),
            joined=sql.join(joined, ""),
        )

    def for_row(self, keys: Mapping[str, Sql], as_of: Sql, times: Mapping[str, Sql]) -> Sql:
        """Returns the query for one row's features, given the texts of its `keys`."""
        items = [Sql("wanted")]
        for block in self._blocks:
            columns = zip(block.rows.path.joins[0].to, block.rows.key_types(), strict=True)
            # As a subquery, a parameter makes the same plan whatever its value, so that the plan is kept.
            items.append(block.for_row([compose("(SELECT {v}::{t})", v=keys[name], t=type) for name, type in columns]))
        return compose(
            "WITH wanted AS (SELECT {as_of} AS as_of OFFSET 0) SELECT {features} FROM {items}",
            as_of=as_of,
            features=sql.join(self._features(Sql("wanted.as_of"), times)),
            items=sql.join(items),
        )

    def _features(self, as_of: Sql, times: Mapping[str, Sql]) -> Iterator[Sql]:
        age: LiteralString = "CASE WHEN {time} < {as_of} THEN ({as_of} - {time}) / {day} END AS {name}"
        for own in self._related.ages:
            yield qualified(age, time=times[str(own.column)], as_of=as_of, day=DAY, name=sql.name(own.name))
        for block in self._blocks:
            for own in block.features:
                template: LiteralString = "{block}.{name}"
                if own.function in _ZERO_WITHOUT_ROWS:
                    template = "coalesce({block}.{name}, 0)::float8 AS {name}"
                yield qualified(template, block=block.name, name=sql.name(own.name))
