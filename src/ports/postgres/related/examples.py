"""The examples of `fit_future`: the rows of a source at past cut-offs, each with the outcome that followed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import LiteralString

from .... import errors
from ....errors import UserError, shorten
from ....modules.related import DAY, Future, Related
from ....modules.related.expressions import Expression
from ..bridge import Database, DatabaseError, Sql, compose, sql
from ..tables.columns import Column, classify
from ..tables.relations import Relation
from .clock import NOW, Clock
from .rows import PathRows
from .sources import read_once, readable_columns
from .tables import open_tables
from .templates import aliased, all_of, known, literal, number, qualified

AS_OF, OUTCOME = "as_of", "outcome"
_TIMESTAMP = Column(
    name=AS_OF, family="datetime", type="timestamp with time zone", base="timestamp with time zone", base_oid=1184
)
_WANTED, _FOUND = sql.name("pgfit wanted"), sql.name("pgfit found")
_MOST_CUTOFFS = 100
# Rows at either end count as strays if they are so few, and lie so many horizons apart from the rest.
_STRAY_SHARE, _STRAY_GAP = 0.002, 3
_NODES: dict[str, LiteralString] = {
    "star": "*",
    "distinct": "DISTINCT {all}",
    "filter": "{a} FILTER (WHERE {b})",
    "not": "(NOT {all})",
    "null": "({all} IS NULL)",
}


def with_outcomes(db: Database, source: Relation, related: Related | None) -> Relation:
    """Labels a source for a version of `fit_future`: at its rows' `as_of`, or else at the latest cut-off."""
    if not (related and related.future) or source.find(OUTCOME):
        return source
    if related.future.outcome is None:
        raise errors.undefined_column(
            f'column "{OUTCOME}" does not exist in {source.shown}',
            detail="The model's outcome has functions or syntax that a stored model cannot carry.",
            hint=f'Give a source with the columns "{AS_OF}" and "{OUTCOME}".',
        )
    events = Events(db, related, related.future)
    source = source if source.find(AS_OF) else events.examples(source, events.cutoffs[:1], related.future.start)
    return events.labelled(read_once(db, source), events.generated(related.future.outcome))


@dataclass(frozen=True)
class Events:
    """The table of events, as `future` describes it."""

    db: Database
    related: Related
    future: Future

    @cached_property
    def rows(self) -> PathRows:
        path = self.future.events
        return PathRows(self.db, path, open_tables(self.db, self.related, [path]), Clock(self.related.zone))

    @cached_property
    def history(self) -> tuple[float, float]:
        """The seconds at which the events begin and end, without strays, and without any that are yet to come."""
        query = qualified(
            """SELECT count(*) AS rows, min(time) AS first, max(time) AS last
            FROM (SELECT {time} AS time FROM {rows} OFFSET 0) AS found WHERE time < {now}
            GROUP BY floor(time / {size}) ORDER BY 2""",
            time=self.rows.time(),
            rows=self.rows.joined(),
            now=NOW,
            size=(size := max(self.future.longest, DAY)),
        )
        if not (parts := self.db.run(query)):
            raise errors.data_error(
                f"{self.rows.tables[0].shown} has no past events", hint="The examples are made of its history."
            )
        total, before, low, high = sum(part["rows"] for part in parts), 0, 0, len(parts) - 1
        for i, part in enumerate(parts[:-1]):
            before += part["rows"]
            if parts[i + 1]["first"] - part["last"] > _STRAY_GAP * size:
                low = i + 1 if before <= _STRAY_SHARE * total else low
                high = min(high, i) if total - before <= _STRAY_SHARE * total else high
        return parts[low]["first"], parts[high]["last"]

    @cached_property
    def cutoffs(self) -> list[float]:
        """The starts of the horizons that lie end to end within the history, the latest first."""
        (first, last), clock, usual = self.history, self.rows.clock, self.future.usual
        unit = "day" if usual >= DAY else "hour" if usual >= 3600 else "second"
        end = qualified("date_trunc({unit}, {end})", unit=literal(unit), end=clock.local(number(last + 0.002)))
        start = clock.of_local(qualified("({end} - (back * {horizon}))", end=end, horizon=self._horizon))
        query = qualified(
            "SELECT {start} AS start FROM generate_series(1, {most}) AS back", start=start, most=_MOST_CUTOFFS
        )
        starts = sorted((row["start"] for row in self.db.run(query)), reverse=True)
        if len(starts := [start for start in starts if start - first >= usual / 2]) < 2:
            raise errors.data_error(
                f"{self.rows.tables[0].shown} has too little history for the horizon",
                detail=f"Its events span {(last - first) / DAY:.4g} days, and the horizon is {usual / DAY:.4g}. "
                "It takes one horizon to validate on, one to train on, and half of one before that.",
                hint="Choose a shorter horizon.",
            )
        return starts

    def first_events(self, source: Relation) -> Sql:
        """Returns the FROM item of the source's rows, each with the time `first.time` of its first event, if any."""
        rows, keys = self.rows, self._keys
        return qualified(
            "{source} AS source "
            "LEFT JOIN (SELECT {own}, min({time}) AS time FROM {rows} GROUP BY {key}) AS first ON {on}",
            source=source.sql,
            own=sql.join(aliased(rows.key, keys)),
            time=rows.time(),
            rows=rows.joined(),
            key=sql.join(rows.key),
            on=all_of(rows.same_key(self._theirs(source), [compose("first.{key}", key=key) for key in keys])),
        )

    def examples(self, source: Relation, cutoffs: Sequence[float], start: str | None) -> Relation:
        """Repeats each row for the cut-offs by which it existed: after its `start`, or its first event."""
        began = [Sql("first.time")]
        if start and (column := source.find(start)):
            began.append(self.rows.clock.end(column, sql.name("source", column.name)))
        query = qualified(
            """(SELECT {columns}, to_timestamp(cutoff.time) AS {as_of}
            FROM {rows}, (VALUES {cutoffs}) AS cutoff (time) WHERE least({began}) < cutoff.time AND {known})""",
            columns=sql.join(sql.name("source", name) for name in readable_columns(source)),
            as_of=sql.name(AS_OF),
            rows=self.first_events(source),
            cutoffs=sql.join(compose("({time})", time=number(time)) for time in cutoffs),
            began=sql.join(began),
            known=all_of(known(self._theirs(source))),
        )
        key = (*source.primary_key, AS_OF) if source.primary_key else ()
        return replace(source, sql=query, columns=(*source.columns, _TIMESTAMP), kind=None, primary_key=key)

    def labelled(self, source: Relation, outcome: Sql) -> Relation:
        """Adds the outcome over the horizon after each row's `as_of`. It is NULL if that runs past the last event."""
        rows, keys, clock = self.rows, self._keys, self.rows.clock
        column, empty = self.outcome_column(outcome)
        as_of = source.column(AS_OF)
        start, theirs = clock.start(as_of, sql.name("source", as_of.name)), self._theirs(source)
        wanted, found = ([compose("{side}.{key}", side=side, key=key) for key in keys] for side in (_WANTED, _FOUND))
        events = [compose("{events}.{key}", events=self._alias, key=key) for key in keys]
        own = [sql.name("source", name) for name in readable_columns(source)]
        query = qualified(
            """(WITH "pgfit source" AS (
                SELECT {own}, {start} AS "pgfit from", {end} AS "pgfit to" FROM {source} AS source OFFSET 0)
            SELECT {own}, CASE WHEN source."pgfit to" > {last} THEN NULL
                WHEN {found}."pgfit from" IS NULL THEN {empty} ELSE {found}.{name} END AS {name}
            FROM "pgfit source" AS source {join} (
                SELECT {wanted_key}, "pgfit from", {outcome} AS {name}
                FROM (SELECT keys.*, floor("pgfit from" / {size}) + step AS "pgfit part"
                    FROM (SELECT DISTINCT {theirs}, "pgfit from", "pgfit to" FROM "pgfit source" AS source) AS keys,
                        (VALUES (0), (1)) AS steps (step)) AS {wanted}
                JOIN (SELECT {event}, {time} AS "pgfit time" FROM {rows} OFFSET 0) AS {alias}
                ON {paired} AND "pgfit part" = floor("pgfit time" / {size})
                    AND "pgfit time" >= "pgfit from" AND "pgfit time" < "pgfit to"
                GROUP BY {wanted_key}, "pgfit from") AS {found}
            ON {matched} AND source."pgfit from" = {found}."pgfit from")""",
            own=sql.join(own),
            start=start,
            end=clock.of_local(qualified("({local} + {horizon})", local=clock.local(start), horizon=self._horizon)),
            source=source.sql,
            last=number(self.history[1] + 0.002),
            found=_FOUND,
            empty=empty,
            name=sql.name(OUTCOME),
            join=Sql("LEFT JOIN" if self.db.greenplum else "FULL JOIN"),
            wanted_key=sql.join(wanted),
            outcome=outcome,
            theirs=sql.join(aliased(theirs, keys)),
            size=self.future.longest,
            wanted=_WANTED,
            event=sql.join([*self._event_columns, *aliased(rows.key, keys)]),
            time=rows.time(),
            rows=rows.joined(),
            alias=self._alias,
            paired=all_of(rows.same_key(wanted, events)),
            matched=all_of(rows.same_key(theirs, found)),
        )
        return replace(source, sql=query, columns=(*source.columns, column), kind=None)

    def outcome_column(self, outcome: Sql) -> tuple[Column, Sql]:
        """Checks that the outcome is an aggregate. Also returns the expression for its value without events."""
        query = compose(
            "SELECT {outcome} AS {name} FROM (SELECT {columns} FROM {table} AS t0 LIMIT 0) AS {alias}",
            outcome=outcome,
            name=sql.name(OUTCOME),
            columns=sql.join(self._event_columns),
            table=self.rows.tables[0].sql,
            alias=self._alias,
        )
        empty = compose("({query})", query=query)
        try:
            described = self.db.describe(compose("{query} LIMIT 0", query=query))
        except DatabaseError as error:
            raise _no_aggregate(error.sqlstate, f"PostgreSQL says: {shorten(error.message, 200)}.") from None
        try:
            if len(described) != 1 or len(self.db.run(query)) != 1:
                raise _no_aggregate(errors.grouping_error, "It gives a value for each event, and not one for them all.")
        except DatabaseError as error:
            # A ratio has no value for no events.
            if not error.sqlstate.startswith("22"):
                raise
            empty = Sql("NULL")
        return classify(self.db, described)[0], empty

    def generated(self, tree: Expression) -> Sql:
        """Returns the SQL of a stored outcome."""
        parts, word = [self.generated(argument) for argument in tree.arguments], Sql(tree.text)
        if not tree.is_sound():
            raise errors.data_error("the model's outcome is damaged", hint="Fit the model again.")
        match tree.kind:
            case "column":
                column = self.rows.tables[0].column(tree.text, "The model's outcome needs it.")
                return compose("{events}.{column}", events=self._alias, column=sql.name(column.name))
            case "string":
                return literal(tree.text)
            case "number" | "constant":
                return word
            case "call":
                schema = Sql("" if tree.text in ("coalesce", "greatest", "least") else "pg_catalog.")
                return compose("{schema}{name}({all})", schema=schema, name=word, all=sql.join(parts))
            case "operator":
                operator = word if tree.text.isalpha() else compose("OPERATOR(pg_catalog.{sign})", sign=word)
                return compose("({a} {operator} {b})", a=parts[0], operator=operator, b=parts[1])
            case "cast":
                return compose("({a})::pg_catalog.{type}", a=parts[0], type=word)
            case "case":
                pairs = (compose("WHEN {a} THEN {b}", a=a, b=b) for a, b in zip(parts[::2], parts[1::2], strict=False))
                return compose("CASE {pairs} ELSE {last} END", pairs=sql.join(pairs, " "), last=parts[-1])
        return compose(_NODES[tree.kind], all=sql.join(parts), **dict(zip("ab", parts, strict=False)))

    @property
    def _horizon(self) -> Sql:
        future = self.future
        return qualified("make_interval(0, {m}, 0, {d}, 0, 0, {s})", m=future.months, d=future.days, s=future.seconds)

    @property
    def _keys(self) -> list[Sql]:
        return [sql.name(f"pgfit key {i}") for i in range(len(self.rows.key))]

    @property
    def _alias(self) -> Sql:
        return sql.name(self.future.events.joins[0].table)

    @property
    def _event_columns(self) -> list[Sql]:
        return [self.rows.value(0, name) for name in readable_columns(self.rows.tables[0])]

    def _theirs(self, source: Relation) -> list[Sql]:
        names = self.future.events.joins[0].to
        return [sql.name("source", source.column(name, "It links the events.").name) for name in names]


def _no_aggregate(sqlstate: str, detail: str) -> UserError:
    return UserError(
        'argument "outcome" is no aggregate of the events',
        sqlstate=str(sqlstate),
        detail=detail,
        hint="Give one such as 'count(*) = 0' or 'sum(amount)'.",
    )
