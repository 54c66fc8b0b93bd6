"""Copies rows into a table, in one transaction, and makes names that SQL takes without quotes."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from tempfile import TemporaryFile
from typing import IO, Literal, get_args

import psycopg2.extensions

from ...errors import UserError, duplicate_table, program_limit_exceeded, suggest
from ...ports.postgres.bridge import Sql, TableName, compose, sql
from ...ports.postgres.bridge.names import MAX_NAME_BYTES
from ..common.progress import progress_bar
from .existing import UNIT_COMMENT, ExistingTable

IfExists = Literal["error", "replace", "append"]

MAX_COLUMNS = 1600
CHUNK_BYTES = 1 << 20
_SYSTEM_COLUMNS = ("cmax", "cmin", "ctid", "tableoid", "xmax", "xmin")


@dataclass(frozen=True, kw_only=True)
class CopyData:
    """Rows to be loaded.

    `columns` maps names to SQL types, and `units` those of numbers to the sign that the file wrote beside them, if any.
    `chunks` are CSV without a header, each with its part of `size` `unit`s.
    """

    columns: Mapping[str, str]
    chunks: Iterable[tuple[bytes, int]]
    size: int
    unit: str
    key: str | None = None
    units: Mapping[str, str] = field(default_factory=dict)


def chunks_of(file: IO[bytes]) -> Iterator[tuple[bytes, int]]:
    return ((chunk, len(chunk)) for chunk in iter(functools.partial(file.read, CHUNK_BYTES), b""))


def single_bytea(column: str, data: bytes) -> CopyData:
    pieces = (data[start : start + CHUNK_BYTES] for start in range(0, len(data), CHUNK_BYTES))
    chunks = itertools.chain([(rb"\x", 0)], ((piece.hex().encode(), len(piece)) for piece in pieces))
    return CopyData(columns={column: "bytea"}, chunks=chunks, size=len(data), unit="B")


def check_column_count(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise program_limit_exceeded(
            f"there are {columns} columns, and a table can have {MAX_COLUMNS}",
            hint="Put the numbers into one array column, as in a .npy file.",
        )


def find(
    cursor: psycopg2.extensions.cursor, table: TableName, if_exists: IfExists, key: str | None = None
) -> ExistingTable | None:
    """Returns the table that the name means now, unless that must be left alone."""
    if if_exists not in get_args(IfExists):
        raise UserError(f'invalid value for if_exists: "{if_exists}"', hint=suggest(if_exists, get_args(IfExists)))
    found = ExistingTable.find(cursor, table, key)
    if found and if_exists == "error":
        raise duplicate_table(
            f'table "{table.name}" already exists',
            hint='Choose another name, or give "--if-exists replace" or "--if-exists append".',
        )
    return found


def is_reused(existing: ExistingTable, if_exists: IfExists) -> bool:
    return if_exists == "append" or existing.customized


def write(
    cursor: psycopg2.extensions.cursor,
    table: TableName,
    content: CopyData,
    if_exists: IfExists,
    *,
    progress: bool | None,
) -> int:
    """Returns the number of rows."""
    check_column_count(len(content.columns))
    bar = progress_bar(progress, total=content.size, unit=content.unit, unit_scale=True)
    with cursor.connection, bar, ExitStack() as stack:
        cursor.execute("SET LOCAL array_nulls = on")
        existing, chunks = find(cursor, table, if_exists, content.key), content.chunks
        name = (existing.name if existing else table).sql
        if existing and is_reused(existing, if_exists):
            existing.check_units(content.units)
            if existing.lossy_columns(content.columns):
                rows = stack.enter_context(TemporaryFile(prefix="pgfit-"))
                rows.writelines(chunk for chunk, _ in chunks)
                bar.total, bar.unit, chunks = rows.tell(), "B", chunks_of(rows)
                rows.seek(0)
                existing.check_values(cursor, content.columns, rows)
                rows.seek(0)
            if if_exists == "replace":
                _empty(cursor, existing, content)
        else:
            if existing:
                cursor.execute(compose("DROP TABLE {name}", name=name).text)
            _create(cursor, name, content)
        copy = compose("COPY {name} ({names}) FROM STDIN (FORMAT csv)", name=name, names=sql.names(content.columns))
        stream = _CopyReader(chunks, bar.update)
        try:
            cursor.copy_expert(copy.text, stream)
        except psycopg2.Error:
            if stream.failure:
                raise stream.failure from None
            raise
        return cursor.rowcount


def _create(cursor: psycopg2.extensions.cursor, name: Sql, content: CopyData) -> None:
    columns = sql.join(
        Sql(f"{sql.name(column).text} {type}{' PRIMARY KEY' * (column == content.key)}")
        for column, type in content.columns.items()
    )
    cursor.execute(compose("CREATE TABLE {name} ({columns})", name=name, columns=columns).text)
    for column, unit in content.units.items():
        if unit:
            comment = cursor.mogrify("%s", [UNIT_COMMENT + unit]).decode()
            cursor.execute(f"COMMENT ON COLUMN {name.text}.{sql.name(column).text} IS {comment}")


def _empty(cursor: psycopg2.extensions.cursor, table: ExistingTable, content: CopyData) -> None:
    """Removes a table's rows, but not those of tables that inherit from it, and adds the columns that it lacks."""
    cursor.execute(f"TRUNCATE {'' if table.partitioned else 'ONLY '}{table.name.sql.text}")
    for column, type in content.columns.items():
        if column not in table.columns:
            cursor.execute(f"ALTER TABLE {table.name.sql.text} ADD {sql.name(column).text} {type}")


class _CopyReader:
    """The file that COPY reads. psycopg2 keeps only the text of an exception from `read`, so `failure` keeps it."""

    def __init__(self, chunks: Iterable[tuple[bytes, int]], advance: Callable[[int], object]) -> None:
        self._chunks, self._advance = iter(chunks), advance
        self.failure: BaseException | None = None

    def read(self, size: int = -1, /) -> bytes:
        try:
            chunk, done = next(self._chunks, (b"", 0))
            self._advance(done)
        except BaseException as error:
            self.failure = error
            raise
        return chunk

    readline = read


def plain_name(text: str) -> str:
    """Makes "Bill Length (mm)" bill_length_mm. It leaves room for the number that tells two such names apart."""
    kept = (c if c.isalnum() or unicodedata.category(c)[0] == "M" else " " for c in unicodedata.normalize("NFC", text))
    name = re.sub(r"^(?=\d)", "_", "_".join("".join(kept).lower().split()))
    return name.encode()[: MAX_NAME_BYTES - 5].decode(errors="ignore")


def unique_names(headers: Sequence[str]) -> list[str]:
    taken = dict.fromkeys(_SYSTEM_COLUMNS)
    for index, header in enumerate(headers, 1):
        name = stem = plain_name(header) or f"column_{index}"
        count = 1
        while name in taken:
            count += 1
            name = f"{stem}_{count}"
        taken[name] = None
    return list(taken)[len(_SYSTEM_COLUMNS) :]
