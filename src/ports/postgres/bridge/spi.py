"""What the relay needs of PL/Python's `plpy`, on a connection of psycopg2.

As in PL/Python, each statement is a subtransaction. Its savepoint and settings go in the same message, so that a
statement costs one round trip.
"""

import ctypes
import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from io import BytesIO
from typing import Any

import psycopg2
from psycopg2 import extensions

from ....errors import connection_failure, invalid_transaction_termination, shorten
from .ascii import TOKEN
from .relay import QUERY_CANCELED

_BYTEA = 17
# PL/Python gives the text of a value of any other type.
_NATIVE_TYPES = {
    oid
    for name in ["BOOLEAN", "INTEGER", "LONGINTEGER", "FLOAT", "DECIMAL", "ROWID", "BINARY", "STRING"]
    for caster in extensions.string_types.values()
    if caster.name in (name, f"{name}ARRAY")
    for oid in caster.values
}
_PARAMETER = re.compile(r"\$(?P<number>[0-9]+)|" + TOKEN.pattern, TOKEN.flags)
# A transaction is idle while the host trains. Floats must keep their digits, and a plan is not worth compiling.
_LOCAL_SETTINGS = (
    "SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL extra_float_digits = 3; SET LOCAL jit = off;"
)
_PATH = "SELECT pg_catalog.current_setting('search_path')"
# A cursor's row stands for at most 16 kB, so this bounds a fetch to 64 MB.
_FETCH_ROWS = 4096


class SpiError(Exception):
    """A failed statement, in the form of `plpy.SPIError`."""

    def __init__(self, sqlstate: str, message: str, detail: str | None = None, hint: str | None = None) -> None:
        super().__init__(message)
        self.spidata = sum(ord(char) - 48 << 6 * place for place, char in enumerate(sqlstate)), detail, hint

    @classmethod
    def of(cls, error: psycopg2.Error) -> "SpiError":
        diag = error.diag
        message = diag.message_primary or shorten(str(error).strip().partition("\n")[0], 300)
        return cls(error.pgcode or connection_failure, message, diag.message_detail, diag.message_hint)


class Spi:
    """Runs the statements of calls, each of which lies within a `transaction`. Another thread may `cancel` them."""

    SPIError = SpiError

    def __init__(self, connection: extensions.connection) -> None:
        self.connection = connection
        self._cursor = connection.cursor()
        casters = {oid: extensions.UNICODE for oid in extensions.string_types if oid not in _NATIVE_TYPES}
        self._cursor.string_types = casters | {1700: extensions.DECIMAL}
        self._binary = connection.cursor()
        self._binary.string_types = {_BYTEA: extensions.BYTES}
        self.canceled = self._may_commit = False
        self._number = 0
        # The SQL that goes before the next statement, and the error after which no statement can run.
        self._before = ""
        self._fatal: SpiError | None = None
        # The caller's search path, while it is replaced.
        self._path: str | None = None
        self._caller_path = ""
        self._locks: set[int] = set()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commits at its end or, inside the user's own transaction, is a part of that. An exception undoes it."""
        self._may_commit = self.connection.info.transaction_status == extensions.TRANSACTION_STATUS_IDLE
        self.canceled = False
        self._before, self._fatal, self._path, self._locks = "", None, None, set()
        end, undo = (
            ("COMMIT", "ROLLBACK") if self._may_commit else ("RELEASE pgfit", "ROLLBACK TO pgfit; RELEASE pgfit")
        )
        self._cursor.execute(f"{'BEGIN' if self._may_commit else 'SAVEPOINT pgfit'}; {_LOCAL_SETTINGS} {_PATH}")
        try:
            self._caller_path = self._cursor.fetchall()[0][0]
            yield
            self._cursor.execute(self.settled() + end)
        except BaseException:
            # A cancel that comes late may hit the first attempt.
            for _ in range(2):
                with suppress(psycopg2.Error):
                    self._cursor.execute(undo)
                    break
            raise

    def settled(self) -> str:
        """Returns the SQL that must precede a statement which does not go through this class."""
        self._choose_path(catalog=False)
        before, self._before = self._before, ""
        return before

    def rows(self, query: str, types: Sequence[str], values: Sequence[Any], *, catalog: bool) -> list[dict[str, Any]]:
        """With `catalog`, the search path is pg_catalog."""
        cursor = self._run(self._cursor, self._bound(query, types, values), catalog=catalog)
        if cursor.description is None:
            return []
        names = [column.name for column in cursor.description]
        return [
            {name: bytes(value) if type(value) is memoryview else value for name, value in zip(names, row, strict=True)}
            for row in cursor
        ]

    def describe(self, query: str) -> list[tuple[str, int, int]]:
        cursor = self._run(self._cursor, query)
        result = ctypes.c_void_p(cursor.pgresult_ptr)
        return [(own.name, own.type_code, _libpq().PQfmod(result, i)) for i, own in enumerate(cursor.description or ())]

    def cursor(self, query: str) -> "SpiCursor":
        name = f"pgfit_rows_{self._number}"
        self._run(self._binary, f"DECLARE {name} BINARY NO SCROLL CURSOR FOR {query}")
        return SpiCursor(self, name)

    def fetch(self, command: str) -> list[tuple[Any, ...]]:
        cursor = self._run(self._binary, command)
        return cursor.fetchall() if cursor.description else []

    def value(self, query: str) -> bytes | None:
        """Returns the bytea of a query's only row, if it has one. Only a cursor sends that without doubling it."""
        name = f"pgfit_value_{self._number}"
        rows = self.fetch(f"DECLARE {name} BINARY NO SCROLL CURSOR FOR {query}; FETCH ALL FROM {name}")
        self._before += f"CLOSE {name};"
        return rows[0][0] if rows else None

    def copy(self, statement: str, data: bytes) -> None:
        self._run(self._cursor, statement, data=data)

    def lock(self, key: int) -> bool:
        """Takes an advisory lock until the call ends. A pool may change the session, so each transaction takes it."""
        self._locks.add(key)
        return bool(self._run(self._cursor, f"SELECT pg_catalog.pg_try_advisory_xact_lock({key})").fetchall()[0][0])

    def commit(self) -> None:
        if not self._may_commit:
            raise SpiError(invalid_transaction_termination, "invalid transaction termination")
        self._check()
        locks = "".join(f"SELECT pg_catalog.pg_advisory_xact_lock({key});" for key in self._locks)
        try:
            self._cursor.execute(f"COMMIT; BEGIN; {locks} {_LOCAL_SETTINGS}")
        except psycopg2.Error as error:
            self._fatal = SpiError.of(error)
            raise self._fatal from None
        self._before, self._path = "", None

    def cancel(self) -> None:
        self.canceled = True
        with suppress(psycopg2.Error):
            self.connection.cancel()

    def check_for_cancel(self) -> None:
        """Also notices a lost connection, without a round trip."""
        self._check()
        try:
            self.connection.poll()
        except psycopg2.Error as error:
            raise SpiError.of(error) from None

    def prepare(self, query: str) -> str:
        return query

    def debug(self, message: str) -> None:
        pass

    def notice(self, message: str) -> None:
        self.connection.notices.append(f"NOTICE:  {message}\n")

    def warning(self, message: str) -> None:
        self.connection.notices.append(f"WARNING:  {message}\n")

    info = notice

    def _check(self) -> None:
        if self.canceled:
            raise SpiError(QUERY_CANCELED, "canceling statement due to user request")
        if self._fatal:
            raise self._fatal

    def _choose_path(self, *, catalog: bool) -> None:
        if catalog != (self._path is not None):
            self._path = self._caller_path if catalog else None
            path = self._cursor.mogrify("%s", ["pg_catalog, pg_temp" if catalog else self._caller_path]).decode()
            self._before += f"SELECT pg_catalog.set_config('search_path', {path}, true);"

    def _run(
        self, cursor: extensions.cursor, statement: str, *, catalog: bool = False, data: bytes | None = None
    ) -> extensions.cursor:
        self._check()
        self._choose_path(catalog=catalog)
        self._number += 1
        savepoint = f"pgfit_{self._number}"
        text, self._before = f"{self._before} SAVEPOINT {savepoint}; {statement}", f"RELEASE {savepoint};"
        try:
            if data is None:
                cursor.execute(text)
            else:
                cursor.copy_expert(text, BytesIO(data), 1 << 20)
        except psycopg2.Error as error:
            try:
                cursor.execute(f"ROLLBACK TO {savepoint}")
            except psycopg2.Error:
                # The connection is lost, or the server could not parse the message and so made no savepoint.
                self._fatal = SpiError.of(error)
            raise SpiError.of(error) from None
        return cursor

    def _bound(self, query: str, types: Sequence[str], values: Sequence[Any]) -> str:
        """Writes the values in place of $1, $2, ..., since psycopg2 sends no parameters."""

        def replace(token: re.Match[str]) -> str:
            if not 0 < (number := int(token["number"] or 0)) <= len(values):
                return token[0]
            value = values[number - 1]
            given = value if value is None or isinstance(value, bytes | list) else str(value)
            try:
                return f"({self._cursor.mogrify('%s', [given]).decode()}::{types[number - 1]})"
            except ValueError as error:
                raise SpiError("22021", f"invalid text: {error}") from None

        return _PARAMETER.sub(replace, query) if values else query


class SpiCursor:
    """A cursor over the column `packed`. It fetches more than it is asked for, to save round trips."""

    def __init__(self, spi: Spi, name: str) -> None:
        self._spi, self._name, self._ended = spi, name, False
        self._rows: deque[tuple[Any, ...]] = deque()

    def fetch(self, count: int) -> list[dict[str, bytes | None]]:
        rows = self._rows
        if len(rows) < count and not self._ended:
            fetched = self._spi.fetch(f"FETCH {_FETCH_ROWS} FROM {self._name}")
            self._ended = len(fetched) < _FETCH_ROWS
            rows += fetched
        return [{"packed": rows.popleft()[0]} for _ in range(min(count, len(rows)))]

    def close(self) -> None:
        self._spi.fetch(f"CLOSE {self._name}")


@cache
def _libpq() -> ctypes.CDLL:
    """The libpq that psycopg2 has loaded, for the type modifiers that it does not pass on."""
    return ctypes.CDLL(import_module("psycopg2._psycopg").__file__)
