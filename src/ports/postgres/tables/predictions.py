"""The table that `predict_table` writes."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from ....errors import (
    CARDINALITY_VIOLATION,
    DATATYPE_MISMATCH,
    DUPLICATE_COLUMN,
    DUPLICATE_TABLE,
    INVALID_COLUMN_REFERENCE,
    UNDEFINED_COLUMN,
    WRONG_OBJECT_TYPE,
    UserError,
    listing,
)
from ....modules.data.rows import Array, Rows
from ....modules.data.sources import Executor
from ....modules.features.targets.base import Classification, Regression
from ....modules.model.predictor import Predictor
from ..bridge import sql
from ..bridge.database import Database, Value
from ..bridge.link import DatabaseError
from ..bridge.names import TableName
from ..bridge.sql import Sql, compose
from .columns import FIRST_USER_OID, Column, classify, equality, money_unit, type_sql
from .relations import Relation, find_table, resolve
from .replacing import UPDATE_HINT, ReplaceGuard
from .scoring import Prepare, TableScoring, finished

IfExists = Literal["error", "replace", "append", "update"]

PREDICTION_COLUMNS = ("prediction", "confidence", "probability", "model_version")
_MODIFIER = re.compile(r"\([-0-9,]+\)")
_WHOLE_NUMERIC = re.compile(r"numeric\([0-9]+,(0|-[0-9]+)\)")


class PredictionTable:
    """The output of one call. Making one checks the names, and writes nothing."""

    def __init__(
        self,
        db: Database,
        source: str,
        output: str,
        keep: Sequence[str] | None,
        if_exists: IfExists,
        predictor: Predictor,
    ) -> None:
        self._db, self._predictor, self._target = db, predictor, predictor.target
        self._name = TableName.parse(output)
        self._existing = existing = find_table(db, self._name.sql.text, output)
        self._updates = bool(existing) and if_exists == "update"
        self._replacement = ReplaceGuard(db, existing) if existing and if_exists == "replace" else None
        self._source = resolve(db, source)
        self._own = ["prediction", "model_version"]
        if isinstance(self._target, Classification):
            self._own[1:1] = ["confidence"] if self._target.positive is None else ["confidence", "probability"]
        if existing:
            self._check_writable(existing, if_exists)
        self._keep = self._key(existing, keep) if existing and self._updates else self._kept(keep)
        if existing:
            self._check_columns(existing)

    def write(self, version: int, prepare: Prepare) -> int:
        """Returns the number of rows that were written."""
        db, table, predictor = self._db, self._existing, self._predictor
        width = 2 if isinstance(self._target, Classification) and self._target.positive is None else 1
        scoring = prepare(self._source, predictor.encoding.fields, partial(_numbers, predictor), width)
        columns, values = self._columns(version)
        if table is None:
            statement = compose(
                "CREATE TABLE {table} ({names}) AS SELECT {values} FROM {scored} AS scored{spread}",
                table=self._name.sql,
                names=sql.names(columns),
                values=sql.join(columns.values()),
                scored=_scored(scoring, scoring.fed(self._keep), width),
                spread=db.spread,
            )
            scoring.run(statement, *values)
            _give_replica_identity(db, self._name.sql)
            return scoring.rows
        columns = {column.name: value for name, value in columns.items() if (column := table.find(name))}
        if self._updates:
            return self._update(table, scoring, width, columns, values)
        if self._replacement:
            self._replacement.check(self._source, [*columns, *PREDICTION_COLUMNS])
            _give_replica_identity(db, table.sql)
        fed, before = scoring.fed(self._keep), Sql("")
        if self._replacement and db.greenplum:
            # It allows one write to a statement, and `fed` has already read the source.
            db.run(compose("DELETE FROM {table}", table=table.sql))
        elif self._replacement:
            before = compose("WITH gone AS (DELETE FROM {table} RETURNING 1) ", table=table.sql)
            fed = compose("{fed} WHERE {finished}", fed=fed, finished=finished(Sql("gone")))
        statement = compose(
            "{before}INSERT INTO {table} ({names}) SELECT {values} FROM {scored} AS scored",
            before=before,
            table=table.sql,
            names=sql.names(columns),
            values=sql.join(columns.values()),
            scored=_scored(scoring, fed, width),
        )
        scoring.run(statement, *values)
        if self._replacement:
            self._replacement.confirm(self._source)
        return scoring.rows

    def _update(
        self, table: Relation, scoring: TableScoring, width: int, columns: dict[str, Sql], values: list[Value]
    ) -> int:
        db, key = self._db, [table.column(name) for name in self._keep]
        left_alone = {*(column.name for column in key), *self._foreign_columns(table)}
        _give_replica_identity(db, table.sql)
        kept = [compose("scored.kept_{i}", i=i) for i in range(len(key))]
        parts = {
            "table": table.sql,
            "scored": _scored(scoring, scoring.fed(self._keep), width),
            "assignments": sql.join(
                compose("{name} = {value}", name=sql.name(name), value=value)
                for name, value in columns.items()
                if name not in left_alone
            ),
            "matches": sql.join(
                (
                    compose("{own} {equals} {kept}", own=sql.name("target", c.name), equals=equality(db, c), kept=value)
                    for c, value in zip(key, kept, strict=True)
                ),
                " AND ",
            ),
            "key": sql.join(kept),
            "known": sql.join((compose("{kept} IS NOT NULL", kept=value) for value in kept), " AND "),
        }
        repeats = compose(
            "SELECT ROW({key})::pg_catalog.text AS repeated FROM {rows} AS scored WHERE {known} GROUP BY {key} "
            "HAVING pg_catalog.int8gt(pg_catalog.count(*), 1) LIMIT 1",
            rows=parts["scored"] if db.greenplum else Sql("scored"),
            **parts,
        )
        if db.greenplum:
            # Its scores are in a table by now, which can be read more than once.
            self._refuse_repeats(next((row["repeated"] for row in db.run(repeats)), None))
            count = "SELECT pg_catalog.count(*) AS updated FROM {table} AS target, {scored} AS scored WHERE {matches}"
            result = db.run(compose(count, **parts))[0]
            update = "UPDATE {table} AS target SET {assignments} FROM {scored} AS scored WHERE {matches}"
            scoring.run(compose(update, **parts), *values)
        else:
            source = self._source
            unique = any(set(own) <= set(self._keep) for own in source.unique_keys) and not source.is_inherited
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
            raise UserError(
                "the source has more than one row for a row to update",
                sqlstate=CARDINALITY_VIOLATION,
                detail=f"The key {listing(self._keep)} is {listing([key])} in several.",
                hint="Give a source with one row for each key.",
            )

    def _foreign_columns(self, table: Relation) -> list[str]:
        """Returns the columns that are named like ours but hold the user's data, and refuses such a `prediction`."""
        used = [field.name for field in (*self._predictor.encoding.fields, self._target.field)]
        learned = {column.name for name in used if (column := table.find(name))}
        prediction = table.column("prediction").name
        if prediction in learned:
            raise UserError(
                f'cannot update column "{prediction}" of {table.shown}: the model has learned from it',
                sqlstate=DUPLICATE_COLUMN,
                hint="Name another output.",
            )
        # A value beside no prediction was not written by pgfit, unless it is the column's default.
        unscored = """SELECT 1 FROM {table} WHERE {prediction} IS NULL AND {column} IS NOT NULL
            AND NOT (SELECT atthasdef FROM pg_attribute WHERE attrelid = $1::oid AND attname = $2) LIMIT 1"""
        others = [column.name for name in self._own[1:] if (column := table.find(name))]
        names = {"table": table.sql, "prediction": sql.name(prediction)}
        foreign = [
            name
            for name in others
            if name in learned or self._db.read_catalog(unscored, table.oid, name, column=sql.name(name), **names)
        ]
        if foreign:
            self._db.say(f"not updating {listing(foreign)}, whose values are not predictions")
        return foreign

    def _columns(self, version: int) -> tuple[dict[str, Sql], list[Value]]:
        columns = {name: compose("scored.kept_{i}", i=i) for i, name in enumerate(self._keep)}
        target, type = self._target, self._type()
        if isinstance(target, Regression):
            columns["prediction"] = self._quantity(target, type)
            return columns | {"model_version": compose("{version}", version=version)}, []
        if target.positive is None:
            label, measures = Sql("($1)[scored.number_0::pg_catalog.int4]"), {"confidence": Sql("scored.number_1")}
        else:
            either = "CASE WHEN pg_catalog.float8ge(scored.number_0, $2) THEN {positive} ELSE {negative} END"
            place = compose(either, positive=target.positive + 1, negative=2 - target.positive)
            label = compose("($1)[{place}]", place=place)
            confidence = compose(
                either, positive=Sql("scored.number_0"), negative=Sql("pg_catalog.float8mi(1, scored.number_0)")
            )
            measures = {"confidence": confidence, "probability": Sql("scored.number_0")}
        plain = type.family in ("integer", "float", "numeric", "boolean", "text")
        columns["prediction"] = compose(
            "{label}::{type}" if plain else "{schema}._cast({label}, NULL::{type})",
            schema=self._db.schema,
            label=label,
            type=type_sql(self._db, type.type),
        )
        columns |= measures | {"model_version": compose("{version}", version=version)}
        return columns, [target.labels, float(target.threshold)]

    def _quantity(self, target: Regression, type: Column) -> Sql:
        existing = self._existing and self._existing.find("prediction")
        if existing and existing.family == "money":
            return compose(
                "pg_catalog.flt8_mul_cash(scored.number_0, {unit})", unit=money_unit(self._db.schema, target.reading)
            )
        if existing and existing.family == "text":
            return compose("{schema}._text(scored.number_0)", schema=self._db.schema)
        # Any narrower type would round. `numeric` stays, since functions such as round(x, 2) take nothing else.
        return Sql("scored.number_0::pg_catalog.numeric" if type.family == "numeric" else "scored.number_0")

    def _type(self) -> Column:
        """Returns the target's type, or a plainer one if that is gone, out of reach, or could run another's code.

        A domain's constraints and a type's casts are its owner's to choose, and would run with the caller's rights.
        """
        text = Column(name="prediction", family="text", type="pg_catalog.text", base="pg_catalog.text", base_oid=0)
        try:
            (found,) = self._db.read_catalog(
                """SELECT t.oid::bigint AS oid, pg_has_role(typowner, current_user, 'MEMBER')
                    OR typtype = 'e' AND NOT EXISTS (SELECT 1 FROM pg_cast WHERE casttarget = t.oid) AS safe
                FROM pg_type t WHERE t.oid = $1::regtype""",
                self._target.type,
            )
        except DatabaseError:
            return text
        (column,) = classify(self._db, [("prediction", found["oid"], -1)])
        if found["safe"]:
            # Unlike the OID, the stored name has the modifier. An import may have spelt it in any way.
            stored = self._target.type
            return replace(column, type=stored) if _MODIFIER.sub("", stored) == column.base else column
        plain = column.base_oid < FIRST_USER_OID and column.family not in ("array", "other")
        return (
            replace(column, type="pg_catalog.bpchar" if column.base == "character" else column.base) if plain else text
        )

    def _kept(self, keep: Sequence[str] | None) -> list[str]:
        source = self._source
        if keep is None:
            names = source.primary_key or [column.name for column in source.columns]
            if clashes := [name for name in names if name in self._own]:
                self._db.say(
                    f"not keeping {listing(clashes)} of the source: the output has columns of its own so named"
                )
            return [name for name in names if name not in self._own and name not in source.hidden]
        names = list(dict.fromkeys(source.column(name).name for name in keep))
        if clashes := [name for name in names if name in self._own]:
            raise UserError(
                f'column "{clashes[0]}" cannot be kept: the output has its own of that name',
                sqlstate=DUPLICATE_COLUMN,
                hint="Rename it in a query, and give that query as the source.",
            )
        return names

    def _key(self, table: Relation, keep: Sequence[str] | None) -> list[str]:
        """Returns the source's columns by which an update finds its rows."""
        source = self._source
        named = [source.column(name).name for name in keep or ()]
        shared = [key for key in table.unique_keys if all(map(source.find, key))]
        keys = [[source.column(name).name for name in key] for key in shared]
        if key := next((key for key in keys if set(key) <= set(named)), None) or named or next(iter(keys), None):
            return key
        if table.unique_keys:
            wanted = table.unique_keys[0]
            return [source.column(name, f"It is the key of {table.shown}.").name for name in wanted]
        if source.primary_key:
            return list(source.primary_key)
        raise UserError(
            f"cannot update {table.shown}: it has no key",
            sqlstate=INVALID_COLUMN_REFERENCE,
            hint='Give it a primary key, or name the columns that identify a row in "keep".',
        )

    def _check_writable(self, table: Relation, if_exists: IfExists) -> None:
        if if_exists == "error":
            raise UserError(
                f"relation {table.shown} already exists",
                sqlstate=DUPLICATE_TABLE,
                hint=f'{UPDATE_HINT} For a table of nothing but predictions there are also "replace" and "append".',
            )
        if table.kind not in ("r", "p"):
            raise UserError(
                f"cannot write into {table.shown}: it is not a table",
                sqlstate=WRONG_OBJECT_TYPE,
                hint="Name another output.",
            )
        if table.oid == self._source.oid and if_exists != "update":
            raise UserError(
                f"cannot write into {table.shown}: it is the source", sqlstate=WRONG_OBJECT_TYPE, hint=UPDATE_HINT
            )

    def _check_columns(self, table: Relation) -> None:
        regression = isinstance(self._target, Regression)
        if missing := [name for name in (*self._keep, "prediction") if not table.find(name)]:
            add = f"ALTER TABLE {table.text} ADD prediction {'float8' if regression else self._target.type}"
            raise UserError(
                f"table {table.shown} has no column {listing(missing)}",
                sqlstate=UNDEFINED_COLUMN,
                detail=f"The predictions come with the columns {listing([*self._keep, *self._own], 30)}.",
                hint=f"Run {add}, or name a new table."
                if missing == ["prediction"]
                else 'Add what is missing, choose other columns with "keep", or name a new table.',
            )
        column = table.column("prediction")
        if regression and (column.family == "integer" or _WHOLE_NUMERIC.fullmatch(column.type)):
            raise UserError(
                f'column "{column.name}" of {table.shown} is of type {column.type}, which would round the predictions',
                sqlstate=DATATYPE_MISMATCH,
                hint=f"Run ALTER TABLE {table.text} ALTER {sql.name(column.name).text} TYPE float8.",
            )


def _scored(scoring: TableScoring, fed: Sql, width: int) -> Sql:
    """Returns the subquery of the kept columns and the scores `number_0`, `number_1`, ..."""
    numbers = sql.join(compose("{number} AS number_{i}", number=scoring.number(i), i=i) for i in range(width))
    return compose("(SELECT fed.*, {numbers} FROM {fed} OFFSET 0)", numbers=numbers, fed=fed)


def _give_replica_identity(db: Database, table: Sql) -> None:
    """PostgreSQL refuses to delete or update the rows of a published table that has no key, unless it has this."""
    if db.greenplum:
        return
    oid = db.run(Sql("SELECT $1::pg_catalog.regclass::pg_catalog.oid::pg_catalog.int8 AS oid"), table.text)[0]["oid"]
    for row in db.read_catalog(
        """SELECT nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        WHERE c.oid IN (SELECT $1::oid UNION SELECT relid FROM pg_partition_tree($1::oid))
            AND relkind = 'r' AND relpersistence = 'p' AND relreplident = 'd' AND pg_has_role(relowner, 'USAGE')
            AND NOT EXISTS (SELECT 1 FROM pg_index WHERE indrelid = c.oid AND indisprimary AND indimmediate)
            AND EXISTS (SELECT 1 FROM pg_publication p, pg_get_publication_tables(pubname::text) t
                        WHERE (pubupdate OR pubdelete) AND t.relid IN (c.oid, pg_partition_root(c.oid)))""",
        oid,
    ):
        db.run(compose("ALTER TABLE {table} REPLICA IDENTITY FULL", table=sql.name(row["nspname"], row["relname"])))


def _numbers(predictor: Predictor, rows: Rows, executor: Executor) -> Array:
    """Gives the value; or, of two classes, the positive one's probability; or the class and its probability."""
    predictions, target = predictor.predict(rows, executor), predictor.target
    if isinstance(target, Regression):
        return predictions
    if target.positive is not None:
        return predictions[:, target.positive]
    return np.stack([target.decide(predictions) + 1, predictions.max(axis=1)], axis=1)
