"""The database as the coordinator sees it: through the relay, in the caller's transaction."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal, LiteralString

from ....errors import invalid_transaction_termination
from .ascii import ascii_only
from .link import DatabaseError, Link, Stream
from .relay import MAX_CHUNK_BYTES, REMOTE
from .sql import Sql, compose, name

if TYPE_CHECKING:
    from ....modules.data import Executor

Row = dict[str, Any]
Value = str | int | float | bool | bytes | Sequence[str | None] | None

MOST_NOTICES = 200

_TYPES = {bool: "bool", int: "int8", float: "float8", bytes: "bytea", list: "text[]", tuple: "text[]"}
_CHUNK_BYTES = 4 << 20
_CHUNK_ROWS = 16384
_FETCH_ROWS, _FETCH_IMAGES = 256, 8
_PADDED_BYTES = _CHUNK_BYTES // _FETCH_ROWS


class Database:
    """Runs SQL in one of three ways, which differ in search path and rights.

    | Method         | Search path  | Rights          | For                                            |
    | `run`          | the caller's | the caller's    | users' tables; qualify every other name        |
    | `read_catalog` | pg_catalog   | the caller's    | the system catalog and pgfit's views           |
    | `as_owner`     | pg_catalog   | the extension's | pgfit's private tables, after checking a right |

    In a template, `{schema}` is the extension's schema. `{distributed}` ends a CREATE TABLE, for which Greenplum would
    otherwise pick a distribution key and say so. `role` is "postgres", Greenplum's gp_role, or `REMOTE`.

    A `remote` database has no extension. This process is then on a client's host, and trusts nothing that it reads.
    """

    # Converts the networks of a remote database anew.
    executor: "Executor"

    def __init__(self, link: Link, schema: str, role: str = "postgres") -> None:
        self._link = link
        self.greenplum, self.on_segment = role not in ("postgres", REMOTE), role == "execute"
        self.remote = role == REMOTE
        # In an `atomic` call, only checkpoints commit.
        self.atomic = False
        self.notices: deque[str] = deque(maxlen=MOST_NOTICES)
        self._at_end: list[tuple[Sql, tuple[Value, ...]]] = []
        self.schema_name = schema.strip('"')

    @property
    def schema(self) -> Sql:
        return name(self.schema_name)

    def compose(self, template: LiteralString, **parts: Sql | int) -> Sql:
        distributed = Sql(" DISTRIBUTED RANDOMLY" if self.greenplum else "")
        return compose(template, schema=self.schema, distributed=distributed, **parts)

    def run(self, template: LiteralString | Sql, *values: Value, **parts: Sql | int) -> list[Row]:
        return self._query("user", template if isinstance(template, Sql) else self.compose(template, **parts), values)

    def run_often(self, query: Sql, *values: str | None) -> list[Row]:
        """Runs a query as `run` does, and has the backend keep its plan."""
        rows: list[Row] = self._link.request("prepared", self._text(query), values)
        return rows

    def read_catalog(self, template: LiteralString, *values: Value, **parts: Sql | int) -> list[Row]:
        return self._query("caller", self.compose(template, **parts), values)

    def as_owner(self, template: LiteralString, *values: Value, **parts: Sql | int) -> list[Row]:
        return self._query("owner", self.compose(template, **parts), values)

    def caller(self) -> str:
        return str(self.read_catalog("SELECT current_user AS role")[0]["role"])

    def describe(self, query: Sql) -> list[tuple[str, int, int]]:
        """Returns the name, type and type modifier of each column of a query."""
        columns: list[tuple[str, int, int]] = self._link.request("describe", self._text(query))
        return columns

    def read(self, packed: Sql, source: Sql, *, images: bool = False) -> Iterator[list[bytes]]:
        """Yields the value of a bytea expression for each row of `source`, a few megabytes at a time.

        A chunk's number of rows follows from the chunk before, but a run of NULLs may be followed by whole books. A
        cursor counts only rows, so each row is followed by a NULL for every 16 kB of it, and few are fetched at once.

        The validation split numbers equal rows within a chunk, so other boundaries would change a seed's result.
        """
        query = self.compose(
            """SELECT CASE WHEN pg_catalog.int4eq(padding, 0) THEN packed END AS packed
            FROM (SELECT packed,
                    {series}(0, pg_catalog.int4div(pg_catalog.octet_length(packed), {padded})) AS padding
                FROM (SELECT {packed} AS packed FROM {source} AS source OFFSET 0) AS unpadded) AS padded""",
            packed=packed,
            source=source,
            padded=_PADDED_BYTES,
            series=name("pg_catalog", "generate_series") if self.remote else name(self.schema_name, "_series"),
        )
        limits = (_FETCH_IMAGES, _CHUNK_BYTES) if images else (_FETCH_ROWS, MAX_CHUNK_BYTES)
        with self.scanning_in_order():
            self._link.request("open", self._text(query))
            count = 1
            self._link.begin("fetch", count, *limits)
            while rows := self._link.finish():
                count = min(max(_CHUNK_BYTES * len(rows) // sum(map(len, rows), 1), 1), count * 32, _CHUNK_ROWS)
                # The backend reads the next chunk while the caller works on this one.
                self._link.begin("fetch", count, *limits)
                yield rows
            self._link.request("close")

    @contextmanager
    def scanning_in_order(self) -> Iterator[None]:
        """Keeps a scan of a large table from joining in wherever another has got to. An error undoes the setting."""
        setting = "SELECT pg_catalog.current_setting($1) AS old, pg_catalog.set_config($1, $2, true)"
        synchronized = self.run(setting, "synchronize_seqscans", "off")[0]["old"]
        yield
        self.run(setting, "synchronize_seqscans", synchronized)

    def without_jit(self) -> None:
        """Compiling a query of hundreds of aggregates takes longer than running it. This lasts until `tidy_up`."""
        setting = "SELECT pg_catalog.current_setting($1) AS old, pg_catalog.set_config($1, $2, true)"
        if not self.greenplum and (old := self.run(setting, "jit", "off")[0]["old"]) != "off":
            self.at_end(Sql(setting), "jit", old)

    def at_end(self, statement: Sql, *values: Value) -> None:
        self._at_end.append((statement, values))

    def tidy_up(self) -> None:
        """Runs what was left for the end of a call. After an error, the rollback does as much."""
        while self._at_end:
            statement, values = self._at_end.pop()
            self.run(statement, *values)

    def run_with(self, stream: Stream, query: Sql, *values: Value) -> list[Row]:
        """Runs a statement whose calls of `_feed`, `_scored` and `_exchange` the stream answers."""
        self._link.stream = stream
        rows: list[Row] = self._link.request("stream", self._text(query), *_bind(values))
        return rows

    def begin_value(self, query: Sql) -> Callable[[], bytes | None]:
        """Starts a query of one bytea or none, in a remote database. The function that it returns waits for that."""
        self._link.begin("value", query.text)
        return self._link.finish

    def copy(self, statement: Sql, data: bytes) -> None:
        """Runs a COPY FROM STDIN, in a remote database."""
        self._link.request("copy", statement.text, data)

    def lock(self, key: int) -> bool:
        """Tries to take an advisory lock of a remote database, until the call ends."""
        return bool(self._link.request("lock", key))

    def commit(self, *, checkpoint: bool = False) -> None:
        """Works only under a procedure. What the session has set for the transaction alone ends with it."""
        if checkpoint or not self.atomic:
            self._link.request("commit")

    def check_can_commit(self, procedure: str, when: str, instead: str | None = None) -> None:
        """Commits, so that a procedure that could not do so later is refused before it has done any work."""
        try:
            self.commit()
        except DatabaseError as error:
            if error.sqlstate != invalid_transaction_termination:
                raise
            otherwise = f", or use {self.schema_name}.{instead}, which commits nothing" if instead else ""
            raise invalid_transaction_termination(
                f"{procedure} cannot run inside a transaction block or a function",
                detail=f"It commits {when}.",
                hint=f"CALL it by itself with autocommit on{otherwise}.",
            ) from None

    def hold(self, value: bytes) -> None:
        """Leaves a large value for the next statement's `_held()`. Greenplum would copy a parameter into the plan."""
        self._link.request("hold", value)

    def say(self, message: str, level: Literal["debug", "info", "notice", "warning"] = "notice") -> None:
        if level != "debug":
            self.notices.append(message)
        self._link.say(level, message)

    def _text(self, query: Sql) -> str:
        takes_utf8 = "SELECT 1 WHERE getdatabaseencoding() IN ('UTF8', 'SQL_ASCII')"
        is_understood = self.remote or query.text.isascii() or self.read_catalog(takes_utf8)
        return query.text if is_understood else ascii_only(query.text)

    def _query(self, role: str, query: Sql, values: Sequence[Value]) -> list[Row]:
        rows: list[Row] = self._link.request("query", role, self._text(query), *_bind(values))
        return rows


def _bind(values: Sequence[Value]) -> tuple[list[str], list[Value]]:
    types = ["pg_catalog." + _TYPES.get(type(value), "text") for value in values]
    return types, [list(value) if isinstance(value, tuple) else value for value in values]
