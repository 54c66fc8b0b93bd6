"""Scores a relation of a database that has no extension, and so cannot call the coordinator from a statement.

The source is read once. Each row's kept columns come along as one binary value, and go back unopened, with the row's
scores, into a temporary table. The statement then reads that table.
"""

import struct
import uuid
from collections.abc import Sequence
from itertools import chain

import numpy as np

from ....modules.data import Array
from ..bridge import Database, Row, Sql, Value, compose, sql
from .packing import Packing
from .reading import unpacked
from .relations import Relation
from .scoring import ScoreRows, kept_columns

_COPY_HEADER, _COPY_END = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"
_FLOAT8_OID = 701


class RemoteScoring:
    """The `TableScoring` for a database with no extension."""

    def __init__(self, db: Database, relation: Relation, packing: Packing, score: ScoreRows, width: int) -> None:
        self._db, self._relation, self._packing, self._score, self._width = db, relation, packing, score, width
        self._kept_type, self._staged = (sql.name("pg_temp", f"pgfit_{uuid.uuid4().hex}") for _ in range(2))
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
            db.copy(compose("COPY {staged} FROM STDIN (FORMAT binary)", staged=self._staged), self._scored(chunk))
        rows = db.run(statement, *values)
        db.run("DROP TABLE {staged}, {type}", **names)
        return rows

    def _scored(self, chunk: list[bytes]) -> bytes:
        """Returns the data for COPY. Each row begins with its kept columns, just as COPY takes a field."""
        ends = [4 + int.from_bytes(row[:4]) for row in chunk]
        features = [row[end:] for row, end in zip(chunk, ends, strict=True)]
        scores = np.concatenate(
            [self._score(part).reshape(part.count, -1) for part in unpacked(self._packing, features)]
        )
        self.rows += len(chunk)
        kept = [row[:end] for row, end in zip(chunk, ends, strict=True)]
        rows = chain.from_iterable(zip(self._starts(scores), kept, strict=True))
        return b"".join([_COPY_HEADER, *rows, _COPY_END])

    def _starts(self, scores: Array) -> list[bytes]:
        """Returns for each row its number of fields, and the first of them: the array of its scores."""
        head = struct.pack("!h6i", 2, 20 + 12 * self._width, 1, 0, _FLOAT8_OID, self._width, 1)
        element = [("length", ">i4"), ("value", ">f8")]
        starts = np.empty(len(scores), [("head", f"V{len(head)}"), ("scores", element, (self._width,))])
        starts["head"], starts["scores"]["length"], starts["scores"]["value"] = np.void(head), 8, scores
        listed: list[bytes] = starts.view(f"V{starts.itemsize}").tolist()
        return listed
