"""Scores a relation of a database that has no extension, and so cannot call the coordinator from a statement.

The scores go back into a temporary table, which the statement then reads. Of a plain table they go in batches, to meet
the rows of a second scan. Any other source is read once, so each row's kept columns come along as one binary value, and
go back unopened.
"""

import struct
import uuid
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count, repeat

import numpy as np

from ....modules.data import Array
from ..bridge import Database, Row, Sql, Value, compose, sql
from .batch_scoring import TwoScans, plain_table
from .packing import Packing
from .reading import unpacked
from .relations import Relation
from .scoring import ScoreRows, TableScoring, kept_columns

_COPY_HEADER, _COPY_END = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"
_FLOAT8_OID = 701


def remote_scoring(db: Database, relation: Relation, packing: Packing, score: ScoreRows, width: int) -> TableScoring:
    """Chooses the quickest way to score a relation."""
    if table := plain_table(db, relation, packing, width):
        return RemoteBatchScoring(db, relation, packing, score, width, table["row_bytes"])
    return RemoteScoring(db, relation, packing, score, width)


class RemoteBatchScoring(TwoScans):
    """The `TableScoring` for a plain table. The server packs each batch while the one before it is scored."""

    _SCORE = "batches.scores[{place}]"

    def __init__(
        self, db: Database, relation: Relation, packing: Packing, score: ScoreRows, width: int, row_bytes: float | None
    ) -> None:
        super().__init__(db, relation, packing, width, row_bytes)
        self._score, self._staged = score, _temporary_name()
        self.rows = 0

    def _batches(self) -> Sql:
        # Without the copy that array_cat makes, each subscript would read the whole array from its table again.
        return compose(
            "SELECT pg_catalog.int8eq(start, 0), pg_catalog.array_cat(scores, '{{}}') "
            "FROM (SELECT * FROM {staged} ORDER BY start) AS staged OFFSET 0",
            staged=self._staged,
        )

    def _run(self, statement: Sql, *values: Value) -> list[Row]:
        db = self._db
        # Once it has freed a value this large, glibc's malloc keeps the memory of one batch for the next. Mapping that
        # anew would take a quarter of the backend's time.
        db.run(
            """SELECT pg_catalog.octet_length(pg_catalog.repeat('twelve bytes', 1000000));
            CREATE TABLE {staged} (start pg_catalog.int8, scores pg_catalog.float8[]);
            ALTER TABLE {staged} ALTER scores SET STORAGE EXTERNAL""",
            staged=self._staged,
        )
        for scores in self._scored_batches():
            _copy(db, self._staged, [struct.pack("!hiq", 2, 8, self.rows), *_array_fields(scores.reshape(1, -1))])
            self.rows += len(scores)
        rows = db.run(statement, *values)
        db.run("DROP TABLE {staged}", staged=self._staged)
        return rows

    def _scored_batches(self) -> Iterator[Array]:
        """A batch that has a wide row, or is the last, gives no group, and is read again row by row."""
        db, packing, size = self._db, self._packing, self._batch_rows
        assert packing.aggregate
        batch = self._fetch(self._ahead, size, Sql("false"))
        query = compose(
            "SELECT {aggregate} FROM {batch} AS source WHERE {wide} IS NOT TRUE "
            "HAVING pg_catalog.int8eq(pg_catalog.count(*), {size})",
            aggregate=packing.aggregate,
            batch=batch,
            wide=self._is_wide(),
            size=size,
        )
        next_group = db.begin_value(query)
        for start in count(0, size):
            if group := next_group():
                next_group = db.begin_value(query)
                yield self._score(packing.unpack_group(group))
                continue
            db.run("MOVE ABSOLUTE {start} IN {cursor}", start=start, cursor=sql.name(self._ahead))
            parts = [self._score(packing.unpack(chunk)) for chunk in db.read(packing.expression, batch)]
            if parts:
                yield np.concatenate(parts)
            if sum(map(len, parts)) < size:
                return
            next_group = db.begin_value(query)


class RemoteScoring:
    """The `TableScoring` for any other relation."""

    def __init__(self, db: Database, relation: Relation, packing: Packing, score: ScoreRows, width: int) -> None:
        self._db, self._relation, self._packing, self._score, self._width = db, relation, packing, score, width
        self._kept_type, self._staged = _temporary_name(), _temporary_name()
        self._keep: Sequence[str] = ()
        self.rows = 0

    def fed(self, keep: Sequence[str]) -> Sql:
        self._keep = keep
        return compose("(SELECT (kept).*, scores FROM {staged}) AS fed", staged=self._staged)

    def number(self, index: Sql | int) -> Sql:
        return compose("fed.scores[pg_catalog.int4pl({index}, 1)]", index=index)

    def run(self, statement: Sql, *values: Value) -> list[Row]:
        db, names = self._db, {"type": self._kept_type, "staged": self._staged}
        db.run(
            """CREATE TABLE {type} AS SELECT {columns} FROM {source} AS source WITH NO DATA;
            CREATE TABLE {staged} (scores pg_catalog.float8[], kept {type})""",
            columns=sql.join(kept_columns(self._keep)),
            source=self._relation.sql,
            **names,
        )
        source = compose(
            "(SELECT pg_catalog.record_send(ROW({kept})) AS kept, {features} AS features "
            "FROM {source} AS source OFFSET 0)",
            kept=sql.join(sql.name("source", name) for name in self._keep),
            features=self._packing.expression,
            source=self._relation.sql,
        )
        length = Sql("pg_catalog.int4send(pg_catalog.octet_length(kept))")
        packed = compose("pg_catalog.byteacat(pg_catalog.byteacat({length}, kept), features)", length=length)
        for chunk in db.read(packed, source, images=self._packing.has_images):
            _copy(db, self._staged, self._scored(chunk))
        rows = db.run(statement, *values)
        db.run("DROP TABLE {staged}, {type}", **names)
        return rows

    def _scored(self, chunk: list[bytes]) -> Iterable[bytes]:
        """Returns the data for COPY. Each row begins with its kept columns, just as COPY takes a field."""
        ends = [4 + int.from_bytes(row[:4]) for row in chunk]
        features = [row[end:] for row, end in zip(chunk, ends, strict=True)]
        scores = np.concatenate(
            [self._score(part).reshape(part.count, -1) for part in unpacked(self._packing, features)]
        )
        self.rows += len(chunk)
        kept = [row[:end] for row, end in zip(chunk, ends, strict=True)]
        return chain.from_iterable(zip(repeat(struct.pack("!h", 2)), _array_fields(scores), kept))


def _temporary_name() -> Sql:
    return sql.name("pg_temp", f"pgfit_{uuid.uuid4().hex}")


def _copy(db: Database, table: Sql, pieces: Iterable[bytes]) -> None:
    """Takes rows in COPY's binary format: for each the number of its fields, and then those."""
    statement = compose("COPY {table} FROM STDIN (FORMAT binary)", table=table)
    db.copy(statement, b"".join([_COPY_HEADER, *pieces, _COPY_END]))


def _array_fields(matrix: Array) -> list[bytes]:
    """Returns each row of a matrix as a field of type float8[]."""
    width = matrix.shape[1]
    head = struct.pack("!6i", 20 + 12 * width, 1, 0, _FLOAT8_OID, width, 1)
    element = [("length", ">i4"), ("value", ">f8")]
    fields = np.empty(len(matrix), [("head", f"V{len(head)}"), ("scores", element, (width,))])
    fields["head"], fields["scores"]["length"], fields["scores"]["value"] = np.void(head), 8, matrix
    listed: list[bytes] = fields.view(f"V{fields.itemsize}").tolist()
    return listed
