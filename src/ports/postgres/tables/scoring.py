"""Scores a relation inside one SQL statement, so that the columns which are only kept never leave the backend.

The statement reads the source once. It feeds each row's features to the coordinator, keeping the row's number and its
kept columns, and then reads the scores back by that number.
"""

from collections.abc import Callable, Sequence
from typing import Protocol, runtime_checkable

import numpy as np

from ....modules.data import Array, Executor, Field, Rows
from ....modules.data.spool import ScratchFile
from ....modules.evaluation.sampling import Drawn
from ..bridge import Database, Row, Sql, Value, compose, sql
from .reading import Packer, unpacked
from .relations import Relation

# Turns rows into a matrix of scores. It must pickle, because on Greenplum it runs on the segments.
ScoreFunction = Callable[[Rows, Executor], Array]

ScoreRows = Callable[[Rows], Array]
_NUMBERS_PER_ANSWER = 1 << 16
# A row with more scores gets them as one array, which is quicker than a call of Python for each.
_MOST_SINGLE_SCORES = 8


@runtime_checkable
class SampledScores(Protocol):
    """A `ScoreFunction` that keeps `samples` of its rows. Those of its copies on segments come back to `elsewhere`."""

    elsewhere: list[Drawn]

    @property
    def samples(self) -> list[Drawn]: ...


class TableScoring(Protocol):
    """A way to score a relation: gives the parts of one statement, and then runs it."""

    @property
    def rows(self) -> int: ...

    def fed(self, keep: Sequence[str]) -> Sql:
        """Returns the FROM item `fed`, which has the columns `kept_0`, `kept_1`, ..."""

    def number(self, index: Sql | int) -> Sql:
        """Returns the expression for one of the scores of a row of `fed`."""

    def run(self, statement: Sql, *values: Value) -> list[Row]: ...


# Takes the relation, its fields, the scorer and the number of scores for each row.
Prepare = Callable[[Relation, Sequence[Field], ScoreFunction, int], TableScoring]


class Scores:
    """The stream that scores what it is fed. `score` turns rows into a matrix with `width` numbers for each."""

    def __init__(self, packer: Packer, score: ScoreRows, width: int, file: ScratchFile) -> None:
        self._packer, self._score, self._width, self._file = packer, score, width, file
        self.rows = 0

    def feed(self, rows: list[bytes]) -> None:
        for part in unpacked(self._packer, rows):
            self._file.append(self._score(part).astype(np.float64))
        self.rows += len(rows)

    def scored(self, place: int) -> tuple[int, bytes]:
        first = place - place % self._width
        return first, self._file.read(8 * first, 8 * (_NUMBERS_PER_ANSWER + self._width))


class RowScoring(Scores):
    """The `TableScoring` for any relation of PostgreSQL."""

    def __init__(
        self, db: Database, relation: Relation, packer: Packer, score: ScoreRows, width: int, file: ScratchFile
    ) -> None:
        super().__init__(packer, score, width, file)
        self._db, self._relation = db, relation

    def fed(self, keep: Sequence[str]) -> Sql:
        place = compose("{place} AS place", place=place_of(self._db.schema, self._packer.expression))
        scores = Sql("")
        if self._width > _MOST_SINGLE_SCORES:
            scores = self._db.compose(
                ", coalesce({schema}._scored_row(pg_catalog.int8mul(place, {width}), {width}), "
                "{schema}._raise()::pg_catalog.int8[]) AS scores",
                width=self._width,
            )
        return compose(
            "(WITH fed AS (SELECT {columns} FROM {source} AS source) "
            "SELECT *{scores} FROM fed WHERE {finished}{once}) AS fed",
            scores=scores,
            once=Sql(" OFFSET 0" if scores.text else ""),
            finished=finished(Sql("fed")),
            columns=sql.join([place, *kept_columns(keep)]),
            source=self._relation.sql,
        )

    def number(self, index: Sql | int) -> Sql:
        if self._width > _MOST_SINGLE_SCORES:
            return self._db.compose("{schema}._float(fed.scores[pg_catalog.int4pl({index}, 1)])", index=index)
        return score_at(self._db.schema, self._width, index)

    def run(self, statement: Sql, *values: Value) -> list[Row]:
        return self._db.run_with(self, statement, *values)


def kept_columns(keep: Sequence[str]) -> list[Sql]:
    return [compose("{column} AS kept_{i}", column=sql.name("source", name), i=i) for i, name in enumerate(keep)]


def place_of(schema: Sql, packed: Sql) -> Sql:
    """Returns the expression that feeds a row to the stream and gives its number."""
    template = "coalesce({schema}._feed({packed}), {schema}._raise()::pg_catalog.int8)"
    return compose(template, schema=schema, packed=packed)


def score_at(schema: Sql, width: int, index: Sql | int) -> Sql:
    return compose(
        "{schema}._float(coalesce("
        "{schema}._scored(pg_catalog.int8pl(pg_catalog.int8mul(fed.place, {width}), {index})), "
        "{schema}._raise()::pg_catalog.int8))",
        schema=schema,
        width=width,
        index=index,
    )


def finished(expression: Sql) -> Sql:
    """Returns a condition that is true, but only after that common table expression has run to its end."""
    return compose("(SELECT pg_catalog.count(*) FROM {expression}) IS NOT NULL", expression=expression)
