"""Adds custom functions to an object table, and deletes them."""

from ....errors import UserError, duplicate_object, shorten, undefined_object
from ..bridge import Database, TableName
from ..tables.objects import ObjectTable
from ..tables.relations import find_table
from . import changes, tables


def locked_table(db: Database, text: str | None, *, create: bool) -> ObjectTable:
    text = tables.given("object_table", text)
    if "." in text:
        raise UserError(
            f'object table name "{shorten(text)}" has a schema', hint=f'It is always in "{db.schema_name}".'
        )
    name = TableName(db.schema_name, text)
    tables.lock_name(db, name)
    if create and not find_table(db, name.sql.text):
        template = "CREATE TABLE {name} (id serial, name text PRIMARY KEY, description text, object bytea)"
        db.as_owner(template, name=name.sql)
        db.as_owner("SELECT pgfit_models.make_private($1::regclass)", name.sql.text)
        db.as_owner("GRANT SELECT ON {name} TO PUBLIC", name=name.sql)
    return ObjectTable.find(db, text)


def add(db: Database, table: ObjectTable, name: str, pickled: bytes, description: str | None) -> None:
    if db.read_catalog("SELECT 1 FROM {table} WHERE name = $1", name, table=table.relation.sql):
        raise duplicate_object(
            f'custom function "{shorten(name)}" already exists in "{table.name}"',
            hint="Delete it first, or choose another name.",
        )
    template = "INSERT INTO {table} (name, description, object) VALUES ($1, $2, $3)"
    db.run(template, name, description, pickled, table=table.relation.sql)


def delete(db: Database, table: ObjectTable, id: int | None, name: str | None) -> None:
    query = "SELECT name FROM {table} WHERE id = $1::int OR name = $2"
    if not (rows := db.read_catalog(query, id, name, table=table.relation.sql)):
        raise undefined_object(
            f'"{table.name}" has no custom function {shorten(repr(name or id))}',
            hint="Select id and name from the table to list them.",
        )
    db.run("DELETE FROM {table} WHERE name OPERATOR(pg_catalog.=) $1", rows[0]["name"], table=table.relation.sql)
    changes.drop_if_empty(db, table.relation)
