"""What a fit reads of its own source to choose related features: its times, and a sample of its rows."""

from collections.abc import Sequence
from dataclasses import replace

from ...bridge import Database, Sql, compose, sql
from ...tables.columns import classify
from ...tables.relations import Relation
from ..clock import NOW, Clock
from ..examples import AS_OF, OUTCOME, Events
from ..sources import readable_columns, temporary_table
from ..templates import qualified
from . import times

TIME, DRAW = "pgfit time", "pgfit draw"
_SAMPLE_ROWS, _FEWEST_ROWS = 25_000, 4000
# With all the candidates, a pair of a row and a moment takes up to some kilobytes of a sort's temporary files.
_SAMPLE_PAIRS = 3_000_000
_FLOAT8 = 701


def count(db: Database, source: Relation) -> int:
    return int(db.run(qualified("SELECT count(*) AS rows FROM {source} AS source", source=source.sql))[0]["rows"])


def dated(db: Database, source: Relation, clock: Clock, name: str) -> tuple[Relation, int, bool]:
    """Returns the rows that have a time in that column, the number of the others, and whether the times differ."""
    time = clock.start(source.column(name), sql.name("source", name))
    query = "SELECT count(*) - count({time}) AS undated, min({time}) < max({time}) AS varies FROM {source} AS source"
    (row,) = db.run(qualified(query, time=time, source=source.sql))
    if row["undated"]:
        query = "(SELECT {columns} FROM {source} AS source WHERE {time} IS NOT NULL)"
        rows = compose(query, columns=sql.names(readable_columns(source)), source=source.sql, time=time)
        source = replace(source, sql=rows, kind=None)
    return source, row["undated"], bool(row["varies"])


def sample(db: Database, source: Relation, time: Sql, key: Sequence[str]) -> Relation:
    """Copies some rows, chosen by a hash of their `key` and time, into a table with the columns `TIME` and `DRAW`."""
    # The text of these types does not depend on the session's settings.
    plain = [name for name in key if source.column(name).family in ("integer", "numeric", "text", "boolean")]
    floats = [qualified("{v}::float8::numeric", v=sql.name(n)) for n in key if source.column(n).family == "float"]
    identity = sql.join([*map(sql.name, plain), *floats][:90] or [Sql("1")])
    when = qualified("CASE WHEN {time} = {now} THEN 0 ELSE {time} END", time=time, now=NOW)
    query = qualified(
        "SELECT {columns}, {time} AS {name}, "
        "hashint8(hashtext(concat({identity}))::int8 + hashfloat8({when}))::float8 AS {draw} "
        "FROM {source} AS source ORDER BY {draw} LIMIT {most}",
        columns=sql.names(readable_columns(source)),
        time=time,
        name=sql.name(TIME),
        identity=identity,
        when=when,
        draw=sql.name(DRAW),
        source=source.sql,
        most=_SAMPLE_ROWS,
    )
    added = classify(db, [(TIME, _FLOAT8, -1), (DRAW, _FLOAT8, -1)])
    return replace(source, sql=temporary_table(db, query), columns=(*source.columns, *added), kind="r")


def affordable(db: Database, sample: Relation, pairs: float) -> Relation:
    """Cuts a sample down if each of its rows is paired with that many moments."""
    if (rows := max(int(_SAMPLE_PAIRS / max(pairs, 1)), _FEWEST_ROWS)) >= _SAMPLE_ROWS:
        return sample
    query = compose("SELECT * FROM {t} ORDER BY {draw} LIMIT {rows}", t=sample.sql, draw=sql.name(DRAW), rows=rows)
    return replace(sample, sql=temporary_table(db, query))


def start_column(db: Database, source: Relation, events: Events) -> str | None:
    """Returns the column that says since when a row exists: the latest that nearly always precedes its first event."""
    found: dict[str, float] = {}
    for column in times.timestamps(source):
        if column.name not in source.hidden and not times.is_overwritten(column.name):
            query = qualified(
                "SELECT avg(coalesce({start} <= first.time, false)::int4)::float8 AS share, avg({start}) AS mean "
                "FROM {rows} WHERE first.time IS NOT NULL",
                start=events.rows.clock.start(column, sql.name("source", column.name)),
                rows=events.first_events(source),
            )
            if ((row := db.run(query)[0])["share"] or 0) >= 0.9:
                found[column.name] = row["mean"]
    return max(found, key=found.__getitem__, default=None)


def stored_examples(db: Database, examples: Relation) -> tuple[Relation, dict[str, int]]:
    """Copies the examples, which a fit reads several times. Also returns their number at each cut-off, in order."""
    table = temporary_table(db, compose("SELECT * FROM {examples} AS source", examples=examples.sql))
    query = qualified(
        "SELECT to_char({as_of}, 'YYYY-MM-DD HH24:MI:SS') AS time, count(*) AS rows FROM {table} "
        "WHERE {outcome} IS NOT NULL GROUP BY {as_of} ORDER BY {as_of}",
        as_of=sql.name(AS_OF),
        outcome=sql.name(OUTCOME),
        table=table,
    )
    counts = {row["time"].removesuffix(" 00:00:00"): row["rows"] for row in db.run(query)}
    return replace(examples, sql=table, kind="r"), counts
