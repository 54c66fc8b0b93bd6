"""The table of architectures that `load_keras_model` keeps."""

import uuid
from collections.abc import Iterable

from ....errors import undefined_object
from ..bridge import Database, Row, TableName
from ..tables.relations import Relation, find_table
from . import changes, conversions, tables

_COLUMNS = ("model_id", "model_arch", "model_weights", "name", "description", "__internal_madlib_id__")


def append(db: Database, text: str | None, values: tuple[str | None, bytes | None, str | None, str | None]) -> int:
    """Takes the architecture, its weights, a name and a description, and returns their id."""
    argument = "keras_model_arch_table"
    name = tables.qualified_name(db, argument, text)
    tables.lock_name(db, name)
    if table := find_table(db, TableName.parse(str(text)).sql.text, text):
        tables.check_columns(table, _COLUMNS)
    else:
        template = """CREATE TABLE {name} (
            model_id pg_catalog.int4 PRIMARY KEY, model_arch pg_catalog.json, model_weights pg_catalog.bytea,
            name pg_catalog.text, description pg_catalog.text, __internal_madlib_id__ pg_catalog.text)"""
        db.run(template, name=name.sql)
    target = table.sql if table else name.sql
    id: int = (db.run("SELECT pg_catalog.max(model_id) AS id FROM {table}", table=target)[0]["id"] or 0) + 1
    template = """INSERT INTO {table} (model_id, model_arch, model_weights, name, description, __internal_madlib_id__)
        VALUES ($1, $2::pg_catalog.json, $3::pg_catalog.bytea, $4, $5, $6)"""
    db.run(template, id, *values, uuid.uuid4().hex, table=target)
    return id


def delete(db: Database, text: str | None, model_id: int | None) -> None:
    tables.lock_name(db, TableName.parse(tables.given("keras_model_arch_table", text)))
    table = tables.existing(db, "keras_model_arch_table", text)
    tables.check_columns(table, _COLUMNS)
    _row(db, table, model_id, {"model_id": "int4"})
    changes.modify(db, table, "DELETE FROM {table} WHERE model_id OPERATOR(pg_catalog.=) $1", model_id)
    conversions.forget(db, table.sql, model_id)
    changes.drop_if_empty(db, table)


def read(db: Database, text: str | None, model_id: int | None) -> tuple[str, bytes | None]:
    """Returns the JSON and the weights."""
    table = tables.existing(db, "model_arch_table", text)
    row = _row(db, table, model_id, {"model_arch": "text", "model_weights": "bytea"})
    return row["model_arch"] or "null", row["model_weights"] or None


def check_ids(db: Database, text: str | None, ids: Iterable[int]) -> None:
    table = tables.existing(db, "model_arch_table", text)
    for model_id in ids:
        _row(db, table, model_id, {"model_id": "int4"})


def _row(db: Database, table: Relation, model_id: int | None, types: tables.Types) -> Row:
    if model_id is not None and (row := tables.read(db, table, types, ("model_id", model_id))):
        return row
    raise undefined_object(
        f"{table.shown} has no model_id {'NULL' if model_id is None else model_id}",
        hint="Give an id that load_keras_model assigned.",
    )
