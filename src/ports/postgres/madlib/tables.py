"""Finds input tables, checks output tables' names, and reads and writes their rows."""

import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, LiteralString

from .... import errors
from ....errors import shorten
from ..bridge import Database, Row, Sql, TableName, Value, compose, sql
from ..bridge.names import MAX_NAME_BYTES
from ..tables.relations import Relation, find_table

# A column to write: its SQL type, and a value or a list of values.
Cell = tuple[LiteralString | Sql, Any]
# The columns to read, each with its SQL type.
Types = Mapping[str, LiteralString]


# MADlib's own tests, and scripts after their pattern, match the wording of these errors.
def given(argument: str, text: str | None, direction: str = "input") -> str:
    if text is None or not text.strip() or (direction == "output" and text.strip().lower() == "null"):
        raise errors.null_value_not_allowed(
            f'NULL/empty {direction} table name for argument "{argument}"', hint="Name a table."
        )
    return text


def existing(
    db: Database, argument: str, text: str | None, suffix: str = "", *, may_be_empty: bool = False
) -> Relation:
    """Finds an input table or, given a suffix, its companion."""
    text = given(argument, text)
    name = TableName.parse(text).suffixed(suffix)
    shown = as_typed(text, suffix)
    if (table := find_table(db, name.sql.text, shown)) is None:
        raise errors.undefined_table(
            f"input table '{shorten(shown)}' does not exist",
            detail=f'Argument "{argument}" takes a table that has such a companion.' if suffix else "",
            hint="Training and evaluation take a preprocessor's output; a model table comes with its summary."
            if suffix
            else f'Check argument "{argument}" and the search path.',
        )
    if not may_be_empty and not db.run("SELECT 1 FROM {table} AS source LIMIT 1", table=table.sql):
        raise errors.data_error(f"input table '{shorten(shown)}' is empty", hint="It needs a row.")
    return table


def owned(db: Database, argument: str, text: str | None, suffix: str) -> Relation:
    """Finds a table that is to be replaced."""
    table = existing(db, argument, text, suffix)
    if not db.read_catalog("SELECT 1 FROM pg_class WHERE oid = $1::oid AND pg_has_role(relowner, 'USAGE')", table.oid):
        raise errors.insufficient_privilege(f"must be owner of table {table.shown}", hint="Use a copy of it.")
    return table


def qualified_name(db: Database, argument: str, text: str | None) -> TableName:
    """Returns where a table of that name would be created."""
    name = TableName.parse(given(argument, text, "output"))
    schema = name.schema or db.run("SELECT pg_catalog.current_schema() AS name")[0]["name"]
    if schema is None:
        raise errors.invalid_schema_name("no schema has been selected to create in", hint="Qualify the name.")
    return TableName(schema, name.name)


def output_names(db: Database, argument: str, text: str | None, *suffixes: str) -> list[TableName]:
    """Returns the names of an output table and its companions, once it is sure that they can be created."""
    name = qualified_name(db, argument, text)
    names = [name.suffixed(suffix) for suffix in ("", *suffixes)]
    for own in names:
        if find_table(db, own.sql.text):
            raise errors.duplicate_table(
                f"output table '{own.name}' already exists", hint="Drop it, or choose another name."
            )
    # This fails now rather than after hours of training. But a write holds back vacuum in every database until then.
    if not _surely_creatable(db, name):
        db.run("CREATE TABLE {name} AS SELECT 1 AS probe{distributed}", name=name.sql)
        drop(db, name.sql)
    return names


def _surely_creatable(db: Database, name: TableName) -> bool:
    query = """SELECT 1 FROM pg_namespace n
        WHERE nspname = $1 AND nspname !~ '^(pg|gp)_' AND has_schema_privilege(n.oid, 'CREATE')
            AND NOT current_setting('transaction_read_only')::bool AND current_setting('default_tablespace') = ''
            AND NOT EXISTS (SELECT 1 FROM pg_type WHERE typnamespace = n.oid AND typname = $2)
            AND NOT EXISTS (SELECT 1 FROM pg_event_trigger)"""
    return bool(db.read_catalog(query, name.schema, name.name))


def as_typed(text: str, suffix: str) -> str:
    """Returns a companion's name as the caller would write it."""
    return text[:-1] + suffix + '"' if text.endswith('"') else text + suffix


def column_name(variable: str, suffix: str) -> str:
    """Cuts a long name as PostgreSQL would."""
    return (variable + suffix).encode()[:MAX_NAME_BYTES].decode(errors="ignore")


def read(db: Database, table: Relation, types: Types, key: tuple[str, Value] | None = None) -> Row | None:
    """Returns the first row that `read_rows` finds."""
    return next(iter(read_rows(db, table, types, key, most=1)), None)


def read_rows(
    db: Database, table: Relation, types: Types, key: tuple[str, Value] | None = None, *, most: int
) -> list[Row]:
    """Returns those columns of any rows, or of the rows with that key, cast to those types of pg_catalog."""
    columns = [
        compose("{column}::{type} AS {name}", column=_column(table, name), type=_type(type), name=sql.name(name))
        for name, type in types.items()
    ]
    query = compose("SELECT {columns} FROM {table} AS source", columns=sql.join(columns), table=table.sql)
    if key:
        query = compose("{query} WHERE {key} OPERATOR(pg_catalog.=) $1", query=query, key=_column(table, key[0]))
    return db.run("{query} LIMIT {most}", *(key[1:] if key else ()), query=query, most=most)


def create(db: Database, name: Sql, cells: Mapping[str, Cell]) -> None:
    """Creates a table of one row."""
    casts, values = _bound(cells)
    template = "CREATE TABLE {name} ({columns}) AS SELECT {casts}{distributed}"
    db.run(template, *values, name=name, columns=sql.names(cells), casts=casts)


def create_keyed(db: Database, name: Sql, rows: Sequence[Mapping[str, Cell]], key: Sql) -> None:
    """Creates a table of those rows. Its `key` is a constraint, by which Greenplum also distributes it."""
    columns = [compose("{name} {type}", name=sql.name(own), type=_type(type)) for own, (type, _) in rows[0].items()]
    db.run("CREATE TABLE {name} ({columns})", name=name, columns=sql.join([*columns, key]))
    for cells in rows:
        insert(db, name, cells)


def insert(db: Database, name: Sql, cells: Mapping[str, Cell]) -> None:
    casts, values = _bound(cells)
    db.run("INSERT INTO {name} ({columns}) VALUES ({casts})", *values, name=name, columns=sql.names(cells), casts=casts)


def blank_row(cells: Mapping[str, Cell]) -> Sql:
    """Returns a query whose columns have the names and types of those cells."""
    nulls = (
        compose("NULL::{type} AS {name}", type=_type(type), name=sql.name(own)) for own, (type, _) in cells.items()
    )
    return compose("SELECT {nulls}", nulls=sql.join(nulls))


def drop(db: Database, name: Sql) -> None:
    db.run("DROP TABLE {name}", name=name)


@contextmanager
def staged(db: Database, beside: TableName, rows: Sql) -> Iterator[Sql]:
    """Keeps a query's rows in a table that no publication sends on. After an error, the rollback removes it."""
    name = TableName(beside.schema, f"pgfit_staged_{uuid.uuid4().hex}").sql
    kind = Sql("TEMPORARY" if str(beside.schema).startswith("pg_temp") else "UNLOGGED")
    db.run("CREATE {kind} TABLE {name} AS {rows}{distributed}", kind=kind, name=name, rows=rows)
    yield name
    drop(db, name)


def lock_name(db: Database, name: TableName) -> None:
    """Waits for other transactions that are changing that table through pgfit, whether or not it exists yet."""
    db.read_catalog("SELECT pg_advisory_xact_lock(hashtext('pgfit'), hashtext($1))::text", name.name)


def check_columns(table: Relation, names: Sequence[str]) -> None:
    for name in names:
        _column(table, name)


def _bound(cells: Mapping[str, Cell]) -> tuple[Sql, list[Value]]:
    """Returns a list of parameters, each cast to its cell's type, and their values."""
    values: list[Value] = [
        [None if item is None else str(item) for item in v] if isinstance(v, list | tuple) else v
        for _, v in cells.values()
    ]
    casts = (compose("${at}::{type}", at=at, type=_type(type)) for at, (type, _) in enumerate(cells.values(), 1))
    return sql.join(casts), values


def _type(type: LiteralString | Sql) -> Sql:
    return type if isinstance(type, Sql) else Sql(f"pg_catalog.{type}")


def _column(table: Relation, name: str) -> Sql:
    return sql.name("source", table.column(name, "MADlib's functions need it in such a table.").name)
