"""Sets the prediction columns of a table's existing rows, which it finds by their key."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ....errors import cardinality_violation, duplicate_column, invalid_column_reference, listing
from ..bridge import Database, Sql, Value, compose, sql
from .columns import equality
from .relations import Relation
from .scoring import TableScoring


def update_key(source: Relation, table: Relation, keep: Sequence[str] | None) -> list[str]:
    """Returns the source's columns by which an update finds its rows."""
    named = [source.column(name).name for name in keep or ()]
    shared = [key for key in table.unique_keys if all(map(source.find, key))]
    keys = [[source.column(name).name for name in key] for key in shared]
    if key := next((key for key in keys if set(key) <= set(named)), None) or named or next(iter(keys), None):
        return key
    if table.unique_keys:
        return [source.column(name, f"It is the key of {table.shown}.").name for name in table.unique_keys[0]]
    if source.primary_key:
        return list(source.primary_key)
    raise invalid_column_reference(
        f"cannot update {table.shown}: it has no key",
        hint='Give it a primary key, or name the columns that identify a row in "keep".',
    )


@dataclass(frozen=True)
class Update:
    """An update of `table` from the scores of `source`, whose `key` columns both have."""

    db: Database
    source: Relation
    table: Relation
    key: Sequence[str]

    def without_foreign(self, columns: Mapping[str, Sql], learned: Sequence[str]) -> dict[str, Sql]:
        """Leaves out the key, and the columns that are named like ours but hold the user's data."""
        table = self.table
        key, used = ({column.name for name in names if (column := table.find(name))} for names in (self.key, learned))
        prediction = table.column("prediction").name
        if prediction in used:
            raise duplicate_column(
                f'cannot update column "{prediction}" of {table.shown}: the model has learned from it',
                hint="Name another output.",
            )
        # A value beside no prediction was not written by pgfit, unless it is the column's default.
        unscored = """SELECT 1 FROM {table} WHERE {prediction} IS NULL AND {column} IS NOT NULL
            AND NOT (SELECT atthasdef FROM pg_attribute WHERE attrelid = $1::oid AND attname = $2) LIMIT 1"""
        names = {"table": table.sql, "prediction": sql.name(prediction)}
        foreign = [
            name
            for name in columns
            if name not in (*key, prediction)
            and (name in used or self.db.read_catalog(unscored, table.oid, name, column=sql.name(name), **names))
        ]
        if foreign:
            self.db.say(f"not updating {listing(foreign)}, whose values are not predictions")
        return {name: value for name, value in columns.items() if name not in (*key, *foreign)}

    def run(self, scoring: TableScoring, scored: Sql, columns: Mapping[str, Sql], values: Sequence[Value]) -> int:
        """`scored` is the subquery of the key and the scores. Returns the number of rows that were updated."""
        db, table, key = self.db, self.table, [self.table.column(name) for name in self.key]
        kept = [compose("scored.kept_{i}", i=i) for i in range(len(key))]
        assignments = (compose("{name} = {value}", name=sql.name(name), value=value) for name, value in columns.items())
        matches = (
            compose("{own} {equals} {kept}", own=sql.name("target", c.name), equals=equality(db, c), kept=value)
            for c, value in zip(key, kept, strict=True)
        )
        parts = {
            "table": table.sql,
            "scored": scored,
            "assignments": sql.join(assignments),
            "matches": sql.join(matches, " AND "),
            "key": sql.join(kept),
            "known": sql.join((compose("{kept} IS NOT NULL", kept=value) for value in kept), " AND "),
        }
        repeats = compose(
            "SELECT ROW({key})::pg_catalog.text AS repeated FROM {rows} AS scored WHERE {known} GROUP BY {key} "
            "HAVING pg_catalog.int8gt(pg_catalog.count(*), 1) LIMIT 1",
            rows=scored if db.greenplum else Sql("scored"),
            **parts,
        )
        if db.greenplum:
            # Its scores are in a table by now, which can be read more than once.
            self._refuse_repeats(next((row["repeated"] for row in db.run(repeats)), None))
            count = "SELECT pg_catalog.count(*) AS updated FROM {table} AS target, {scored} AS scored WHERE {matches}"
            result = db.run(count, **parts)[0]
            update = "UPDATE {table} AS target SET {assignments} FROM {scored} AS scored WHERE {matches}"
            scoring.run(compose(update, **parts), *values)
        else:
            source = self.source
            unique = any(set(own) <= set(self.key) for own in source.unique_keys) and not source.is_inherited
            statement = compose(
                "WITH scored AS {scored}, "
                "updated AS (UPDATE {table} AS target SET {assignments} FROM scored WHERE {matches} RETURNING 1) "
                "SELECT (SELECT pg_catalog.count(*) FROM updated) AS updated, ({repeats}) AS repeated",
                repeats=Sql("NULL::pg_catalog.text") if unique else repeats,
                **parts,
            )
            result = scoring.run(statement, *values)[0]
            self._refuse_repeats(result["repeated"])
        updated: int = result["updated"]
        if updated < scoring.rows:
            db.say(f"{scoring.rows - updated} rows of the source match no row of {table.shown}")
        return updated

    def _refuse_repeats(self, key: str | None) -> None:
        if key is not None:
            raise cardinality_violation(
                "the source has more than one row for a row to update",
                detail=f"The key {listing(self.key)} is {listing([key])} in several.",
                hint="Give a source with one row for each key.",
            )
