"""What the writers of models, checkpoints and studies share."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from ....errors import read_only_sql_transaction
from ..bridge import Database, sql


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


def cascade(db: Database) -> None:
    """Greenplum records foreign keys, but does not act on them."""
    if db.greenplum:
        db.as_owner("SELECT pgfit_models.cascade()")
