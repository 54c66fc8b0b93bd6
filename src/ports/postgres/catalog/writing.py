"""What the writers of models, checkpoints and studies share."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ....errors import read_only_sql_transaction
from ..bridge import Database, sql

# pg_dump cannot write a value of more than half a gigabyte.
PIECE_BYTES = 16 << 20


def check_writable(db: Database) -> None:
    if db.read_catalog("SELECT current_setting('transaction_read_only')::bool AS read_only")[0]["read_only"]:
        raise read_only_sql_transaction(
            "cannot write in a read-only transaction",
            hint="Use a read-write transaction on the primary. The functions that only score work anywhere.",
        )


def insert(db: Database, table: str, rows: Sequence[Mapping[str, Any]]) -> None:
    if rows:
        db.as_owner(
            "INSERT INTO {table} ({names}) SELECT {names} FROM json_populate_recordset(NULL::{table}, $1::json)",
            json.dumps(rows, ensure_ascii=False),
            table=sql.name("pgfit_models", table),
            names=sql.names(rows[0]),
        )


def split_parts(parts: Mapping[str, bytes]) -> Iterator[tuple[str, int, bytes]]:
    """A part is stored as a row for each of its pieces. Yields the columns `name`, `piece` and `data`."""
    for name, data in parts.items():
        for piece, start in enumerate(range(0, len(data) or 1, PIECE_BYTES)):
            yield name, piece, data[start : start + PIECE_BYTES]


def cascade(db: Database) -> None:
    """Greenplum records foreign keys, but does not act on them."""
    if db.greenplum:
        db.as_owner("SELECT pgfit_models.cascade()")
