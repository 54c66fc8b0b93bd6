"""An existing table, and the check that its columns take a file's values without changing them."""

import csv
import io
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import IO, NamedTuple

import psycopg2.extensions

from ...errors import data_error, datatype_mismatch, shorten
from ...ports.postgres.bridge import TableName

UNIT_COMMENT = "Written in the file with "

_BATCH_CHARACTERS = 1 << 20
_INTEGERS = ("smallint", "integer", "bigint")
_TABLE = """
SELECT c.oid, nspname, relname, relkind = 'p',
    relacl IS NOT NULL OR pg_catalog.obj_description(c.oid, 'pg_class') IS NOT NULL
    OR EXISTS (SELECT 1 FROM pg_catalog.pg_inherits WHERE inhrelid = c.oid)
    OR EXISTS (
        SELECT 1 FROM pg_catalog.pg_attribute WHERE attrelid = c.oid
        AND (attacl IS NOT NULL OR pg_catalog.strpos(pg_catalog.col_description(c.oid, attnum), %(unit)s) <> 1))
    OR EXISTS (
        SELECT 1 FROM pg_catalog.pg_depend
        LEFT JOIN pg_catalog.pg_attribute ON attrelid = refobjid AND attnum = refobjsubid
        WHERE refclassid = 'pg_catalog.pg_class'::regclass AND refobjid = c.oid AND deptype IN ('a', 'n')
        AND (classid = 'pg_catalog.pg_constraint'::regclass AND attname = %(key)s) IS NOT TRUE)
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
WHERE c.oid = pg_catalog.to_regclass(%(name)s)"""
_COLUMNS = """
SELECT attname, pg_catalog.format_type(atttypid, atttypmod), typcategory,
    coalesce(pg_catalog.col_description(attrelid, attnum), '')
FROM pg_catalog.pg_attribute JOIN pg_catalog.pg_type t ON t.oid = atttypid
WHERE attrelid = %s AND attnum > 0 AND NOT attisdropped"""


class TableColumn(NamedTuple):
    """A column's type, that type's `typcategory`, and the column's comment."""

    type: str
    category: str
    comment: str


@dataclass(frozen=True)
class ExistingTable:
    """A table in the database. It is `customized` if dropping it would lose a grant, an index, a view or the like."""

    name: TableName
    partitioned: bool
    customized: bool
    columns: Mapping[str, TableColumn]

    @classmethod
    def find(cls, cursor: psycopg2.extensions.cursor, table: TableName, key: str | None) -> "ExistingTable | None":
        """Constraints on the column `key` do not count, since the new table would have them too."""
        cursor.execute(_TABLE, {"name": table.sql.text, "key": key, "unit": UNIT_COMMENT})
        if not (found := cursor.fetchone()):
            return None
        oid, schema, name, partitioned, customized = found
        cursor.execute(_COLUMNS, [oid])
        columns = {name: TableColumn(*rest) for name, *rest in cursor.fetchall()}
        return cls(TableName(schema, name), partitioned, customized, columns)

    def check_units(self, units: Mapping[str, str]) -> None:
        for name, unit in units.items():
            comment = self.columns[name].comment if name in self.columns else ""
            if comment.startswith(UNIT_COMMENT) and (stored := comment.removeprefix(UNIT_COMMENT)) != unit:
                raise datatype_mismatch(
                    f'column "{name}" holds numbers in {stored}, but those of the file have {unit or "no unit"}',
                    hint=f'Load the file into another table, or give "--number {name}" if the units are the same.',
                )

    def lossy_columns(self, types: Mapping[str, str]) -> list[str]:
        """Lists the columns that might round or trim a value of the given type. Any other takes it or refuses it."""

        def risky(type: str, column: TableColumn) -> bool:
            if type.replace("tz", " with time zone") == column.type.removesuffix(" without time zone"):
                return False
            if column.category == "N":
                return type == "text" or column.type not in _INTEGERS
            return (column.category == "D" and type not in _INTEGERS) or (column.category == "A" and "[]" in type)

        return [name for name, type in types.items() if name in self.columns and risky(type, self.columns[name])]

    def check_values(self, cursor: psycopg2.extensions.cursor, types: Mapping[str, str], rows: IO[bytes]) -> None:
        """Has the server convert each value of the CSV `rows` to its column's type and back."""
        if cursor.connection.server_version >= 120000:
            cursor.execute("SET LOCAL extra_float_digits = 1")
        csv.field_size_limit(sys.maxsize)
        text = io.TextIOWrapper(rows, encoding="utf-8", newline="")
        reader, risky = csv.reader(text), self.lossy_columns(types)
        for batch in _batches(reader):
            for index, (name, type) in enumerate(types.items()):
                if name in risky:
                    values = dict.fromkeys(row[index] for row in batch if row and row[index])
                    self._check(cursor, name, type, list(values))
        text.detach()

    def _check(self, cursor: psycopg2.extensions.cursor, name: str, type: str, values: list[str]) -> None:
        column = self.columns[name].type
        stored = f"v::{column.replace('%', '%%')}::{'numeric' if column == 'money' else 'text'}"
        prefix = f'column "{name}" of type {column} cannot hold'
        hint = "Change the column's type with ALTER TABLE, or load the file into a new table."
        try:
            query = f"SELECT v, {stored} FROM pg_catalog.unnest(%s::text[]) v WHERE {stored}::{type} <> v::{type}"
            cursor.execute(f"{query} LIMIT 1", [values])
        except psycopg2.DataError as error:
            reason = shorten(error.diag.message_primary or "", 200)
            raise data_error(f"{prefix} the file's values: {reason}", hint) from None
        for value, changed in cursor.fetchall():
            message = f'{prefix} "{shorten(value)}", which would become "{shorten(str(changed))}"'
            raise data_error(message, hint)


def _batches(rows: Iterable[list[str]]) -> Iterator[list[list[str]]]:
    batch, size = [], 0
    for row in rows:
        batch.append(row)
        if (size := size + len(row) + sum(map(len, row))) > _BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    yield batch
