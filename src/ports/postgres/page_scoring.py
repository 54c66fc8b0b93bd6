"""Scores a plain table a run of pages at a time, which spares the backend two calls of Python for every row.

One statement packs the rows of a run and exchanges them for the scores of the run before, which the coordinator has
worked out meanwhile. It then reads that earlier run again for the kept columns, and pairs rows and scores in order.
"""

from collections.abc import Callable, Sequence

import numpy as np

from ...modules.deep_learning.rows import Array, Rows
from ...modules.deep_learning.spool import ScratchFile
from . import sql
from .database import Database, Row, Value
from .packing import Packing
from .relations import Relation
from .scoring import Scoring, TableScoring, kept_columns
from .sql import Sql, compose

_RUN_BYTES = 2 << 20


def table_scoring(
    db: Database,
    relation: Relation,
    packing: Packing,
    score: Callable[[Rows], Array],
    width: int,
    scratch: Callable[[], ScratchFile],
) -> TableScoring:
    """Chooses the quickest way to score a relation of PostgreSQL."""
    if pages := pages_per_run(db, relation, packing):
        return PageScoring(db, relation, packing, score, width, pages)
    return Scoring(db, relation, packing, score, width, scratch())


def pages_per_run(db: Database, relation: Relation, packing: Packing) -> int | None:
    """Returns None unless a run can be found without a whole scan, reads the same twice, and fits one value.

    A value that is stored apart from its row, or not at all, can be of any size.
    """
    if relation.kind not in ("r", "m") or packing.aggregate is None:
        return None
    # The lock that this takes keeps another table from getting the name once that has been checked.
    db.run(compose("SELECT 1 FROM ONLY {table} LIMIT 0", table=relation.sql))
    rows = db.look_up(
        """SELECT current_setting('block_size')::int AS page_bytes FROM pg_class c JOIN pg_am a ON a.oid = relam
        WHERE c.oid = $1::oid AND c.oid = $2::regclass AND amname = 'heap' AND NOT relhassubclass
            AND current_setting('server_version_num')::int >= 140000 AND current_setting('enable_tidscan')::bool
            AND has_table_privilege(c.oid, 'SELECT') AND NOT row_security_active(c.oid)
            AND coalesce(pg_relation_size(reltoastrelid), 0) = 0
            AND NOT EXISTS (SELECT 1 FROM pg_attribute
                            WHERE attrelid = c.oid AND attlen < 0 AND (atthasmissing OR attgenerated = 'v'))""",
        relation.oid,
        relation.sql.text,
    )
    return _RUN_BYTES // rows[0]["page_bytes"] if rows else None


class PageScoring:
    """A `TableScoring`, and the stream that answers its statement."""

    def __init__(
        self, db: Database, relation: Relation, packing: Packing, score: Callable[[Rows], Array], width: int, pages: int
    ) -> None:
        self._db, self._relation, self._packing = db, relation, packing
        self._score, self._width, self._pages = score, width, pages
        self._scores = b""
        self.rows = 0

    def fed(self, keep: Sequence[str]) -> Sql:
        assert self._packing.aggregate
        assert self._relation.oid
        # The table's size is taken under the statement's snapshot. The last run is empty, and only collects scores.
        return compose(
            """(SELECT kept.*, runs.scores
            FROM (SELECT pg_catalog.int8mi(page, {pages}) AS earlier, coalesce(
                    {schema}._exchange((SELECT {aggregate} FROM {run})), {schema}._raise()::pg_catalog.int8[]) AS scores
                FROM pg_catalog.generate_series(0::pg_catalog.int8, pg_catalog.int8pl({size}, {pages}), {pages}) AS page
                OFFSET 0) AS runs,
            LATERAL (SELECT {columns} FROM {earlier_run}) AS kept) AS fed""",
            schema=self._db.schema,
            pages=self._pages,
            size=compose(
                "pg_catalog.int8div(pg_catalog.pg_relation_size('{oid}'::pg_catalog.regclass), {page_bytes})",
                oid=self._relation.oid,
                page_bytes=_RUN_BYTES // self._pages,
            ),
            aggregate=self._packing.aggregate,
            run=self._run(sql.name("page", "page")),
            columns=sql.join(
                [Sql("pg_catalog.row_number() OVER (ROWS UNBOUNDED PRECEDING) AS place"), *kept_columns(keep)]
            ),
            earlier_run=self._run(sql.name("runs", "earlier")),
        )

    def number(self, index: Sql | int) -> Sql:
        return compose(
            "{schema}._float(fed.scores[pg_catalog.int8pl("
            "pg_catalog.int8mul(pg_catalog.int8mi(fed.place, 1), {width}), pg_catalog.int4pl({index}, 1))])",
            schema=self._db.schema,
            width=self._width,
            index=index,
        )

    def run(self, statement: Sql, *values: Value) -> list[Row]:
        with self._db.scanning_in_order():
            return self._db.run_with(self, statement, *values)

    def feed(self, rows: list[bytes]) -> None:
        for group in map(self._packing.unpack_group, rows):
            self._scores = self._score(group).astype(np.float64).tobytes()
            self.rows += group.count

    def scored(self, place: int) -> tuple[int, bytes]:
        scores, self._scores = self._scores, b""
        return 0, scores

    def _run(self, page: Sql) -> Sql:
        """Returns the FROM and WHERE of the run that starts there. Before page 0 there is nothing."""
        bound = "pg_catalog.format('(%s,0)', greatest(pg_catalog.int8pl({page}, {further}), 0))::pg_catalog.tid"
        return compose(
            "ONLY {table} AS source "
            "WHERE source.ctid OPERATOR(pg_catalog.>=) {first} AND source.ctid OPERATOR(pg_catalog.<) {beyond}",
            table=self._relation.sql,
            first=compose(bound, page=page, further=0),
            beyond=compose(bound, page=page, further=self._pages),
        )
