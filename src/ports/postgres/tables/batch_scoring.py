"""Scores a plain table in batches, which spares the backend two calls of Python for every row.

Two cursors scan the table under one snapshot. One statement packs a batch from the first and exchanges it for the
scores of an earlier batch, which the coordinator has worked out meanwhile. It takes that earlier batch's kept columns
from the second cursor, and pairs rows and scores in order. Both scans are sequential, because no other kind reads a
large table through a small ring of the shared buffers.
"""

import math
import struct
import uuid
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from typing import ClassVar, LiteralString

import numpy as np

from ....modules.data import Array, Rows
from ....modules.data.spool import ScratchFile
from ..bridge import Database, Row, Sql, Value, compose, sql
from .packing import Packing
from .relations import Relation
from .scoring import RowScoring, ScoreRows, TableScoring, kept_columns, place_of

# A batch of about this much of the table fits the default work_mem.
_BATCH_BYTES = 2 << 20
_MIN_ROWS, _MAX_ROWS = 256, 16384
# A row with a text that is longer than its share of this is wide, and is fed by itself. That bounds a group's size.
_GROUP_TEXT_BYTES = 16 << 20
# The second scan stays this far behind. A buffer that it pinned in the first one's ring would be lost to that ring.
_LAG_BYTES = 16 << 20
_SMALLEST_ROW_BYTES, _GUESSED_ROW_BYTES = 32, 512
# Each score is a column of `fed`.
_MAX_SCORES = 16
_PLACE = struct.Struct("!q")


def table_scoring(
    db: Database, relation: Relation, packing: Packing, score: ScoreRows, width: int, scratch: Callable[[], ScratchFile]
) -> TableScoring:
    """Chooses the quickest way to score a relation of PostgreSQL."""
    if table := plain_table(db, relation, packing, width):
        return BatchScoring(db, relation, packing, score, width, table["row_bytes"])
    return RowScoring(db, relation, packing, score, width, scratch())


def plain_table(db: Database, relation: Relation, packing: Packing, width: int) -> Row | None:
    """Returns None unless the relation can be read in batches of whole rows, and reads the same twice."""
    if relation.kind not in ("r", "m") or not packing.aggregate or width > _MAX_SCORES:
        return None
    # The lock that this takes keeps another table from getting the name once that has been checked.
    db.run("SELECT 1 FROM ONLY {table} LIMIT 0", table=relation.sql)
    rows = db.read_catalog(
        """SELECT CASE WHEN reltuples > 0 AND relpages > 0
            THEN current_setting('block_size')::float8 * relpages / reltuples END AS row_bytes
        FROM pg_class c JOIN pg_am a ON a.oid = relam
        WHERE c.oid = $1::oid AND c.oid = $2::regclass AND amname = 'heap' AND NOT relhassubclass
            AND current_setting('server_version_num')::int >= 140000
            AND has_table_privilege(c.oid, 'SELECT') AND NOT row_security_active(c.oid)
            AND NOT EXISTS (SELECT 1 FROM pg_attribute WHERE attrelid = c.oid AND attgenerated = 'v')""",
        relation.oid,
        relation.sql.text,
    )
    return rows[0] if rows else None


class TwoScans(ABC):
    """The `TableScoring` for a plain table. `row_bytes` is a row's share of its size, if that has been measured."""

    # Reads a score of `batches`.
    _SCORE: ClassVar[LiteralString]

    def __init__(self, db: Database, relation: Relation, packing: Packing, width: int, row_bytes: float | None) -> None:
        self._db, self._relation, self._packing, self._width = db, relation, packing, width
        widest = max(row_bytes or _GUESSED_ROW_BYTES, 8 * packing.field_count)
        self._batch_rows = min(max(int(_BATCH_BYTES / widest), _MIN_ROWS), _MAX_ROWS)
        self._ahead, self._behind = (f"pgfit_{uuid.uuid4().hex}" for _ in range(2))

    @abstractmethod
    def _batches(self) -> Sql:
        """Returns the query of each batch's `scores`, in order, and of whether it is the `first`."""

    @abstractmethod
    def _run(self, statement: Sql, *values: Value) -> list[Row]:
        """Runs the statement while the cursors are open."""

    def fed(self, keep: Sequence[str]) -> Sql:
        place: LiteralString = "pg_catalog.int8mi(pg_catalog.int8mul(kept.place, {width}), {back})"
        scores = [
            self._db.compose(
                self._SCORE + " AS score_{i}", place=compose(place, width=self._width, back=self._width - 1 - i), i=i
            )
            for i in range(self._width)
        ]
        # A join may run this again. The scores are then still there, and the second cursor starts over.
        return compose(
            """(WITH RECURSIVE batches (first, scores) AS ({batches})
            SELECT kept.*, {scores} FROM batches, LATERAL {kept} AS kept OFFSET 0) AS fed""",
            batches=self._batches(),
            scores=sql.join(scores),
            kept=self._kept_rows(keep),
        )

    def number(self, index: Sql | int) -> Sql:
        scores = [compose("fed.score_{i}", i=i) for i in range(self._width)]
        if isinstance(index, int):
            return scores[index]
        return compose("(ARRAY[{scores}])[pg_catalog.int4pl({index}, 1)]", scores=sql.join(scores), index=index)

    def run(self, statement: Sql, *values: Value) -> list[Row]:
        db, cursors = self._db, (self._ahead, self._behind)
        opening = "SELECT {schema}._open_twice($1, $2::pg_catalog.refcursor, $3::pg_catalog.refcursor)"
        with db.scanning_in_order():
            query = compose("SELECT * FROM ONLY {table}", table=self._relation.sql)
            db.run(opening, query.text, *cursors)
            rows = self._run(statement, *values)
        for cursor in cursors:
            db.run("CLOSE {cursor}", cursor=sql.name(cursor))
        return rows

    def _kept_rows(self, keep: Sequence[str]) -> Sql:
        """Returns the subquery that takes as many rows from the second cursor as a batch has scores for."""
        count = compose("pg_catalog.int4div(pg_catalog.cardinality(batches.scores), {width})", width=self._width)
        place = Sql("pg_catalog.row_number() OVER (ROWS UNBOUNDED PRECEDING) AS place")
        return compose(
            "(SELECT {columns} FROM {rows} AS source)",
            columns=sql.join([place, *kept_columns(keep)]),
            rows=self._fetch(self._behind, count, Sql("batches.first")),
        )

    def _fetch(self, cursor: str, count: Sql | int, rewind: Sql) -> Sql:
        return self._db.compose(
            "{schema}._next_rows(NULL::{table}, '{cursor}', {count}, {rewind})",
            table=self._relation.sql,
            cursor=Sql(cursor),
            count=count,
            rewind=rewind,
        )

    def _is_wide(self) -> Sql:
        """Returns the condition that a row of `source` is too wide for a group. It may be NULL for one that is not."""
        if not (columns := self._packing.unbounded):
            return Sql("false")
        # The length of a text is known without decompressing it.
        length: LiteralString = "pg_catalog.octet_length({value}::pg_catalog.text)"
        return compose(
            "pg_catalog.int4gt(greatest({lengths}), {most})",
            lengths=sql.join(compose(length, value=sql.name("source", column.name)) for column in columns),
            most=_GROUP_TEXT_BYTES // self._batch_rows // len(columns),
        )


class BatchScoring(TwoScans):
    """Scores each batch from inside the statement, through the extension."""

    _SCORE = "{schema}._float(batches.scores[{place}])"

    def __init__(
        self, db: Database, relation: Relation, packing: Packing, score: ScoreRows, width: int, row_bytes: float | None
    ) -> None:
        super().__init__(db, relation, packing, width, row_bytes)
        lag = math.ceil(_LAG_BYTES / (row_bytes or _SMALLEST_ROW_BYTES) / self._batch_rows)
        self._scores = _BatchScores(packing, score, width, lag)
        # This names the column that numbers a batch's rows.
        self._place = f"pgfit_{uuid.uuid4().hex}"

    @property
    def rows(self) -> int:
        return self._scores.rows

    def _batches(self) -> Sql:
        return self._db.compose(
            """SELECT true, '{{}}'::pg_catalog.int8[]
            UNION ALL
            SELECT false, coalesce({schema}._exchange({group}), {schema}._raise()::pg_catalog.int8[])
            FROM batches WHERE scores IS NOT NULL""",
            group=self._next_group(),
        )

    def _run(self, statement: Sql, *values: Value) -> list[Row]:
        return self._db.run_with(self._scores, statement, *values)

    def _next_group(self) -> Sql:
        """Returns the subquery that packs the first cursor's next batch, and feeds each wide row after its place."""
        assert self._packing.aggregate
        placed = compose(
            "pg_catalog.byteacat(pg_catalog.int8send({place}), {packed})",
            place=sql.name("source", self._place),
            packed=self._packing.expression,
        )
        return compose(
            "(SELECT {aggregate} FROM {rows} WITH ORDINALITY AS source ({names}) "
            "WHERE CASE WHEN {wide} THEN {fed} IS NULL ELSE true END)",
            aggregate=self._packing.aggregate,
            # This never rewinds. Its mention of `batches` makes the subquery run again for each.
            rows=self._fetch(self._ahead, self._batch_rows, Sql("batches.first IS NULL")),
            names=sql.names([*(column.name for column in self._relation.columns), self._place]),
            wide=self._is_wide(),
            fed=place_of(self._db.schema, placed),
        )


class _BatchScores:
    """The stream that answers `Relay.exchange`. It holds each batch's scores back until `lag` more have come."""

    def __init__(self, packing: Packing, score: ScoreRows, width: int, lag: int) -> None:
        self._packing, self._scorer, self._width, self._lag = packing, score, width, lag
        self._wide_places: list[int] = []
        self._wide_scores: list[Array] = []
        self._batches: deque[bytes] = deque()
        self._ended = False
        self.rows = 0

    def feed(self, rows: list[bytes]) -> None:
        """Takes wide rows, each after its place; or the batch's group of narrow rows, and then an empty value."""
        if rows[-1]:
            self._wide_places += [_PLACE.unpack_from(row)[0] - 1 for row in rows]
            self._wide_scores.append(self._score(self._packing.unpack([row[_PLACE.size :] for row in rows])))
            return
        narrow = self._score(self._packing.unpack_group(rows[0])) if rows[0] else np.empty((0, self._width))
        count = len(narrow) + len(self._wide_places)
        if not count:
            self._ended = True
            return
        scores, is_wide = np.empty((count, self._width)), np.zeros(count, bool)
        is_wide[self._wide_places] = True
        scores[~is_wide] = narrow
        if self._wide_scores:
            scores[is_wide] = np.concatenate(self._wide_scores)
        self._batches.append(scores.tobytes())
        self._wide_places, self._wide_scores = [], []
        self.rows += count

    def scored(self, place: int) -> tuple[int, bytes]:
        """Returns the scores of the next batch that is due, if any, and the index -1 once there will be no more."""
        if len(self._batches) > (0 if self._ended else self._lag):
            return 0, self._batches.popleft()
        return -1 if self._ended else 0, b""

    def _score(self, rows: Rows) -> Array:
        return self._scorer(rows).reshape(rows.count, self._width)
