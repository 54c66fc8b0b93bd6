"""Scores a relation on the segments.

A statement that sends its rows on to another segment reads them in a backend that does not have the model. So the rows
are first copied to a temporary table, and scored into a second one with the same distribution.
"""

import uuid
from collections.abc import Sequence

from ..postgres.bridge import Row, Sql, Value, compose, sql
from ..postgres.tables.reading import Packer
from ..postgres.tables.relations import Relation
from ..postgres.tables.scoring import SampledScores, ScoreFunction, kept_columns, place_of, score_at
from .dispatcher import Dispatcher, distribution_keys, random_index, round_robin_key
from .messages import Task


class SegmentScoring:
    """The `TableScoring` of Greenplum. All the work is done in `fed`."""

    def __init__(
        self, segments: Dispatcher, relation: Relation, packer: Packer, scorer: ScoreFunction, width: int
    ) -> None:
        self._segments, self._db, self._relation = segments, segments.db, relation
        self._packer, self._scorer, self._width = packer, scorer, width
        self._staged, self._scored = (sql.name("pg_temp", f"pgfit_{uuid.uuid4().hex}") for _ in range(2))
        self.rows = 0

    def fed(self, keep: Sequence[str]) -> Sql:
        kept = [compose("kept_{i}", i=i) for i in range(len(keep))]
        with self._segments.without_orca():
            self._stage(keep, kept)
            self._segments.broadcast(Task("score", (self._packer, self._scorer, self._width)))
            self._score(kept)
        self.rows = sum(self._segments.broadcast(Task("finish"), after_rows=True))
        for complaints in self._segments.broadcast(Task("complaints")):
            complaints.repeat()
        if isinstance(self._scorer, SampledScores):
            self._scorer.elsewhere = [own for found in self._segments.broadcast(Task("samples")) for own in found]
        self._db.run("DROP TABLE {staged}", staged=self._staged)
        return compose("{scored} AS fed", scored=self._scored)

    def number(self, index: Sql | int) -> Sql:
        return compose("fed.numbers[pg_catalog.int4pl(({index})::pg_catalog.int4, 1)]", index=index)

    def run(self, statement: Sql, *values: Value) -> list[Row]:
        rows = self._db.run(statement, *values)
        self._db.run("DROP TABLE {scored}", scored=self._scored)
        return rows

    def _stage(self, keep: Sequence[str], kept: Sequence[Sql]) -> None:
        """Copies each row within its segment or, if all come from one place, to any."""
        source, contents = self._relation.sql, self._segments.contents
        if self._segments.is_distributed(compose("SELECT 1 FROM {source} AS source", source=source)):
            segment = Sql("pg_catalog.gp_execution_segment() AS segment")
        else:
            segment = compose("{segment} AS segment", segment=random_index(len(contents)))
        self._db.run(
            "CREATE TABLE {staged} AS SELECT {home} AS home, {kept} "
            "FROM (SELECT {columns}, {packed} AS packed FROM {source} AS source OFFSET 0) AS found "
            "DISTRIBUTED BY (home)",
            staged=self._staged,
            home=round_robin_key(distribution_keys(self._db, contents), Sql("greatest(segment, 0)")),
            kept=sql.join([*kept, Sql("packed")]),
            columns=sql.join([segment, *kept_columns(keep)]),
            packed=self._packer.expression,
            source=source,
        )

    def _score(self, kept: Sequence[Sql]) -> None:
        schema = self._db.schema
        # The window's sort lets all the rows be fed, in large chunks, before the first score is asked for.
        self._db.run(
            """CREATE TABLE {scored} AS SELECT {columns}, place, ARRAY[{numbers}] AS numbers
            FROM (SELECT *, pg_catalog.row_number() OVER (PARTITION BY home ORDER BY place) AS turn
                  FROM (SELECT {columns}, {place} AS place FROM {staged} OFFSET 0) AS unsorted) AS fed
            WHERE turn IS NOT NULL DISTRIBUTED BY (home)""",
            scored=self._scored,
            staged=self._staged,
            columns=sql.join([Sql("home"), *kept]),
            place=place_of(schema, Sql("packed")),
            numbers=sql.join(score_at(schema, self._width, i) for i in range(self._width)),
        )
