"""The table that `predict_table` writes for a pretrained encoder."""

import re
from collections.abc import Sequence

import numpy as np

from .... import errors
from ....errors import UserError, listing
from ....modules.data import Array, Executor, Field, Rows
from ....modules.evaluation.sampling import Drawn
from ....modules.pretrained.backbone import Backbone
from ..bridge import Database, Sql, TableName, compose, sql
from .columns import Column
from .predictions import IfExists, OutputTable
from .relations import Relation, find_table
from .scoring import Prepare

_NAME = "embedding"


class EmbeddingTable(OutputTable):
    """The vectors of one `field` go into the column `into`: by default "embedding", or a table's only vector column."""

    def __init__(
        self,
        db: Database,
        source: Relation,
        output: str,
        keep: Sequence[str] | None,
        if_exists: IfExists,
        scorer: "Embeddings",
        into: str | None,
    ) -> None:
        self._scorer, self._width = scorer, scorer.backbone.width
        existing = find_table(db, TableName.parse(output).sql.text, output)
        vectors = [own.name for own in existing.columns if own.family == "vector"] if existing else []
        self._into = into or (vectors[0] if existing and len(vectors) == 1 and not existing.find(_NAME) else _NAME)
        super().__init__(db, source, output, keep, if_exists, [self._into])
        if existing:
            self._check_columns(existing)
        if into is None and self._into != _NAME:
            db.say(f'writing the vectors into column "{self._into}"')

    def write(self, prepare: Prepare) -> int:
        db, scorer = self._db, self._scorer
        # Compiling an expression for each number would take longer than running them.
        db.without_jit()
        scoring = prepare(self._source, [scorer.field], scorer, 1 + self._width)

        def scored(fed: Sql) -> Sql:
            return compose(
                "(SELECT fed.*, CASE WHEN pg_catalog.float8gt({known}, 0) "
                "THEN ARRAY[{numbers}]::pg_catalog.float4[] END AS vector FROM {fed} OFFSET 0)",
                known=scoring.number(0),
                numbers=sql.join(scoring.number(1 + i) for i in range(self._width)),
                fed=fed,
            )

        # A column that exists casts the array by itself.
        vector = Sql("scored.vector") if self._existing else compose("scored.vector::{type}", type=self._type())
        return self._write(scoring, self._keep, scored, self._kept_columns() | {self._into: vector}, [])

    def _type(self) -> Sql:
        found = self._db.read_catalog(
            "SELECT nspname FROM pg_extension JOIN pg_namespace n ON n.oid = extnamespace "
            "WHERE extname = 'vector' AND has_schema_privilege(n.oid, 'USAGE')"
        )
        if found:
            return compose("{type}({width})", type=sql.name(found[0]["nspname"], "vector"), width=self._width)
        if not self._existing:
            self._db.say(f'column "{self._into}" is of type real[], since this database lacks the extension "vector"')
        return Sql("pg_catalog.float4[]")

    def _check_columns(self, table: Relation) -> None:
        if missing := [name for name in (*self._keep, self._into) if not table.find(name)]:
            add = f"ALTER TABLE {table.text} ADD {sql.name(self._into).text} {self._type().text}"
            raise errors.undefined_column(
                f"table {table.shown} has no column {listing(missing)}",
                hint=f'Run {add}, or name another column in the option "into".'
                if missing == [self._into]
                else 'Add what is missing, choose other columns with "keep", or name a new table.',
            )
        column = table.column(self._into)
        if table.oid == self._source.oid and column.name in (self._scorer.field.name, *self._keep):
            raise errors.duplicate_column(
                f'cannot update column "{column.name}" of {table.shown}: the vectors come from it',
                hint='Name another column in the option "into".',
            )
        stated = re.search(r"\(([0-9]+)\)$", column.type)
        is_floats = column.family == "array" and column.base in ("real", "double precision")
        if not is_floats and (column.family != "vector" or (stated and int(stated[1]) != self._width)):
            raise errors.datatype_mismatch(
                f'column "{column.name}" of {table.shown} is of type {column.type}',
                detail=f"The encoder gives vectors of {self._width} numbers.",
                hint=f'Make it vector({self._width}) or real[], or name another column in the option "into".',
            )


class Embeddings:
    """The `SampledScores` of an encoder. A row's first score is 0 for NULL. Its samples count the cut texts."""

    def __init__(self, backbone: Backbone, field: Field, prefix: str | None) -> None:
        self.backbone, self.field, self._prefix, self._cut = backbone, field, prefix, 0
        self.elsewhere: list[Drawn] = []

    @property
    def samples(self) -> list[Drawn]:
        return [(self._cut, None), *self.elsewhere]

    def __call__(self, rows: Rows, executor: Executor) -> Array:
        column = rows.categorical(self.field).compact()
        known = [place for place, value in enumerate(column.values) if value is not None]
        scores = np.zeros((len(column.values), 1 + self.backbone.width), np.float32)
        scores[known, 1:], cut = self.backbone.embed([column.values[place] for place in known], self._prefix)
        scores[known, 0] = 1
        self._cut += int(np.bincount(column.codes)[known] @ cut)
        return np.asarray(scores[column.codes])


def input_field(source: Relation, backbone: Backbone, named: str | None) -> Field:
    """Returns the column to embed: the one that is named, or else the only one that the encoder could read."""
    if named is not None:
        return encoded_field(source.column(named), backbone)
    skipped = {*source.primary_key, *source.identifiers, *source.hidden}
    suitable = [own for own in source.columns if _suits(own, backbone) and own.base != "uuid" and not own.structured]
    suitable = [own for own in suitable if own.name not in skipped] or suitable
    suitable = [own for own in suitable if own.family != "array"] or suitable
    if len(suitable) != 1:
        raise UserError(
            f"{source.shown} has {'several columns' if suitable else 'no column'} of {backbone.reads}s to embed",
            detail=f"They are {listing(own.name for own in suitable)}." if suitable else "",
            hint='Name one in the option "column".',
        )
    return encoded_field(suitable[0], backbone)


def encoded_field(column: Column, backbone: Backbone) -> Field:
    if not _suits(column, backbone):
        raise errors.datatype_mismatch(
            f'column "{column.name}" is of type {column.type}, but the encoder reads {backbone.reads}s',
            hint="A text is any string or JSON, and an image is a bytea or an array of numbers.",
        )
    return Field(column.name, "json" if column.structured else backbone.reads)


def _suits(column: Column, backbone: Backbone) -> bool:
    if backbone.reads == "text":
        return column.family == "text" or column.structured
    return column.family in ("bytea", "array") and not column.structured
