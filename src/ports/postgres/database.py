"""The database as the coordinator sees it: through the relay, in the caller's transaction."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, LiteralString

from ...errors import INVALID_TRANSACTION_TERMINATION, UserError
from .ascii import ascii_only
from .link import DatabaseError, Link, Stream
from .sql import Sql, compose, name

Row = dict[str, Any]
Value = str | int | float | bool | bytes | Sequence[str | None] | None

_TYPES = {bool: "bool", int: "int8", float: "float8", bytes: "bytea", list: "text[]", tuple: "text[]"}
_CHUNK_BYTES = 4 << 20
_CHUNK_ROWS = 16384
_UNEVEN_ROWS = 8


class Database:
    """Runs SQL in one of three ways, which differ in search path and rights.

    | Method    | Search path  | Rights          | For                                            |
    | `run`     | the caller's | the caller's    | users' tables; qualify every other name        |
    | `look_up` | pg_catalog   | the caller's    | the system catalog and pgfit's views           |
    | `as_owner`| pg_catalog   | the extension's | pgfit's private tables, after checking a right |

    In a template, `{schema}` is the extension's schema. `role` is "postgres", or Greenplum's gp_role.
    """

    def __init__(self, link: Link, schema: str, role: str = "postgres") -> None:
        self._link = link
        self.greenplum, self.on_segment = role != "postgres", role == "execute"
        self.schema_name = schema.strip('"')

    @property
    def schema(self) -> Sql:
        return name(self.schema_name)

    @property
    def spread(self) -> Sql:
        """Ends a CREATE TABLE, for which Greenplum would otherwise pick a distribution key and say so."""
        return Sql(" DISTRIBUTED RANDOMLY" if self.greenplum else "")

    def run(self, query: Sql, *values: Value) -> list[Row]:
        return self._query("user", query, values)

    def look_up(self, template: LiteralString, *values: Value, **parts: Sql | int) -> list[Row]:
        return self._query("caller", compose(template, schema=self.schema, **parts), values)

    def as_owner(self, template: LiteralString, *values: Value, **parts: Sql | int) -> list[Row]:
        return self._query("owner", compose(template, schema=self.schema, **parts), values)

    def caller(self) -> str:
        role: str = self.look_up("SELECT current_user AS role")[0]["role"]
        return role

    def describe(self, query: Sql) -> list[tuple[str, int, int]]:
        """Returns the name, type and type modifier of each column of a query."""
        columns: list[tuple[str, int, int]] = self._link.request("describe", self._text(query))
        return columns

    def read(self, query: Sql, *, uneven: bool = False) -> Iterator[list[bytes]]:
        """Yields a query's one bytea column, `packed`, a few megabytes at a time.

        The size of `uneven` rows says nothing about the next ones': a run of NULLs may be followed by photographs.
        """
        with self.scanning_in_order():
            self._link.request("open", self._text(query))
            count, stride = 1, _UNEVEN_ROWS if uneven else _CHUNK_ROWS
            self._link.begin("fetch", count, stride)
            while rows := self._link.finish():
                count = min(max(_CHUNK_BYTES * len(rows) // sum(map(len, rows), 1), 1), count * 32, _CHUNK_ROWS)
                # The backend reads the next chunk while the caller works on this one.
                self._link.begin("fetch", count, stride)
                yield rows
            self._link.request("close")

    @contextmanager
    def scanning_in_order(self) -> Iterator[None]:
        """Keeps a scan of a large table from joining in wherever another has got to. An error undoes the setting."""
        setting = Sql("SELECT pg_catalog.current_setting($1) AS old, pg_catalog.set_config($1, $2, true)")
        synchronized = self.run(setting, "synchronize_seqscans", "off")[0]["old"]
        yield
        self.run(setting, "synchronize_seqscans", synchronized)

    def run_with(self, stream: Stream, query: Sql, *values: Value) -> list[Row]:
        """Runs a statement whose calls of `_feed`, `_scored` and `_exchange` the stream answers."""
        self._link.stream = stream
        rows: list[Row] = self._link.request("stream", self._text(query), *_bind(values))
        return rows

    def commit(self) -> None:
        """Works only under a procedure. What the session has set for the transaction alone ends with it."""
        self._link.request("commit")

    def check_can_commit(self, procedure: str, when: str, instead: str | None = None) -> None:
        """Commits, so that a procedure that could not do so later is refused before it has done any work."""
        try:
            self.commit()
        except DatabaseError as error:
            if error.sqlstate != INVALID_TRANSACTION_TERMINATION:
                raise
            otherwise = f", or use {self.schema_name}.{instead}, which commits nothing" if instead else ""
            raise UserError(
                f"{procedure} cannot run inside a transaction block or a function",
                sqlstate=error.sqlstate,
                detail=f"It commits {when}.",
                hint=f"CALL it by itself with autocommit on{otherwise}.",
            ) from None

    def hold(self, value: bytes) -> None:
        """Leaves a large value for the next statement's `_held()`. Greenplum would copy a parameter into the plan."""
        self._link.request("hold", value)

    def say(self, message: str, level: Literal["debug", "info", "notice", "warning"] = "notice") -> None:
        self._link.say(level, message)

    def _text(self, query: Sql) -> str:
        if query.text.isascii() or self.look_up("SELECT getdatabaseencoding() IN ('UTF8', 'SQL_ASCII') AS u")[0]["u"]:
            return query.text
        return ascii_only(query.text)

    def _query(self, role: str, query: Sql, values: Sequence[Value]) -> list[Row]:
        rows: list[Row] = self._link.request("query", role, self._text(query), *_bind(values))
        return rows


def _bind(values: Sequence[Value]) -> tuple[list[str], list[Value]]:
    types = ["pg_catalog." + _TYPES.get(type(value), "text") for value in values]
    return types, [list(value) if isinstance(value, tuple) else value for value in values]
