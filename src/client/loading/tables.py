"""Rows on their way into a table, and the one transaction that puts them there."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, get_args

import psycopg2.extensions

from ...errors import DUPLICATE_TABLE, PROGRAM_LIMIT_EXCEEDED, UserError, suggest
from ...ports.postgres import sql
from ...ports.postgres.names import TableName
from ...ports.postgres.sql import Sql, compose
from ..progress import progress_bar

IfExists = Literal["error", "replace", "append"]

MOST_COLUMNS = 1600
CHUNK_BYTES = 1 << 20


@dataclass(frozen=True, kw_only=True)
class Content:
    """`columns` maps names to SQL types. `chunks` are CSV without a header, each with its share of `size` `unit`s."""

    columns: Mapping[str, str]
    chunks: Iterable[tuple[bytes, int]]
    size: int
    unit: str
    key: str | None = None


def one_value(column: str, data: bytes) -> Content:
    pieces = (data[start : start + CHUNK_BYTES] for start in range(0, len(data), CHUNK_BYTES))
    chunks = itertools.chain([(rb"\x", 0)], ((piece.hex().encode(), len(piece)) for piece in pieces))
    return Content(columns={column: "bytea"}, chunks=chunks, size=len(data), unit="B")


def check_width(columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise UserError(
            f"there are {columns} columns, and a table can have {MOST_COLUMNS}",
            sqlstate=PROGRAM_LIMIT_EXCEEDED,
            hint="Put the numbers into one array column, as in a .npy file.",
        )


def find(cursor: psycopg2.extensions.cursor, table: TableName, if_exists: IfExists) -> TableName | None:
    """Returns the table that the name means now, unless that must be left alone."""
    if if_exists not in get_args(IfExists):
        raise UserError(f'invalid value for if_exists: "{if_exists}"', hint=suggest(if_exists, get_args(IfExists)))
    cursor.execute(
        "SELECT nspname, relname FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace "
        "WHERE c.oid = pg_catalog.to_regclass(%s)",
        [table.sql.text],
    )
    found = cursor.fetchone()
    if found and if_exists == "error":
        raise UserError(
            f'table "{table.name}" already exists',
            sqlstate=DUPLICATE_TABLE,
            hint='Choose another name, or give "--if-exists replace" or "--if-exists append".',
        )
    return TableName(*found) if found else None


def write(
    cursor: psycopg2.extensions.cursor,
    table: TableName,
    content: Content,
    if_exists: IfExists,
    *,
    progress: bool | None,
) -> int:
    """Returns the number of rows."""
    check_width(len(content.columns))
    bar = progress_bar(progress, total=content.size, unit=content.unit, unit_scale=True)
    with cursor.connection, bar:
        existing = find(cursor, table, if_exists)
        name = (existing or table).sql
        if existing and if_exists == "replace":
            cursor.execute(compose("DROP TABLE {name}", name=name).text)
        if not existing or if_exists == "replace":
            columns = sql.join(
                Sql(f"{sql.name(column).text} {type}{' PRIMARY KEY' * (column == content.key)}")
                for column, type in content.columns.items()
            )
            cursor.execute(compose("CREATE TABLE {name} ({columns})", name=name, columns=columns).text)
        copy = compose("COPY {name} ({names}) FROM STDIN (FORMAT csv)", name=name, names=sql.names(content.columns))
        stream = _Stream(content.chunks, bar.update)
        try:
            cursor.copy_expert(copy.text, stream)
        except psycopg2.Error:
            if stream.failure:
                raise stream.failure from None
            raise
        return cursor.rowcount


class _Stream:
    """psycopg2 keeps only the text of an exception that `read` raises, so `failure` keeps the exception."""

    def __init__(self, chunks: Iterable[tuple[bytes, int]], advance: Callable[[int], object]) -> None:
        self._chunks, self._advance = iter(chunks), advance
        self.failure: BaseException | None = None

    def read(self, size: int = -1, /) -> bytes:
        try:
            chunk, share = next(self._chunks, (b"", 0))
            self._advance(share)
        except BaseException as error:
            self.failure = error
            raise
        return chunk

    readline = read
