"""Caches the ONNX form of MADlib's models in the catalog: a model table has no column for it."""

import hashlib
import json
import uuid
from dataclasses import astuple

from ....errors import serialization_failure
from ....modules.deep_learning.architecture import Architecture
from ....modules.deep_learning.madlib.conversion import Conversion
from ....modules.features.targets.base import OutputSpec
from ..bridge import Database, DatabaseError, Sql
from .optimizer_states import MAX_VALUE_BYTES


def find(db: Database, architecture: Architecture, weights: bytes) -> Conversion | None:
    """Needs no right to a model table, since the caller has all that the conversion was made from."""
    query = "SELECT outputs, onnx FROM pgfit_models.conversions WHERE digest = $1 LIMIT 1"
    for row in db.as_owner(query, _digest(architecture, weights)):
        outputs = tuple(OutputSpec(tuple(shape), activation) for shape, activation in json.loads(row["outputs"]))
        return Conversion(outputs, row["onnx"])
    return None


def save(db: Database, table: Sql, key: int, architecture: Architecture, weights: bytes, made: Conversion) -> None:
    """Replaces the conversion of the model that has that `mst_key` or `model_id` in the table, or 0 if it has none."""
    forget(db, table, key)
    db.as_owner(
        "INSERT INTO pgfit_models.conversions VALUES ($1, $2, $3, $4, $5, $6::bytea)",
        _digest(architecture, weights),
        uuid.uuid4().hex,
        table.text,
        key,
        json.dumps([astuple(output) for output in made.outputs]),
        made.onnx if made.onnx and len(made.onnx) < MAX_VALUE_BYTES else None,
    )


def forget(db: Database, table: Sql, key: int | None = None) -> None:
    """Deletes the conversions of one of the table's models, or of all, and those whose table has been dropped.

    It skips rows that another transaction is deleting. On Greenplum any DELETE locks the table, so it looks first.
    """
    query = """SELECT id FROM pgfit_models.conversions
        WHERE (model_table = $1 AND model_key = coalesce($2::int, model_key))
            OR pgfit_models.is_gone(model_table){lock}"""
    try:
        if rows := db.as_owner(query, table.text, key, lock=Sql("" if db.greenplum else " FOR UPDATE SKIP LOCKED")):
            db.as_owner("DELETE FROM pgfit_models.conversions WHERE id = ANY ($1)", [row["id"] for row in rows])
    except DatabaseError as error:
        # Above READ COMMITTED, the snapshot may show a row that another transaction has deleted since.
        if error.sqlstate != serialization_failure:
            raise


def _digest(architecture: Architecture, weights: bytes) -> str:
    return hashlib.sha256(hashlib.sha256(architecture.text.encode()).digest() + weights).hexdigest()
