"""The table that `predict_table` writes."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal, LiteralString

import numpy as np

from .... import errors
from ....errors import listing
from ....modules.data import Array, Executor, Rows
from ....modules.evaluation.sampling import Drawn, Reservoir
from ....modules.features.targets.base import OutputColumn
from ....modules.model import Predictor
from ..bridge import Database, DatabaseError, Sql, TableName, Value, compose, sql
from .columns import FIRST_USER_OID, Column, classify, money_unit, type_sql
from .reasons import NAME as REASONS
from .reasons import ReasonsColumn
from .relations import Relation, find_table
from .replacing import UPDATE_HINT, ReplaceGuard
from .scoring import Prepare, TableScoring, finished
from .updating import Update, update_key

IfExists = Literal["error", "replace", "append", "update"]

PREDICTION_COLUMNS = ("prediction", "confidence", "probability", "model_version")
_QUANTILE = re.compile(r"quantile_[0-9]{2,}")
_MODIFIER = re.compile(r"\([-0-9,]+\)")
_WHOLE_NUMERIC = re.compile(r"numeric\([0-9]+,(0|-[0-9]+)\)")


class OutputTable:
    """The output of one call: the kept columns, and its `own`. Making one checks the names, and writes nothing."""

    def __init__(
        self,
        db: Database,
        source: Relation,
        output: str,
        keep: Sequence[str] | None,
        if_exists: IfExists,
        own: list[str],
    ) -> None:
        self._db, self._source, self._own, self._name = db, source, own, TableName.parse(output)
        self._existing = existing = find_table(db, self._name.sql.text, output)
        self._updates = bool(existing) and if_exists == "update"
        self._replacement = ReplaceGuard(db, existing) if existing and if_exists == "replace" else None
        if existing:
            self._check_writable(existing, if_exists)
        self._keep = update_key(self._source, existing, keep) if existing and self._updates else self._kept(keep)

    def _write(
        self,
        scoring: TableScoring,
        kept: Sequence[str],
        scored: Callable[[Sql], Sql],
        columns: dict[str, Sql],
        values: Sequence[Value],
    ) -> int:
        """`scored` makes of the fed rows the subquery that the `columns` refer to. Returns the number of rows."""
        db, table = self._db, self._existing
        if table is None:
            statement = db.compose(
                "CREATE TABLE {table} ({names}) AS SELECT {values} FROM {scored} AS scored{distributed}",
                table=self._name.sql,
                names=sql.names(columns),
                values=sql.join(columns.values()),
                scored=scored(scoring.fed(kept)),
            )
            scoring.run(statement, *values)
            give_replica_identity(db, self._name.sql)
            return scoring.rows
        columns = {column.name: value for name, value in columns.items() if (column := table.find(name))}
        if self._updates:
            update = Update(db, self._source, table, self._keep)
            columns = self._updated(update, columns)
            give_replica_identity(db, table.sql)
            return update.run(scoring, scored(scoring.fed(kept)), columns, values)
        if self._replacement:
            self._replacement.check(self._source, [*columns, *prediction_columns(table)])
            give_replica_identity(db, table.sql)
        fed, before = scoring.fed(kept), Sql("")
        if self._replacement and db.greenplum:
            # It allows one write to a statement, and `fed` has already read the source.
            db.run("DELETE FROM {table}", table=table.sql)
        elif self._replacement:
            before = compose("WITH gone AS (DELETE FROM {table} RETURNING 1) ", table=table.sql)
            fed = compose("{fed} WHERE {finished}", fed=fed, finished=finished(Sql("gone")))
        statement = compose(
            "{before}INSERT INTO {table} ({names}) SELECT {values} FROM {scored} AS scored",
            before=before,
            table=table.sql,
            names=sql.names(columns),
            values=sql.join(columns.values()),
            scored=scored(fed),
        )
        scoring.run(statement, *values)
        if self._replacement:
            self._replacement.confirm(self._source)
        return scoring.rows

    def _kept_columns(self) -> dict[str, Sql]:
        return {name: compose("scored.kept_{i}", i=i) for i, name in enumerate(self._keep)}

    def _updated(self, update: Update, columns: dict[str, Sql]) -> dict[str, Sql]:
        """Returns the columns that an update sets."""
        key = {update.table.column(name).name for name in update.key}
        return {name: value for name, value in columns.items() if name not in key}

    def _kept(self, keep: Sequence[str] | None) -> list[str]:
        source = self._source
        if keep is None:
            names = source.primary_key or [own.name for own in source.columns if own.name not in source.computed]
            if clashes := [name for name in names if name in self._own]:
                self._db.say(
                    f"not keeping {listing(clashes)} of the source: the output has columns of its own so named"
                )
            return [name for name in names if name not in self._own and name not in source.hidden]
        names = list(dict.fromkeys(source.column(name).name for name in keep))
        if clashes := [name for name in names if name in self._own]:
            raise errors.duplicate_column(
                f'column "{clashes[0]}" cannot be kept: the output has its own of that name',
                hint="Rename it in a query, and give that query as the source.",
            )
        return names

    def _check_writable(self, table: Relation, if_exists: IfExists) -> None:
        if if_exists == "error":
            raise errors.duplicate_table(
                f"relation {table.shown} already exists",
                hint=f'{UPDATE_HINT} For a table of nothing but predictions there are also "replace" and "append".',
            )
        if table.kind not in ("r", "p"):
            raise errors.wrong_object_type(
                f"cannot write into {table.shown}: it is not a table", hint="Name another output."
            )
        if table.oid == self._source.oid and if_exists != "update":
            raise errors.wrong_object_type(f"cannot write into {table.shown}: it is the source", hint=UPDATE_HINT)


class PredictionTable(OutputTable):
    """The output of a model's predictions."""

    def __init__(
        self,
        db: Database,
        source: Relation,
        output: str,
        keep: Sequence[str] | None,
        if_exists: IfExists,
        predictor: Predictor,
        reasons: ReasonsColumn | None = None,
        quantiles: Sequence[float] = (),
    ) -> None:
        self._predictor, self._target, self._reasons = predictor, predictor.target, reasons
        self._scorer = _Scorer(predictor, reasons, quantiles)
        first = 1 + max(column.score for column in self._target.output_columns)
        self._quantiles = [OutputColumn(_quantile_name(q), i, is_value=True) for i, q in enumerate(quantiles, first)]
        self._outputs, self._width = [*self._target.output_columns, *self._quantiles], first + len(quantiles)
        own = [*(column.name for column in self._outputs), *[REASONS] * bool(reasons), "model_version"]
        super().__init__(db, source, output, keep, if_exists, own)
        if self._existing:
            self._check_columns(self._existing)

    @property
    def samples(self) -> list[Drawn]:
        """A sample of the rows that each shard has scored."""
        return self._scorer.samples

    def write(self, version: int, prepare: Prepare) -> int:
        """Returns the number of rows that were written."""
        width, kept = self._width, self._keep
        if reasons := self._reasons:
            width, kept = width + 2 * reasons.count, [*kept, *reasons.shown(self._source).values()]
        scoring = prepare(self._source, self._predictor.encoding.fields, self._scorer, width)
        return self._write(scoring, kept, lambda fed: _scored(scoring, fed, width), *self._columns(version))

    def _updated(self, update: Update, columns: dict[str, Sql]) -> dict[str, Sql]:
        return update.without_foreign(
            columns, [own.name for own in (*self._predictor.encoding.fields, self._target.field)]
        )

    def _columns(self, version: int) -> tuple[dict[str, Sql], list[Value]]:
        """Returns the expression for each column of the output, and the values that they refer to."""
        columns = self._kept_columns()
        values: list[Value] = []

        def bound(value: Value) -> Sql:
            values.append(value)
            return compose("${place}", place=len(values))

        for column in self._outputs:
            score = compose("scored.number_{i}", i=column.score)
            if column.threshold is not None:
                score = compose(
                    "CASE WHEN pg_catalog.float8ge({score}, {threshold}) THEN {above} ELSE {below} END",
                    score=score,
                    threshold=bound(column.threshold),
                    above=2 if column.labels else score,
                    below=1 if column.labels else compose("pg_catalog.float8mi(1, {score})", score=score),
                )
            if column.labels:
                label = compose("({labels})[({score})::pg_catalog.int4]", labels=bound(column.labels), score=score)
                score = self._label(label)
            columns[column.name] = self._value(column.name, score) if column.is_value else score
        if self._reasons:
            columns[REASONS] = self._reasons.expression(self._source, len(self._keep), self._width, bound)
        return columns | {"model_version": compose("{version}", version=version)}, values

    def _label(self, text: Sql) -> Sql:
        type = self._type()
        plain = type.family in ("integer", "float", "numeric", "boolean", "text")
        template: LiteralString = "{label}::{type}" if plain else "{schema}._cast({label}, NULL::{type})"
        return self._db.compose(template, label=text, type=type_sql(self._db, type.type))

    def _value(self, name: str, score: Sql) -> Sql:
        schema, existing = self._db.schema, self._existing and self._existing.find(name)
        if existing and existing.family == "money":
            unit = money_unit(schema, self._target.field.reading)
            return compose("pg_catalog.flt8_mul_cash({score}, {unit})", score=score, unit=unit)
        if existing and existing.family == "text":
            return compose("{schema}._text({score})", schema=schema, score=score)
        # Any narrower type would round. `numeric` stays, since functions such as round(x, 2) take nothing else.
        return compose("{score}::pg_catalog.numeric", score=score) if self._type().family == "numeric" else score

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
        base = "pg_catalog.bpchar" if column.base == "character" else column.base
        return replace(column, type=base) if plain else text

    def _check_columns(self, table: Relation) -> None:
        is_value = self._target.output_columns[0].is_value
        if missing := [name for name in (*self._keep, "prediction") if not table.find(name)]:
            add = f"ALTER TABLE {table.text} ADD prediction {'float8' if is_value else self._target.type}"
            raise errors.undefined_column(
                f"table {table.shown} has no column {listing(missing)}",
                detail=f"The predictions come with the columns {listing([*self._keep, *self._own], 30)}.",
                hint=f"Run {add}, or name a new table."
                if missing == ["prediction"]
                else 'Add what is missing, choose other columns with "keep", or name a new table.',
            )
        asked = {own.name: "float8" for own in self._quantiles} | ({REASONS: "jsonb"} if self._reasons else {})
        if name := next((name for name in asked if not table.find(name)), None):
            raise errors.undefined_column(
                f'table {table.shown} has no column "{name}"',
                hint=f"Run ALTER TABLE {table.text} ADD {name} {asked[name]}, or name a new table.",
            )
        for column in filter(None, (table.find(own.name) for own in self._outputs if own.is_value)):
            if column.family == "integer" or _WHOLE_NUMERIC.fullmatch(column.type):
                raise errors.datatype_mismatch(
                    f'column "{column.name}" of {table.shown} is of type {column.type}, '
                    "which would round the predictions",
                    hint=f"Run ALTER TABLE {table.text} ALTER {sql.name(column.name).text} TYPE float8.",
                )


def prediction_columns(table: Relation) -> list[str]:
    """Returns the names of the columns that `predict_table` may have written into a table."""
    reasons = table.find(REASONS)
    quantiles = [column.name for column in table.columns if _QUANTILE.fullmatch(column.name)]
    return [*PREDICTION_COLUMNS, *quantiles, *[REASONS] * bool(reasons and reasons.base == "jsonb")]


def _quantile_name(share: float) -> str:
    """0.05 is "quantile_05", 0.5 "quantile_50" and 0.975 "quantile_975"."""
    return f"quantile_{np.format_float_positional(share)[2:]:0<2}"


def _scored(scoring: TableScoring, fed: Sql, width: int) -> Sql:
    """Returns the subquery of the kept columns and the scores `number_0`, `number_1`, ..."""
    numbers = sql.join(compose("{number} AS number_{i}", number=scoring.number(i), i=i) for i in range(width))
    return compose("(SELECT fed.*, {numbers} FROM {fed} OFFSET 0)", numbers=numbers, fed=fed)


def give_replica_identity(db: Database, table: Sql) -> None:
    """PostgreSQL refuses to delete or update the rows of a published table that has no key, unless it has this."""
    if db.greenplum:
        return
    oid = db.run("SELECT $1::pg_catalog.regclass::pg_catalog.oid::pg_catalog.int8 AS oid", table.text)[0]["oid"]
    for row in db.read_catalog(
        """SELECT nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        WHERE c.oid IN (SELECT $1::oid UNION SELECT relid FROM pg_partition_tree($1::oid))
            AND relkind = 'r' AND relpersistence = 'p' AND relreplident = 'd' AND pg_has_role(relowner, 'USAGE')
            AND NOT EXISTS (SELECT 1 FROM pg_index WHERE indrelid = c.oid AND indisprimary AND indimmediate)
            AND EXISTS (SELECT 1 FROM pg_publication p, pg_get_publication_tables(pubname::text) t
                        WHERE (pubupdate OR pubdelete) AND t.relid IN (c.oid, pg_partition_root(c.oid)))""",
        oid,
    ):
        db.run("ALTER TABLE {table} REPLICA IDENTITY FULL", table=sql.name(row["nspname"], row["relname"]))


class _Scorer:
    """The `SampledScores` of `predict_table`."""

    def __init__(self, predictor: Predictor, reasons: ReasonsColumn | None, quantiles: Sequence[float]) -> None:
        self._predictor, self._reasons, self._quantiles = predictor, reasons, quantiles
        self._reservoir = Reservoir.in_passing(predictor)
        self.elsewhere: list[Drawn] = []

    @property
    def samples(self) -> list[Drawn]:
        return [self._reservoir.drawn(), *self.elsewhere]

    def __call__(self, rows: Rows, executor: Executor) -> Array:
        self._reservoir.add(rows)
        predictions = self._predictor.predict(rows, executor)
        scores = self._predictor.target.table_scores(predictions)
        if self._quantiles:
            scores = np.column_stack([scores, self._predictor.quantiles(rows, executor, self._quantiles)])
        if not (column := self._reasons):
            return scores
        return np.column_stack([scores, column.reasons.largest(rows, predictions, column.count, executor)])
